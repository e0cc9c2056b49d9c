//go:build interop

package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// stockSite is a hub with OCM's own work agent.
type stockSite struct {
	*site
	stock *testenv.Process
}

func newStockSite(t *testing.T, mosquitto bool) stockSite {
	t.Helper()
	binary := os.Getenv("OCM_WORK_AGENT")
	require.NotEmpty(t, binary, `set OCM_WORK_AGENT to the "work" binary of Open Cluster Management`)
	s, brokerConfig := newSite(t), ""
	if mosquitto {
		brokerConfig = s.startMosquitto()
	}
	s.withoutKeys().startHub(brokerConfig)

	s.ApplyAs("operator", testenv.CRDs, stockCRD(t, stockRecordCRD))
	stock := s.startStockAgent(binary, fixture.Cluster, s.agentConfig())
	s.awaitListed("NoHeartbeat")
	return stockSite{s, stock}
}

func TestInteropOurHubDrivesAStockAgent(t *testing.T) {
	for broker, mosquitto := range map[string]bool{"embedded": false, "mosquitto": true} {
		t.Run(broker, func(t *testing.T) {
			s := newStockSite(t, mosquitto)
			r := s.record()
			assert.Contains(t, s.applyAndWait(s.ConfigMap("a", "1"), s.ConfigMap("b", "1")), "applied and available")
			s.apply("manifestConfigs:"+config("configmaps", "a", feedback("value", ".data.value")), s.ConfigMap("a", "2"))
			s.awaitShown(`(?s)shop +2 +True +True +- +\d+s ago.*value="2"`)
			testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, map[string]string{"a": "2"}, s.Values()) })
			s.delete("--wait")
			assert.Empty(t, s.Values())
			assert.Contains(t, s.applyAndWait(s.ConfigMap("a", "again")), "version 4")

			r.await(`"resourceversion":"4".*ResourcesAvailable`)
			r.stop()
			replayed := s.run("replay", r.path)
			assert.Regexp(t, `Verdicts: 4 accepted.*Anomalies: 0`, replayed)
			assert.NotRegexp(t, "malformed|unreadable", replayed)
			assert.Regexp(t, `(?s) 1 +healthy .* 3 +deleted .* 4 +applied .* 4 +healthy`, s.onShop("history"))
			assert.Contains(t, s.onShop("explain"), "is healthy")

			s.apply("", s.ConfigMap("a", noise(600<<10)))
			s.awaitShown("OCM's agent ignores more than 512000; split the bundle")
			s.applyAndWait(s.ConfigMap("a", "small"))
			s.awaitListed(`NoHeartbeat .* 1 +0\n`)

			s.run("cluster", "delete", fixture.Cluster, "--detach", "--wait")
			assert.Equal(t, map[string]string{"a": "small"}, s.Values())
			assert.Empty(t, s.Get(testenv.ConfigMaps, "a").GetOwnerReferences())
		})
	}
}

func TestInteropAStockAgentThatRestartsWhileTheHubIsAwayGetsItsBundles(t *testing.T) {
	s := newStockSite(t, true)
	s.applyAndWait(s.ConfigMap("a", "1"))
	require.NoError(t, s.hub.Stop())
	s.stock.Kill()
	s.Delete(testenv.ConfigMaps, "a")
	listener := s.script(s.agentConfig(), "clusters/edge1/agentbroadcast", "")
	s.start(s.stock)
	testenv.Receive(t, listener.peer.Messages) // Its one request, which the hub misses.

	s.start(s.hub.Process)
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, map[string]string{"a": "1"}, s.Values()) })
}

func TestInteropAStockAgentThatIsAheadOfARestoredHubShowsAsDiverged(t *testing.T) {
	s := newStockSite(t, true)
	s.applyAndWait(s.ConfigMap("a", "old"))
	s.restoreAfter(func() {
		s.applyAndWait(s.ConfigMap("a", "new"))
		s.bundle(t, "stray").put("", s.ConfigMap("b", "new")).applied()
	})
	s.start(s.hub.Process)
	s.awaitListed(`2 bundle\(s\) have diverged`)
	assert.Equal(t, map[string]string{"a": "new", "b": "new"}, s.Values())
	s.run("resolve", "shop", "--all", "--overrule")
	s.run("resolve", "stray", "--all", "--delete")
	s.awaitListed(`NoHeartbeat .* 1 +0\n$`)
	assert.Equal(t, map[string]string{"a": "old"}, s.Values())
}

func TestInteropNoChangeIsLostUnderChurn(t *testing.T) { newStockSite(t, true).churn() }

func TestInteropOurAgentTakesOverAndRollsNothing(t *testing.T) {
	for _, strategy := range []string{"Update", "ServerSideApply"} {
		t.Run(strategy, func(t *testing.T) {
			s := newStockSite(t, true)
			defer s.PlayKubelet()()
			options := fixture.Strategy("type: " + strategy)
			manifests := []string{
				fixture.Deployment(s.Name, 2), s.ConfigMap("web", "1"), s.Manifest("v1 Secret", "web", "stringData: {a: a}"),
				s.Manifest("v1 Service", "web", "spec: {ports: [{port: 80}]}"),
			}
			s.run("apply", "--wait", "-f", s.workFile(options, manifests...))
			pods := s.awaitPods(2)
			identities := func() (all []string) {
				for _, resource := range []schema.GroupVersionResource{testenv.Deployments, testenv.ConfigMaps, testenv.Secrets, testenv.Services} {
					o := s.Get(resource, "web")
					all = append(all, fmt.Sprint(o.GetKind(), o.GetUID(), o.GetOwnerReferences(), o.Object["spec"], o.Object["data"]))
				}
				sets, err := s.Client(testenv.ReplicaSets).List(t.Context(), metav1.ListOptions{})
				require.NoError(t, err)
				return append(all, fmt.Sprint(len(sets.Items), " ReplicaSet(s)"))
			}
			before := identities()

			s.stock.Kill()
			s.startAgent()
			s.awaitShown(`shop +1 +True +True +Current`)
			s.awaitListed("Connected")
			assert.Equal(t, before, identities())
			assert.ElementsMatch(t, pods, s.awaitPods(2))

			// What the stock agent applied is now ours to prune and delete.
			s.run("apply", "--wait", "-f", s.workFile(options, manifests[0]))
			assert.Nil(t, s.Get(testenv.Secrets, "web"))
			s.delete("--wait")
			assert.Nil(t, s.Get(testenv.Deployments, "web"))
		})
	}
}
