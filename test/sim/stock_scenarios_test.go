package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/transport"
)

func TestAStockAgentIsNeverOfflineAndNeverEvicts(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		s := w.addSite(true, none).up().putMany(2, 1)
		w.pass(time.Second)
		// It restarts, and its one request is lost.
		s.agent.proc().kill(false)
		w.broker.weather.lose = 1
		s.up()
		w.pass(0)
		w.broker.weather.lose = 0
		w.pass(2 * time.Hour)
		s.requireInStep()
		assert.Equal(t, metav1.ConditionUnknown, s.condition(v1alpha1.ClusterConnected))
	})
}

func TestAStockAgentThatReplacesOursIsServed(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		s := w.addSite(false, none).up().putMany(2, 1)
		w.pass(time.Second)
		s.agent.proc().kill(true)
		w.pass(time.Second)
		s.putMany(2, 2)
		s.agent = &stockAgent{site: s}
		s.up()
		w.pass(time.Second)
		s.requireInStep()
		assert.Empty(t, s.condition(v1alpha1.ClusterDuplicateAgents))
	})
}

func TestAStockAgentThatReplacesOursWhileTheHubIsAwayIsFound(t *testing.T) {
	scenario(t, func(_ *testing.T, w *world) {
		s := w.addSite(false, none).up().putMany(3, 1)
		w.pass(time.Second)
		s.agent.proc().kill(true)
		w.pass(time.Second)
		w.hub.kill(false)
		s.agent = &stockAgent{site: s}
		s.up()
		w.pass(time.Minute)
		w.startHub()
		w.pass(2 * time.Hour)
		s.requireInStep()
	})
}

func TestALateStatusOfTheStockAgentBeforeOursChangesNothing(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		s := w.addSite(true, none).up()
		var late []transport.Message
		w.broker.watch = func(m transport.Message) {
			if kindOf(m) == "status.update_request" && late == nil {
				late = append(late, m)
			}
		}
		s.putMany(1, 1)
		w.pass(time.Second)
		s.agent.proc().kill(false)
		s.agent = &agent{site: s, disk: newAgentDisk(none)}
		s.up()
		w.pass(time.Second)
		require.Len(t, late, 1)
		w.broker.inFlight = append(w.broker.inFlight, flight{late[0], time.Now()}, flight{late[0], time.Now().Add(time.Minute)})
		w.pass(time.Second)
		assert.Empty(t, s.condition(v1alpha1.ClusterDuplicateAgents))
		s.agent.proc().kill(true)
		w.pass(2 * time.Minute)
		assert.Equal(t, metav1.ConditionFalse, s.condition(v1alpha1.ClusterConnected))
	})
}

func TestTheBundlesOfADeadStockAgentDoNotStayAvailable(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		s := w.addSite(true, none).up().putMany(1, 1)
		w.pass(time.Minute)
		s.agent.proc().client.stall()
		w.pass(20 * time.Minute)
		assert.True(t, meta.IsStatusConditionPresentAndEqual(s.get("app-0").Status.Conditions, workv1.WorkAvailable, metav1.ConditionUnknown))
		s.up()
		w.pass(5 * time.Second)
		s.requireInStep()
	})
}

func (w *world) restoreFrom(backup *hubDisk) {
	w.hub.kill(false)
	w.disk = backup
	w.restores++
	w.startHub()
}

func TestARestoredHubsPendingDeleteSparesALaterBundleOnAStockAgent(t *testing.T) {
	for name, away := range map[string]time.Duration{"that is there": 0, "that returns later": 5 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w *world) {
				s := w.addSite(true, none).up().putMany(1, 1)
				w.pass(time.Minute)
				s.delete("app-0")
				backup := w.disk.backup()
				w.pass(time.Second)
				s.putMany(1, 2)
				w.pass(time.Second)
				if away > 0 {
					s.agent.proc().client.disconnect(false)
				}
				w.restoreFrom(backup)
				w.pass(away)
				s.up()
				w.pass(time.Minute)
				assert.True(t, isDiverged(s.get("app-0")))
				assert.Contains(t, s.spoke.records, "app-0")
			})
		})
	}
}

func TestADetachOfAStockAgentThatIsAheadShowsAsDiverged(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		s := w.addSite(true, none).up().putMany(1, 1)
		w.pass(time.Second)
		backup := w.disk.backup()
		s.putMany(1, 2).putMany(1, 3)
		w.pass(5 * time.Second)
		s.agent.proc().client.disconnect(false)
		w.restoreFrom(backup)
		_, err := w.store.DeleteCluster(t.Context(), admin, s.name, v1alpha1.Detach, store.Preconditions{})
		require.NoError(t, err)
		s.up()
		w.pass(time.Minute)
		assert.True(t, isDiverged(s.get("app-0")))
	})
}
