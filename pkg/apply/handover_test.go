package apply_test

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestMovingToServerSideApplyLeavesNoStaleOwnership(t *testing.T) {
	t.Parallel()
	manifest := func(b *testBundle, data string) string { return b.Manifest("v1 ConfigMap", "a", "data: {"+data+"}") }
	const before = "value: old, dropped: a"
	for name, start := range map[string]func(*testBundle){
		"Update":     func(b *testBundle) { b.mustApply("", manifest(b, before)) },
		"CreateOnly": func(b *testBundle) { b.mustApply(fixture.Strategy("type: CreateOnly"), manifest(b, before)) },
		"another manager": func(b *testBundle) {
			b.mustApply(fixture.ServerSide("fieldManager: work-agent-old"), manifest(b, before))
		},
		"kubectl apply": func(b *testBundle) {
			kubectl, err := testenv.Find(testenv.Kubectl)
			require.NoError(b.t, err)
			cmd := exec.CommandContext(b.t.Context(), kubectl, "--kubeconfig", cluster.Admin.Kubeconfig, "--cache-dir", b.t.TempDir(), "apply", "-f", "-")
			cmd.Stdin = strings.NewReader(string(fixture.Parse[json.RawMessage](manifest(b, before))))
			output, err := cmd.CombinedOutput()
			require.NoError(b.t, err, string(output))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, options := newSpoke(t).bundle("shop"), fixture.ServerSide("")
			start(b)
			b.Patch(testenv.ConfigMaps, "a", `data: {theirs: a}`)
			owners := b.managers(testenv.ConfigMaps)
			assert.Equal(t, []string{".data.theirs admin"}, conflicts(t, b.fails(options, manifest(b, "value: new, theirs: b"))))
			assert.Equal(t, owners, b.managers(testenv.ConfigMaps), "a conflict changes nothing")

			b.mustApply(options, manifest(b, "value: new"))
			assert.Equal(t, map[string]any{"value": "new", "theirs": "a"}, b.Field(testenv.ConfigMaps, "a", "data"))
			assert.Equal(t, []string{"work-agent Apply", "admin Update"}, b.managers(testenv.ConfigMaps))
			assert.Empty(t, b.Get(testenv.ConfigMaps, "a").GetAnnotations())
			assert.Len(t, b.Get(testenv.ConfigMaps, "a").GetOwnerReferences(), 1)
			b.mustRest()
		})
	}
}

func TestChangingStrategyRollsNothingOut(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	for _, options := range []string{"", fixture.ServerSide(""), "", fixture.ServerSide("fieldManager: work-agent-b")} {
		b.mustApply(options, b.rewritten()...)
		b.mustRest()
		assert.EqualValues(t, 1, b.Get(testenv.Deployments, "a").GetGeneration())
	}
}

func TestALaterKubectlApplyIsDriftAndNoHandover(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply(fixture.ServerSide(""), b.ConfigMap("a", "ours"))
	b.PatchAs("kubectl-client-side-apply", testenv.ConfigMaps, "a", `data: {value: theirs}`)
	assert.Equal(t, []string{".data.value kubectl-client-side-apply"}, conflicts(t, b.again().Outcomes[0].Err))
}

func TestAManifestThatIsOnlyAPatchRemovesNothing(t *testing.T) {
	s := newSpoke(t)
	manifest := func(name, data string) string {
		return s.Manifest("v1 ConfigMap", name+", labels: {a: a}", "data: {"+data+"}")
	}
	byKubectl := func(name string) {
		s.Create(testenv.ConfigMaps, manifest(name, ""))
		s.PatchAs("kubectl-client-side-apply", testenv.ConfigMaps, name, `data: {value: precious, both: old}`)
	}
	for name, tc := range map[string]struct {
		start         func(name string)
		options, data string
	}{
		"label":    {byKubectl, "", ""},
		"new-key":  {byKubectl, "", "more: a"},
		"orphaned": {byKubectl, fixture.Orphan, "both: new"},
		"left-behind": {func(name string) {
			earlier := s.bundle("earlier")
			earlier.mustApply(fixture.Orphan, manifest(name, "value: precious"))
			earlier.delete()
		}, "", "more: a"},
		"unknown-owner": {func(name string) {
			s.bundle("unknown").intercepted(func(*rest.Config) {}).mustApply("", manifest(name, "value: precious, both: old"))
		}, "", "both: old"},
	} {
		tc.start(name)
		b := s.bundle(name)
		for _, more := range []string{"", "later: a, "} {
			b.mustApply(fixture.ServerSide("")+"\n"+tc.options, manifest(name, more+tc.data))
			assert.Equal(t, "precious", s.Values()[name], name)
		}
	}
}

func TestMovingToUpdateKeepsFinalizers(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	for _, options := range []string{fixture.ServerSide(""), ""} {
		b.mustApply(options, b.Manifest("v1 ConfigMap", "a, finalizers: [example.com/hold]", ""))
		assert.Len(t, b.Get(testenv.ConfigMaps, "a").GetFinalizers(), 1)
	}
}
