package sim

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/pkg/transport"
)

// scenario runs a test that needs hours, or many clusters, on a broker that behaves.
func scenario(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0)
		test(t, w)
		assert.Empty(t, w.violations)
	})
}

func (s *site) putMany(count, value int) *site {
	for i := range count {
		require.True(s.world.t, s.put(fmt.Sprint("app-", i), content{objects: map[string]int{"x": value}}))
	}
	return s
}

func (s *site) requireInStep() {
	s.world.t.Helper()
	gap, diverged := s.gap()
	require.Empty(s.world.t, gap)
	require.Empty(s.world.t, diverged)
}

// condition returns the status of one of the cluster's, or "".
func (s *site) condition(conditionType string) metav1.ConditionStatus {
	cluster, err := s.world.store.GetCluster(s.world.t.Context(), s.name)
	require.NoError(s.world.t, err)
	if c := meta.FindStatusCondition(cluster.Status.Conditions, conditionType); c != nil {
		return c.Status
	}
	return ""
}

// count returns how many events of each kind are published from now on.
func (w *world) count() map[string]int {
	counts := map[string]int{}
	w.broker.watch = func(m transport.Message) { counts[kindOf(m)]++ }
	return counts
}

func TestAReconnectOrARestartWithNothingChangedExchangesNoList(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		s := w.addSite(false, none).up().putMany(30, 1)
		w.pass(time.Second)
		for name, interrupt := range map[string]func(){
			"link":  func() { s.agent.proc().client.disconnect(true) },
			"agent": func() { s.agent.proc().kill(true) },
			"hub":   func() { w.hub.kill(false); w.startHub() },
		} {
			counts := w.count()
			interrupt()
			w.pass(time.Second)
			s.up()
			w.pass(10 * time.Second)
			s.requireInStep()
			assert.Subset(t, []string{"heartbeat", "probe", "goodbye"}, slices.Collect(maps.Keys(counts)), name)
			assert.LessOrEqual(t, counts["heartbeat"], 2, name)
		}

		counts := w.count()
		w.pass(time.Hour)
		assert.Equal(t, map[string]int{"heartbeat": 60}, counts)
	})
}

func TestASilentAgentGoesOfflineAndGetsOnlyAKnock(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		s := w.addSite(false, none).up().putMany(5, 1)
		w.pass(0)
		s.agent.proc().client.stall()
		w.pass(149 * time.Second)
		assert.Equal(t, metav1.ConditionTrue, s.condition(v1alpha1.ClusterConnected))
		w.pass(2 * time.Second)
		assert.Equal(t, metav1.ConditionFalse, s.condition(v1alpha1.ClusterConnected))

		counts := w.count()
		s.putMany(5, 2)
		w.pass(time.Hour)
		assert.Equal(t, map[string]int{"spec.update_request": 3, "status.resync_request": 3}, counts)
		s.up()
		w.pass(0)
		s.requireInStep()
	})
}

func TestARestartedHubDoesNotGoOnShowingAClusterThatLeftMeanwhile(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		stays, leaves := w.addSite(false, none).up(), w.addSite(false, none).up()
		w.pass(5 * time.Hour)
		left := time.Now()
		w.hub.kill(false)
		leaves.agent.proc().kill(true)
		w.pass(time.Hour)
		w.startHub()
		w.pass(31 * time.Second)
		assert.Equal(t, metav1.ConditionTrue, stays.condition(v1alpha1.ClusterConnected))
		assert.Equal(t, metav1.ConditionFalse, leaves.condition(v1alpha1.ClusterConnected))
		cluster, err := w.store.GetCluster(t.Context(), leaves.name)
		require.NoError(t, err)
		assert.WithinDuration(t, left, cluster.Status.LastSeen.Time, w.interval)
	})
}

func TestTwoAgentsAreReportedUntilOneStops(t *testing.T) {
	for name, makeTwin := range map[string]func(*site) worker{
		"ours":  func(s *site) worker { return &agent{site: s, disk: newAgentDisk(none)} },
		"OCM's": func(s *site) worker { return &stockAgent{site: s} },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w *world) {
				s := w.addSite(false, none).up()
				w.pass(time.Second)
				twin := makeTwin(s)
				twin.start()
				defer twin.proc().kill(true)
				twin.proc().client.connect()
				w.pass(time.Second)
				assert.Equal(t, metav1.ConditionTrue, s.condition(v1alpha1.ClusterDuplicateAgents))

				twin.proc().kill(true)
				w.pass(5 * time.Minute)
				assert.Empty(t, s.condition(v1alpha1.ClusterDuplicateAgents))
				assert.Equal(t, metav1.ConditionTrue, s.condition(v1alpha1.ClusterConnected))
			})
		})
	}
}

func TestAStormOfResyncsIsSpreadOut(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		const sites = 250
		for range sites {
			w.addSite(false, none).up().putMany(1, 1)
		}
		w.pass(time.Second)
		w.hub.kill(false)
		for _, s := range w.sites { // Each has news that the hub misses.
			s.spoke.records["app-0"].health++
			s.agent.observe(s.spoke.records["app-0"].header)
		}
		w.pass(time.Second)

		counts := w.count()
		w.startHub()
		w.pass(0)
		assert.Equal(t, 100, counts["spec.resync_request"])
		w.pass(2 * time.Second)
		assert.Equal(t, sites, counts["spec.resync_request"])
		for _, s := range w.sites {
			s.requireInStep()
		}
	})
}

func TestAnAgentGoesOnAskingASourceThatIsAway(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		s := w.addSite(false, none)
		w.hub.kill(false)
		counts := w.count()
		s.up()
		w.pass(3 * time.Hour)
		assert.Equal(t, map[string]int{"spec.resync_request": 14}, counts, "ever less often, and then twice an hour")
	})
}

func TestASlowLinkIsNotFilledWithCopies(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		s := w.addSite(false, none).up()
		w.pass(time.Second)
		w.broker.downRate = 20
		counts := w.count()
		s.putMany(20, 1)
		w.pass(10 * time.Minute)
		s.requireInStep()
		assert.Equal(t, 20, counts["spec.create_request"])
	})
}

func TestALostSpecIsSentAgainWithinSeconds(t *testing.T) {
	scenario(t, func(_ *testing.T, w *world) {
		s := w.addSite(false, none).up()
		w.pass(time.Second)
		w.broker.weather.lose = 1
		s.putMany(1, 1)
		w.pass(0)
		w.broker.weather.lose = 0
		w.pass(5 * time.Second)
		s.requireInStep()
	})
}
