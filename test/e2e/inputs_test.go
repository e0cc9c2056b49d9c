package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// chart has the shape of a rendered operator: CRDs too large for an annotation, objects without a namespace, hooks and a test.
func chart(name string) string {
	var text strings.Builder
	template := func(file, manifest string) {
		fmt.Fprintf(&text, "---\n# Source: operator/templates/%s.yaml\n%s\n", file, manifest)
	}
	var properties strings.Builder
	for i := range 300 {
		fmt.Fprintf(&properties, "          field%d:\n            type: string\n            description: |-\n              %s\n", i, strings.Repeat("It says at length what it is for. ", 30))
	}
	template("issuer", fmt.Sprintf("{apiVersion: %s.example.com/v1, kind: Global, metadata: {name: main}, field1: a}", name))
	for _, crd := range [][2]string{{"Global", "Cluster"}, {"Local", "Namespaced"}, {"Order", "Namespaced"}} {
		template("crds", fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[1]ss.%[2]s.example.com
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: %[2]s.example.com
  scope: %[4]s
  names: {kind: %[3]s, plural: %[1]ss}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
%[5]s`, strings.ToLower(crd[0]), name, crd[0], crd[1], &properties))
	}
	template("disabled", "# Nothing is enabled here.")
	template("rbac", fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s, annotations: null}, rules: []}", name))
	template("settings", fixture.ConfigMap("", "settings", "1"))
	template("elsewhere", fixture.ConfigMap(name, "elsewhere", "1"))
	template("hook", `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: `+name+`, name: hook, annotations: {helm.sh/hook: post-install}}}`)
	template("tests/probe", `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: `+name+`, name: probe, annotations: {helm.sh/hook: test}}}`)
	return text.String()
}

func TestAChartIsAppliedOnceAndLeavesWhatHelmWould(t *testing.T) {
	t.Parallel()
	s := bulkSite(t)
	rendered, namespace := chart(s.Name), s.Name+"-operator"
	flags := []string{"-n", namespace, "--create-namespace", "--wait"}
	first := s.applyPlain(rendered, flags...)
	require.Equal(t, "bundle edge1/shop created (version 1)\nbundle edge1/shop applied and healthy\n", first.stdout, first.stderr)
	assert.Contains(t, first.stderr, "Warning: Helm hooks are left out: ConfigMap "+s.Name+"/hook;")
	assert.Contains(t, first.stderr, "Warning: Helm tests are left out: ConfigMap "+s.Name+"/probe\n")
	assert.Equal(t, map[string]string{"elsewhere": "1"}, s.Values())
	shown := s.run("get", "shop")
	assert.Regexp(t, "ConfigMap "+namespace+"/settings +True +True", shown)
	assert.Regexp(t, "Global main +True +True", shown)

	writes := s.settledWrites()
	assert.Equal(t, "bundle edge1/shop unchanged (version 1)\nbundle edge1/shop applied and healthy\n", s.applyPlain(rendered, flags...).stdout)
	assert.Equal(t, writes, s.Writes())

	s.delete("--wait")
	assert.Empty(t, s.Values())
	assert.Nil(t, s.Get(testenv.ClusterRoles, s.Name))
	for name, resource := range map[string]schema.GroupVersionResource{namespace: testenv.Namespaces, "orders." + s.Name + ".example.com": testenv.CRDs} {
		assert.Nil(t, s.Field(resource, name, "metadata.deletionTimestamp"), name)
		assert.Nil(t, s.Field(resource, name, "metadata.ownerReferences"), name)
	}
}

func TestAnExportIsAppliedUnderEachStrategy(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	exported := s.Create(testenv.ConfigMaps, s.ConfigMap("a", "theirs"))
	for _, step := range []struct{ strategy, want string }{{"ReadOnly", "theirs"}, {"create-only", "theirs"}, {"Update", "Update"}, {"ServerSideApply", "ServerSideApply"}} {
		exported.Object["data"] = map[string]any{"value": step.strategy}
		text, err := yaml.Marshal(exported)
		require.NoError(t, err)
		got := s.applyPlain(string(text), "--strategy", step.strategy, "--wait")
		require.Zero(t, got.code, got.stderr)
		assert.Equal(t, map[string]string{"a": step.want}, s.Values())
	}
	// And so is an export from the hub.
	own := s.run("get", "shop", "--cluster", fixture.Cluster, "-o", "yaml")
	assert.NotContains(t, own, "managedFields")
	assert.Equal(t, "bundle edge1/shop unchanged (version 4)\n", s.pipe(own, "apply", "-f", "-").stdout)
}

func TestALargeIntegerKeepsEveryDigitOnTheWay(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	group := s.Name + ".example.com"
	// Without its CRD in the input, the CLI cannot know that a Widget has no namespace.
	s.Create(testenv.CRDs, strings.Replace(fixture.WidgetCRD(group, "v1"), "Namespaced", "Cluster", 1))
	widget := func(last string) string {
		return `{apiVersion: ` + group + `/v1, kind: Widget, metadata: {name: w}, exact: 900719925474099` + last + `, vast: 12345678901234567890123` + last + `}`
	}
	require.Zero(t, s.applyPlain(widget("3"), "-n", s.Name, "--wait").code)
	for format, separator := range map[string]string{"yaml": ": ", "json": `": `} {
		text := s.run("get", "shop", "--cluster", fixture.Cluster, "-o", format)
		assert.Contains(t, text, "exact"+separator+"9007199254740993")
		assert.Contains(t, text, "vast"+separator+"123456789012345678901233")
	}
	diff := s.applyPlain(widget("5"), "-n", s.Name, "--dry-run").stdout
	assert.Contains(t, diff, "-exact: 9007199254740993\n+exact: 9007199254740995\n")
	assert.Contains(t, diff, "-vast: 123456789012345678901233\n+vast: 123456789012345678901235\n")

	live, err := s.onSpoke("/apis/" + group + "/v1/widgets/w")
	require.NoError(t, err)
	assert.Contains(t, live, `"exact":9007199254740993`)
}

func (s *site) onSpoke(path string) (string, error) {
	client, err := rest.HTTPClientFor(cluster.Admin.Config)
	if err != nil {
		return "", err
	}
	return testenv.Get(s.t.Context(), client, cluster.Admin.Config.Host+path)
}
