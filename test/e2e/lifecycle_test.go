package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestCreateUpdatePruneAndDelete(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, s *site) {
		assert.Equal(t, "bundle edge1/shop created (version 1)\nbundle edge1/shop applied and healthy\n",
			s.applyAndWait(s.ConfigMap("a", "1"), s.ConfigMap("b", "1")))
		assert.Equal(t, map[string]string{"a": "1", "b": "1"}, s.Values())
		record := s.Get(testenv.ConfigMaps, "a").GetOwnerReferences()[0].Name
		require.NotNil(t, s.Get(testenv.Records, record))

		assert.Contains(t, s.applyAndWait(s.ConfigMap("a", "2"), s.ConfigMap("b", "1")), "updated (version 2)")
		assert.Equal(t, map[string]string{"a": "2", "b": "1"}, s.Values())

		s.applyAndWait(s.ConfigMap("a", "2"))
		assert.Equal(t, map[string]string{"a": "2"}, s.Values())
		assert.Regexp(t, `edge1 +shop +3 +True +True +Current`, s.run("get"))

		s.delete("--wait")
		assert.Empty(t, s.Values())
		assert.Nil(t, s.Get(testenv.Records, record))
		assert.Empty(t, s.run("get"))

		assert.Contains(t, s.applyAndWait(s.ConfigMap("a", "again")), "created (version 5)")
		assert.Equal(t, map[string]string{"a": "again"}, s.Values())
	})
}

func TestTheExampleReportsWhatHappensOnTheSpoke(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.PlayKubelet()
	example, err := os.ReadFile("../../examples/shop.yaml")
	require.NoError(t, err)
	s.run("apply", "--wait", "--cluster", fixture.Cluster, "-f", s.file("shop.yaml", strings.ReplaceAll(string(example), "spokewire-demo", s.Name)))
	s.awaitShown(fmt.Sprintf(`(?s)page="The shop is open".* AvailableReplicas=2\n.*clusterIP=%q`, s.Field(testenv.Services, "web", "spec.clusterIP")))

	old := s.Get(testenv.Services, "web").GetUID()
	s.Delete(testenv.Services, "web")
	s.awaitMetric(s.agent, repairs, 1)
	assert.NotEqual(t, old, s.Get(testenv.Services, "web").GetUID())
	s.awaitShown(fmt.Sprintf(`clusterIP=%q`, s.Field(testenv.Services, "web", "spec.clusterIP")))

	s.run("apply", "--cluster", fixture.Cluster, "-f", s.file("shop.yaml", strings.NewReplacer("spokewire-demo", s.Name, "The shop is open", `"\e[2J"`).Replace(string(example))))
	s.awaitShown(`page="\\x1b\[2J"`)

	s.delete("--wait")
	assert.Nil(t, s.Get(testenv.Namespaces, s.Name))
}

func TestPlainManifestsAreAppliedServerSide(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	cmd := s.hub.Command(t.Context(), "apply", "-f", "-", "--name", "shop", "--wait-for", "available")
	cmd.Env = append(cmd.Env, "SPOKEWIRE_CLUSTER="+fixture.Cluster)
	cmd.Stdin = strings.NewReader(s.ConfigMap("a", "1") + "\r\n---\r\n" + fixture.Deployment(s.Name, 1))
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	assert.Contains(t, string(output), "applied and available")
	assert.EqualValues(t, "Apply", s.Get(testenv.ConfigMaps, "a").GetManagedFields()[0].Operation)
	s.awaitShown(`Deployment .* Replicas=1`)

	s.Patch(testenv.ConfigMaps, "a", `data: {value: edited}`)
	s.awaitShown(`Applied is False: conflict with manager "admin" .* over .data.value`)
	s.run("apply", "--wait", "--force-conflicts", "--cluster", fixture.Cluster, "--name", "shop", "-f", s.file("a.yaml", "---\n"+s.ConfigMap("a", "1")))
	assert.Equal(t, map[string]string{"a": "1"}, s.Values())
	_, err = s.try("apply", "--force-conflicts", "-f", s.workFile("", s.ConfigMap("a", "1")))
	assert.ErrorContains(t, err, "--force-conflicts is for plain manifests")
}

func TestAFailureIsExplainedAndPassesByItself(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	group := s.Name + ".example.com"
	s.apply("", s.ConfigMap("a", "1"), fmt.Sprintf(`{apiVersion: %s/v1, kind: Widget, metadata: {namespace: %s, name: a}}`, group, s.Name))
	s.awaitShown(`Widget .*: Applied is False: .*install its CRD`)
	assert.Equal(t, 1, strings.Count(s.run("get", "shop"), "install its CRD"))
	_, err := s.try("apply", "--wait", "--timeout", "1ms", "-f", s.dir+"/shop.json")
	require.ErrorContains(t, err, "timed out after 1ms: Applied is False: Widget")

	s.Create(testenv.CRDs, fixture.WidgetCRD(group, "v1"))
	s.wait()
}

func TestADeleteWaitsForTheObjects(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.applyAndWait(s.ConfigMap("a", "1"))
	s.Patch(testenv.ConfigMaps, "a", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	s.delete()
	s.awaitShown(`(?s)Deleting.*waiting for 1 object\(s\) to go, such as configmaps ` + s.Name + `/a`)
	_, err := s.try("apply", "-f", s.workFile("", s.ConfigMap("a", "2")))
	require.ErrorContains(t, err, "is being deleted")

	s.Patch(testenv.ConfigMaps, "a", `{"metadata": {"finalizers": null}}`)
	s.awaitShown(`not found`)
}

// It runs alone: under the race detector it would starve the others.
func TestABundleNearTheSizeLimitArrives(t *testing.T) {
	t.Parallel()
	s := bulkSite(t)
	var manifests []string
	for i := range 8 {
		manifests = append(manifests, s.ConfigMap(fmt.Sprint("part", i), strings.Repeat("x", 1<<20-500)))
	}
	got := s.applyPlain(documents(manifests...), "--wait", "--timeout", "10m")
	require.Zero(t, got.code, got.stderr)
	assert.Len(t, s.Values(), len(manifests))
}
