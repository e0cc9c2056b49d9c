package e2e

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func (s *site) awaitValues(want map[string]string) {
	s.t.Helper()
	testenv.Eventually(s.t, func(c *assert.CollectT) { assert.Equal(c, want, s.Values()) })
}

func TestDriftIsRepairedByStrategyWithNoHub(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.Create(testenv.ConfigMaps, s.ConfigMap("read", "1"))
	options, manifests := "manifestConfigs:", []string{}
	for name, strategy := range map[string]string{
		"update": "Update", "forced": "ServerSideApply, serverSideApply: {force: true}", "unforced": "ServerSideApply", "create": "CreateOnly", "read": "ReadOnly",
	} {
		options, manifests = options+config("configmaps", name, "updateStrategy: {type: "+strategy+"}"), append(manifests, s.ConfigMap(name, "1"))
	}
	s.bundle(t, "shop").put(options, manifests...).applied()
	require.NoError(t, s.hub.Stop())

	for name := range s.Values() {
		s.Patch(testenv.ConfigMaps, name, `data: {value: edited}`)
	}
	s.awaitValues(map[string]string{"update": "1", "forced": "1", "unforced": "edited", "create": "edited", "read": "edited"})
	for name := range s.Values() {
		s.Delete(testenv.ConfigMaps, name)
	}
	s.awaitValues(map[string]string{"update": "1", "forced": "1", "unforced": "1", "create": "1"})
	s.awaitMetric(s.agent, repairs, 6)
	assert.Regexp(t, `drift repaired.*/update" deleted=false fields=\[.data.value\] managers=\[admin\]`, s.agent.Log())
}

// awaitRepaired waits for the message of the first manifest's condition, which is "" if it has none.
func (w *work) awaitRepaired(pattern string) {
	w.t.Helper()
	w.await(func(c *assert.CollectT, status workv1.ManifestWorkStatus) {
		found := meta.FindStatusCondition(status.ResourceStatus.Manifests[0].Conditions, bundle.ConditionRepaired)
		assert.Regexp(c, "^"+pattern+"$", cmp.Or(found, &metav1.Condition{}).Message)
	})
}

func TestTheLastRepairReachesTheHubThroughAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	w := s.bundle(t, "shop").put("", s.ConfigMap("a", "1")).applied()
	s.PatchAs("kubectl-edit", testenv.ConfigMaps, "a", `data: {value: edited}`)
	w.awaitRepaired(`manager "kubectl-edit" changed .data.value \(repair 1\)`)

	require.NoError(t, s.hub.Stop())
	s.Delete(testenv.ConfigMaps, "a")
	s.awaitJournaled(`repair 2`)
	s.agent.Kill()
	s.start(s.hub.Process)
	s.start(s.agent.Process)
	w.awaitRepaired(`something deleted the object \(repair 2\)`)

	s.agent.Kill()
	s.PatchAs("night-shift", testenv.ConfigMaps, "a", `data: {value: edited}`)
	s.start(s.agent.Process)
	w.awaitRepaired(`manager "night-shift" changed .data.value \(repair 3\)`)

	// A version that has waited for the agent must not hide what it repaired before.
	s.agent.Kill()
	require.NoError(t, s.hub.Stop())
	s.PatchAs("unseen", testenv.ConfigMaps, "a", `data: {value: edited}`)
	require.NoError(t, s.agent.Launch(t.Context()))
	s.awaitJournaled(`repair 4`)
	require.NoError(t, s.agent.Stop())
	s.start(s.hub.Process)
	w.put("", s.ConfigMap("a", "2"))
	s.start(s.agent.Process)
	w.applied().awaitRepaired(`manager "unseen" changed .data.value \(repair 4\)`)
	assert.Regexp(t, `(?s)^SEQ[^\n]*(\n[^\n]* 1 +drift [^\n]*){4}\n$`, s.onShop("history", "--type", "drift"))
}

func TestAConflictEndsWhenItsCauseDoes(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	w := s.bundle(t, "shop").put(serverSide, s.ConfigMap("a", "1")).applied()
	s.ApplyAs("other", testenv.ConfigMaps, s.ConfigMap("a", "1"))
	w.put(serverSide, s.ConfigMap("a", "2")).refused()
	s.ApplyAs("other", testenv.ConfigMaps, s.Manifest("v1 ConfigMap", "a", ""))
	w.applied()
	assert.Equal(t, map[string]string{"a": "2"}, s.Values())
}

