package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/fleet"
	"github.com/spokewire/spokewire/test/testenv"
)

// awaitSet waits until the status of the set "shop" is about its last edit, and passes a check.
func (s *site) awaitSet(check func(*assert.CollectT, v1alpha1.BundleSetStatus)) {
	s.t.Helper()
	testenv.Eventually(s.t, func(c *assert.CollectT) {
		var set v1alpha1.BundleSet
		text, err := s.hub.Get(s.t.Context(), "/apis/spokewire.io/v1alpha1/bundlesets/shop")
		require.NoError(c, err)
		require.NoError(c, json.Unmarshal([]byte(text), &set))
		require.Equal(c, set.Generation, set.Status.ObservedGeneration)
		check(c, set.Status)
	})
}

func (s *site) awaitPhase(phase v1alpha1.Phase, counts v1alpha1.MemberCounts) {
	s.t.Helper()
	s.awaitSet(func(c *assert.CollectT, status v1alpha1.BundleSetStatus) {
		assert.Equal(c, phase, status.Phase, status.Message)
		assert.Equal(c, counts, status.Clusters)
	})
}

// shopSet writes a set of one ConfigMap and one Deployment, in three stages. Each cluster's value "namespace" says where they go.
func (s *site) shopSet(release string, replicas int) string {
	const namespace = "${spokewire:values.namespace}"
	set := fixture.Set(`
template: {defaults: {namespace: shop}}
rollout:
  stages:
  - {name: canary, selector: {matchLabels: {tier: canary}}}
  - {name: early, selector: {matchLabels: {tier: early}}, maxConcurrency: 25%}`,
		fixture.Work("", fixture.ConfigMap(namespace, "a", release+" at ${spokewire:name}"), fixture.Deployment(`"`+namespace+`"`, replicas)))
	text, err := json.Marshal(set)
	require.NoError(s.t, err)
	return s.file("set.json", string(text))
}

func TestABadRevisionStopsAtTheCanaryAndUndoHealsIt(t *testing.T) {
	t.Parallel()
	// Two real agents, of which one is a canary, and 40 simulated ones.
	s := embeddedSite(t)
	late, _ := newSiteWith(t, testenv.Options{Controllers: true})
	s.run("cluster", "add", fixture.Cluster, "--label", "tier=canary", "--value", "namespace="+s.Name)
	s.run("cluster", "add", "edge2", "--value", "namespace="+late.Name, "--out", late.dir)
	late.manage(testenv.NewAgent(binDir, late.dir, "edge2", late.User.Kubeconfig, late.dir+"/mqtt.yaml").Process)
	s.PlayKubelet()
	late.PlayKubelet()
	config, err := s.hub.Config()
	require.NoError(t, err)
	simulated, err := fleet.New(fleet.Config{Hub: config, PodStartup: time.Millisecond})
	require.NoError(t, err)
	t.Cleanup(simulated.Stop)
	sites := make([]fleet.Site, 40)
	for i := range sites {
		sites[i] = fleet.Site{Name: fmt.Sprintf("sim%02d", i), Labels: map[string]string{"tier": []string{"early", "main", "main"}[i%3]}}
	}
	sites[0].Labels["tier"] = "canary"
	require.NoError(t, simulated.Add(t.Context(), sites...))
	releases := func(c *fleet.Cluster) (all string) {
		for _, spec := range c.Applied() {
			all += releaseOf(spec) + " "
		}
		return all
	}

	s.run("apply", "-f", s.shopSet("good", 1), "--wait")
	s.awaitPhase(v1alpha1.Complete, v1alpha1.MemberCounts{Total: 42, Healthy: 42})
	assert.Equal(t, map[string]string{"a": "good at edge2"}, late.Values())

	// A real API server refuses this Deployment. The simulated canary is away, and so is due to get it on its return.
	away := simulated.Cluster("sim00")
	away.Stop()
	s.awaitPhase(v1alpha1.Complete, v1alpha1.MemberCounts{Total: 42, Healthy: 41, Offline: 1})
	_, err = s.try("apply", "-f", s.shopSet("bad", -1), "--wait")
	require.ErrorContains(t, err, "edge1")
	require.ErrorContains(t, err, "spec.replicas: Invalid value")
	assert.Equal(t, map[string]string{"a": "bad at edge1"}, s.Values())

	s.hub.Kill()
	s.start(s.hub.Process)
	away.Start()
	s.awaitPhase(v1alpha1.Halted, v1alpha1.MemberCounts{Total: 42, Failed: 1, Pending: 41})
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Len(c, away.Applied(), 2) })

	s.run("rollout", "undo", "shop", "--wait")
	s.awaitPhase(v1alpha1.Complete, v1alpha1.MemberCounts{Total: 42, Healthy: 42})
	assert.Equal(t, map[string]string{"a": "good at edge1"}, s.Values())
	for _, c := range simulated.Clusters() {
		if c != away {
			assert.Equal(t, "good ", releases(c), c.Name)
		}
	}
	assert.Regexp(t, `edge2 +shop +1 +True`, s.run("get", "--cluster", "edge2"), "the later real cluster never got a second version")

	s.run("apply", "-f", s.shopSet("fixed", 2), "--wait")
	assert.Equal(t, map[string]string{"a": "fixed at edge2"}, late.Values())
	assert.Equal(t, "good good fixed ", releases(away), "the halt has reverted what it had not received")
	assert.Regexp(t, `(?s)stage canary passed.*stage early passed.*halted.*back to revision 1.*stage rest passed`, s.run("rollout", "history", "shop"))
	assert.Contains(t, s.run("log", "verify"), "are sound")
}

