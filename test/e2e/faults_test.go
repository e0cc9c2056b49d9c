package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const specsAccepted = `spokewire_agent_specs_total{verdict="accepted"}`

// specsSeen counts every spec that the agent got, whatever it made of it.
func (s *site) specsSeen() (count int) {
	for _, verdict := range []string{"accepted", "duplicate", "stale", "after_delete", "diverged", "malformed"} {
		count += s.metric(s.agent, fmt.Sprintf("spokewire_agent_specs_total{verdict=%q}", verdict))
	}
	return count
}

// configMapBundles returns bundles of one ConfigMap each, which is named as they are.
func (s *site) configMapBundles(count int) []*work {
	works := make([]*work, count)
	for i := range works {
		works[i] = s.bundle(s.t, appName(i)).put("", s.ConfigMap(appName(i), "0"))
	}
	s.awaitListed(fmt.Sprintf(`Connected .* %d +0\n`, count))
	return works
}

func TestKillingAnyProcessInMidFlightLosesNoEdit(t *testing.T) {
	t.Parallel()
	s, own := newSiteApart(t)
	s.startHub(s.startMosquitto()).startAgent()
	works := s.configMapBundles(10)
	s.expected = []string{"error when reading response body"} // client-go, of the API server that is killed.

	// The broker comes back empty, since it stores nothing.
	for round, victim := range []*testenv.Process{s.hub.Process, s.agent.Process, s.mosquitto.Process, own.APIServer()} {
		var stop atomic.Bool
		var editing sync.WaitGroup
		want, edits := map[string]string{}, 0
		accepted := s.metric(s.agent, specsAccepted)
		editing.Go(func() {
			for ; !stop.Load(); edits++ {
				w, value := works[edits%len(works)], fmt.Sprint(round, "-", edits)
				if w.try("", s.ConfigMap(w.name, value)) != nil {
					delete(want, w.name) // Its answer was lost, so it may or may not be stored.
					return
				}
				want[w.name] = value
			}
		})
		testenv.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, s.metric(s.agent, specsAccepted), accepted+2*len(works)) })
		victim.Kill()
		stop.Store(true)
		editing.Wait()

		s.start(victim)
		s.awaitListed(`Connected .* 10 +0\n`)
		testenv.Eventually(t, func(c *assert.CollectT) {
			shown, _ := s.try("get")
			assert.Regexp(c, `^CLUSTER.*\n(edge1 +app-\d +\d+ +True +True +Current.*\n){10}$`, shown)
		})
		assert.Subset(t, s.Values(), want, victim.LogPath)
	}
}

func TestNoChangeIsLostUnderChurn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startHub(s.startMosquitto()).startAgent().churn()
	assert.Equal(t, 3*churned, s.metric(s.agent, specsAccepted))
}

const churned = 150

// churn creates, updates and deletes bundles, each as fast as its status allows.
func (s *site) churn() {
	t := s.t
	api := s.bundle(t, "").api
	events, err := api.Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	defer events.Stop()
	works := map[string]*work{}
	for i := range churned {
		works[appName(i)] = (&work{t: t, api: api, name: appName(i)}).put("", s.ConfigMap(appName(i), "1"))
	}

	// Each bundle takes its next step as soon as a status shows the last, and the cluster must then bear that out.
	for len(works) > 0 {
		event := testenv.Receive(t, events.ResultChan())
		text, err := json.Marshal(event.Object)
		require.NoError(t, err)
		now := fixture.Parse[workv1.ManifestWork](string(text))
		switch w := works[now.Name]; {
		case event.Type == watch.Deleted:
			require.Nil(t, s.Get(testenv.ConfigMaps, now.Name))
			delete(works, now.Name)
		case now.Generation != w.version || !fixture.Holds(now.Status.Conditions, workv1.WorkApplied, w.version):
		case w.version == 1:
			require.Equal(t, "1", s.Field(testenv.ConfigMaps, w.name, "data.value"))
			w.put("", s.ConfigMap(w.name, "2"))
		default:
			require.Equal(t, "2", s.Field(testenv.ConfigMaps, w.name, "data.value"))
			require.NoError(t, api.Delete(t.Context(), w.name, metav1.DeleteOptions{}))
			w.version = 0
		}
	}
	assert.Empty(t, s.Values())
}

func TestAfterManyEditsInAnOutageTheAgentGetsEachBundleOnce(t *testing.T) {
	t.Parallel()
	const bundles, edits = 50, 100
	s := newSite(t).startHub("")
	proxy := s.behindProxy("")
	s.startAgent()
	works := s.configMapBundles(bundles)
	proxy.Stall()
	proxy.Drop()
	s.awaitListed("Offline")

	before := s.specsSeen()
	var editing errgroup.Group
	for _, w := range works {
		editing.Go(func() (err error) {
			for i := 1; err == nil && i <= edits; i++ {
				err = w.try("", s.ConfigMap(w.name, fmt.Sprint(i)))
			}
			return err
		})
	}
	require.NoError(t, editing.Wait())
	s.awaitListed(`Offline .* 50 +50\n`)

	proxy.Resume()
	s.awaitListed(`Connected .* 50 +0\n`)
	for name, value := range s.Values() {
		assert.Equal(t, fmt.Sprint(edits), value, name)
	}
	t.Log("specs received:", s.specsSeen()-before)
	assert.Equal(t, 2*bundles, s.metric(s.agent, specsAccepted))
	assert.LessOrEqual(t, s.specsSeen()-before, 2*bundles, "only a second without any status makes the hub send again")
}