func TestAControllerThatKeepsFightingIsNamed(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	w := s.bundle(t, "shop").put("", s.ConfigMap("a", "ours"), s.ConfigMap("b", "ours")).applied()
	stop := testenv.Background(t, func(ctx context.Context) error {
		events, err := s.Client(testenv.ConfigMaps).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=a"})
		for ; err == nil; <-events.ResultChan() {
			_, err = s.Client(testenv.ConfigMaps).Patch(ctx, "a", types.MergePatchType, []byte(`{"data": {"value": "theirs"}}`), metav1.PatchOptions{FieldManager: "rival"})
		}
		return err
	})
	assert.Contains(t, w.awaitCondition(bundle.ConditionContested, metav1.ConditionTrue).Message, `"rival" keeps changing .data.value`)
	s.awaitShown(`ConfigMap .*/a: Contested is True`)
	s.Delete(testenv.ConfigMaps, "b")
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, "ours", s.Values()["b"]) })

	stop()
	s.awaitValues(map[string]string{"a": "ours", "b": "ours"})
	assert.Less(t, s.metric(s.agent, repairs), 20)
	w.awaitRepaired(`manager "rival" changed .data.value \(repair [1-4]\)`) // The Contested ones made no status.
}

func TestAnIdleAgentOnlyWatches(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	options := "manifestConfigs:" + config("deployments.apps", "web", feedback("wanted", ".spec.replicas")+
		", updateStrategy: {type: ServerSideApply, serverSideApply: {ignoreFields: [{jsonPaths: [.spec.replicas]}]}}")
	w := s.bundle(t, "shop").put(options, fixture.Deployment(s.Name, 2), s.ConfigMap("a", "1")).applied()
	s.bundle(t, "loser").put("", s.ConfigMap("a", "2")).refused()
	s.settledWrites()
	s.agent.Kill()
	writes, watches := s.Writes(), len(s.Watches())
	s.start(s.agent.Process)
	s.awaitMetric(s.agent, passesOK, 1)
	s.awaitMetric(s.agent, `spokewire_agent_passes_total{result="failed"}`, 1)
	testenv.Eventually(t, func(c *assert.CollectT) { // The list before it has a page for each few hundred records of other tests.
		assert.Contains(c, s.Watches()[watches:], "/apis/work.open-cluster-management.io/v1/appliedmanifestworks")
	})
	w.awaitFeedback("[wanted=#2]", "[]")

	// Each round trip through the agent shows that it has dealt with all that came before.
	scale := func(n int) {
		s.Patch(testenv.Deployments, "web", fmt.Sprintf(`spec: {replicas: %d}`, n), "scale")
		w.awaitFeedback(fmt.Sprintf("[wanted=#%d]", n), "[]")
	}
	scale(3)
	scale(4)
	requests := s.Requests("watch")
	for n := range 10 {
		scale(5 + n)
	}
	assert.Equal(t, requests, s.Requests("watch"))
	assert.Equal(t, writes, s.Writes())
	assert.Equal(t, map[string]string{"a": "1"}, s.Values())
}

func TestWhatIsDeletedAroundTheObjectsComesBack(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	w := s.bundle(t, "shop").put("", s.ConfigMap("a", "1"), s.Manifest("v1 Namespace", s.Name, "")).applied()
	for _, remove := range []func(){
		func() { s.Delete(testenv.Namespaces, s.Name) },
		func() { s.Delete(testenv.Records, s.Get(testenv.ConfigMaps, "a").GetOwnerReferences()[0].Name) },
	} {
		before := s.Get(testenv.ConfigMaps, "a").GetUID()
		remove()
		testenv.Eventually(t, func(c *assert.CollectT) {
			after := s.Get(testenv.ConfigMaps, "a")
			assert.True(c, after != nil && after.GetUID() != before)
		})
		w.applied()
	}
}

func TestAHungWebhookDelaysOnlyItsOwnBundles(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	hanging, _ := s.hangCreates()
	secret := func(name string) string { return s.hung("v1 Secret", name, "") }

	// More bundles than the agent has workers, each with more hung objects than the test has patience for.
	const bundles = 20
	var hung *work
	for i := range bundles {
		var secrets []string
		for _, letter := range strings.Split("abcdefghij", "") {
			secrets = append(secrets, secret(fmt.Sprint(letter, i)))
		}
		hung = s.bundle(t, fmt.Sprint("hung-", i)).put("", secrets...)
	}
	s.bundle(t, "shop").put("", s.ConfigMap("a", "1")).applied()
	s.Delete(testenv.ConfigMaps, "a")
	s.awaitValues(map[string]string{"a": "1"})
	hung.put("", s.ConfigMap("cured", "1")).applied()
	assert.Positive(t, hanging.Load())
}