func releaseOf(spec bundle.Spec) string {
	_, value, _ := strings.Cut(string(spec.Work.Workload.Manifests[0].Raw), `"value":"`)
	release, _, _ := strings.Cut(value, " ")
	return release
}

func TestKubectlShipsASet(t *testing.T) {
	t.Parallel()
	k := embeddedSite(t).kubectl()
	set := func(value, selector string) string {
		return k.file("set.yaml", fmt.Sprintf(`apiVersion: spokewire.io/v1alpha1
kind: BundleSet
metadata: {name: shop}
spec:
  clusterSelector: {%s}
  rollout: {maxConcurrency: 50%%, maxFailures: 1, progressDeadline: 5m}
  template:
    spec:
      manifestConfigs:
      - resourceIdentifier: {resource: configmaps, namespace: "*", name: a}
        updateStrategy: {type: ServerSideApply, serverSideApply: {force: true}}
      workload:
        manifests: [%s]
`, selector, k.ConfigMap("a", value+" ${spokewire:values.size}")))
	}
	await := func(value string) {
		t.Helper()
		k.do("wait --for=condition=Healthy bs/shop --timeout", testenv.Patience.String())
		assert.Equal(t, map[string]string{"a": value}, k.Values())
	}

	k.do("apply -f", set("one", ""))
	assert.Contains(t, k.exits(1, "get --raw /apis/spokewire.io/v1alpha1/bundlesets/shop/preview?cluster=edge1"), "on cluster edge1, values.size is missing")
	k.do("apply --server-side -f", k.file("cluster.yaml", "{apiVersion: spokewire.io/v1alpha1, kind: Cluster, metadata: {name: edge1}, spec: {values: {size: 3, other: x}}}"))
	await("one 3")
	assert.Contains(t, k.do("get --raw /apis/spokewire.io/v1alpha1/bundlesets/shop/preview?cluster=edge1"), `"value":"one 3"`)
	k.do("apply -f", set("two", ""))
	await("two 3")
	k.do("apply --server-side -f", set("three", ""))
	await("three 3")
	assert.Empty(t, k.do("diff --server-side -f", set("three", "")))
	k.do("patch cluster edge1 --type merge -p", `{"spec": {"values": {"size": "large", "other": null}}}`)
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, map[string]string{"a": "three large"}, k.Values()) })
	assert.Contains(t, k.exits(1, "patch cluster edge1 --type merge -p", `{"spec": {"values": {"size": 1.10}}}`), "put anything else in quotes")

	assert.Regexp(t, `NAME +REVISION +PHASE +CLUSTERS.*\nshop +3 +Complete +1 `, k.do("get bundlesets"))
	assert.Contains(t, k.do("describe bs shop"), "revision 3: rolled out")
	assert.Contains(t, k.do("explain bs.spec.rollout.stages.soak"), "How long a stage must stay healthy")
	assert.Contains(t, k.exits(1, "delete mw shop -n edge1"), "belongs to BundleSet shop")
	assert.Contains(t, k.exits(1, "apply --server-side -f", set("three", "matchLabels: {tier: none}")), "from 1 of its 1 clusters (edge1)")
	assert.Contains(t, k.exits(1, "delete bs shop --cascade=orphan"), "spec.template.spec.deleteOption.propagationPolicy")
	k.do("delete bs shop")
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, k.Values()) })
}