func TestAHalfOpenLinkIsNoticedOnBothSides(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	proxy := s.behindProxy("keepAlive: 2\n")
	s.startAgent()
	s.applyAndWait(s.ConfigMap("a", "1"))
	s.awaitListed(`edge1 .* Connected +\d+s ago +\S+ +v1\.\d+\.\d+\S* +1 +0`)

	proxy.Stall()
	s.awaitMetric(s.agent, "spokewire_agent_broker_connected", 0)
	s.awaitShown(`shop +1 +True +Unknown +Offline \(\d+s\) +\d+s ago`)
	_, err := s.try("apply", "--wait", "--timeout", "1s", "-f", filepath.Join(s.dir, "shop.json"))
	require.ErrorContains(t, err, "cluster edge1 is offline")

	// The agent stands alone meanwhile, also across a restart.
	s.agent.Kill()
	require.NoError(t, s.agent.Launch(t.Context()))
	s.awaitMetric(s.agent, passesOK, 1)
	s.Patch(testenv.ConfigMaps, "a", "data: {value: drifted}")
	s.awaitMetric(s.agent, repairs, 1)
	assert.Equal(t, map[string]string{"a": "1"}, s.Values())

	s.apply("", s.ConfigMap("a", "2"))
	proxy.Resume()
	s.wait()
	proxy.Strand()
	s.applyAndWait(s.ConfigMap("a", "3"))
	assert.Equal(t, map[string]string{"a": "3"}, s.Values())
}

func TestMissedHeartbeatsShowWhereNoWillComes(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	proxy := s.behindProxy("keepAlive: 0\n")
	s.startAgent("--heartbeat-interval", "1s")
	w := s.bundle(t, "shop").put("", s.ConfigMap("a", "1")).applied()
	proxy.Stall()
	status := w.await(func(c *assert.CollectT, status workv1.ManifestWorkStatus) {
		assert.True(c, meta.IsStatusConditionPresentAndEqual(status.Conditions, bundle.ConditionHealthy, metav1.ConditionUnknown))
	})
	assert.Equal(t, "HeartbeatsMissed", meta.FindStatusCondition(status.Conditions, "ClusterOffline").Reason)
	proxy.Resume()
	w.awaitCondition(bundle.ConditionHealthy, metav1.ConditionTrue)
}

func TestAReconnectWithNothingChangedCostsUnder2KB(t *testing.T) {
	t.Parallel()
	const presenceEvents = `spokewire_hub_agent_events_total{verdict="presence"}`
	s := newSite(t)
	s.startHub(s.startMosquitto())
	proxy := s.behindProxy("")
	s.startAgent()
	s.configMapBundles(100)
	// Whatever the start has set off is over once this has gone both ways.
	s.applyAndWait(s.ConfigMap("a", "1"))

	before, heard, resyncs := proxy.Bytes(), s.metric(s.hub, presenceEvents), s.metric(s.hub, "spokewire_hub_resyncs_total")
	proxy.Drop()
	testenv.Eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, s.metric(s.hub, presenceEvents), heard+2) })
	s.awaitListed("Connected")
	t.Log("bytes, MQTT's own included:", proxy.Bytes()-before)
	assert.Less(t, proxy.Bytes()-before, int64(2000))
	s.applyAndWait(s.ConfigMap("a", "2"))
	assert.Equal(t, resyncs, s.metric(s.hub, "spokewire_hub_resyncs_total"))
}

func TestADamagedStateIsSetAsideAndDeletesNothing(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.expected = []string{"state is damaged"}
	s.applyAndWait(s.ConfigMap("a", "1"))
	writes := s.settledWrites()
	require.NoError(t, s.agent.Stop())
	require.NoError(t, os.Truncate(filepath.Join(s.agent.StateDir, "agent.db"), 10_000))

	s.start(s.agent.Process)
	s.awaitMetric(s.agent, passesOK, 1)
	s.wait()
	assert.Regexp(t, `state is damaged.*agent.db.damaged-1`, s.agent.Log())
	assert.FileExists(t, filepath.Join(s.agent.StateDir, "agent.db.damaged-1"))
	assert.Equal(t, writes, s.Writes())
}

func TestTwoAgentsUnderOneNameAreReported(t *testing.T) {
	for name, flags := range map[string][]string{"with one client ID": nil, "with two": {"--cloudevents-client-id", "twin"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := embeddedSite(t)
			s.awaitListed("Connected")
			twin := testenv.NewAgent(binDir, t.TempDir(), fixture.Cluster, s.User.Kubeconfig, s.agentConfig(), flags...)
			s.manage(twin.Process)
			s.awaitListed("several agents run under this name; stop all but one: edge1-agent on .*, (edge1-agent|twin) on ")
			assert.Contains(t, s.hub.Log(), "several agents run under one cluster name")
		})
	}
}
