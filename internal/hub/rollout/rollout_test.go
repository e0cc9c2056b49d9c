package rollout_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/history"
	"github.com/spokewire/spokewire/internal/hub/store"
)

// staged has the clusters of tier a for canaries.
func staged(gates string) string {
	return fmt.Sprintf(`rollout: {stages: [{name: canary, selector: {matchLabels: {tier: a}}}], %s}`, gates)
}

// rolledOut leaves every cluster healthy at v1.
func (w *world) rolledOut() {
	w.apply("", "v1")
	w.run()
	w.is(v1alpha1.Complete, "")
}

func TestStagesGoInOrderAndWithinTheirConcurrency(t *testing.T) {
	inWorld(t, "a1 b1 b2 b3 b4", func(w *world) {
		w.apply(staged(`maxConcurrency: "50%"`), "v1")
		w.wants("v1 - - - -")
		w.deliver("a1")
		w.wants("v1 v1 v1 - -")
		w.deliver("b2")
		w.wants("v1 v1 v1 v1 -")
		w.is(v1alpha1.Progressing, "stage rest: 1 of 4 healthy, 2 updating, 1 pending")
		w.run()
		w.is(v1alpha1.Complete, "5 of 5 healthy")

		events := len(w.Events())
		w.wait(24 * time.Hour)
		assert.Len(t, w.Events(), events, "an idle set writes nothing")
	})
}

func TestWithoutARolloutNoFailureHoldsAnyoneUp(t *testing.T) {
	inWorld(t, "a1 b1 b2", func(w *world) {
		w.connect(false, "b2")
		w.setValues("a1", "v: bad")
		w.apply("template: {defaults: {v: good}}", "${spokewire:values.v}")
		w.wants("bad good good")
		w.run()
		w.is(v1alpha1.Complete, "1 of 3 healthy, 1 failed, 1 offline")
	})
}

func TestAFailedApplyHaltsAndUndoHeals(t *testing.T) {
	inWorld(t, "a1 b1", func(w *world) {
		w.rolledOut()
		w.apply(staged(""), "bad")
		w.run()
		w.is(v1alpha1.Halted, "stage canary has 1 failed, more than the 0 allowed; a1: not Applied")
		w.must(w.Resume(w.ctx, admin, name))
		w.is(v1alpha1.Halted, "")
		why, err := history.Explain(w.ctx, w.Store.Store, history.Query{Scope: store.Scope{Cluster: "a1", Bundle: name}}, true)
		require.NoError(t, err)
		assert.Contains(t, why.Items[0].Next, "Take its whole set back: hub rollout undo shop")

		w.must(w.Undo(w.ctx, admin, name, 0))
		w.run()
		w.is(v1alpha1.Complete, "2 of 2 healthy")
		assert.Equal(t, "v1 bad v1", w.seen("a1"))
		assert.Equal(t, "v1", w.seen("b1"))

		_, err = w.Undo(w.ctx, admin, name, 0)
		require.ErrorContains(t, err, "no good revision", "a second undo must not bring the bad one back")

		h, err := history.OfSet(w.ctx, w.Store.Store, name, 0)
		require.NoError(t, err)
		var story string
		for _, e := range h.Items {
			story += fmt.Sprintln(e.Version, e.Type, e.Message)
		}
		assert.Regexp(t, `(?s)^1 edit created: .*1 rollout rolled out.*2 edit .*2 failed halted.*2 rollout resumed.*3 rollback back to revision 1.*3 rollout rolled out`, story)
	})
}

func TestAutomaticUndo(t *testing.T) {
	inWorld(t, "a1 b1", func(w *world) {
		w.apply(staged("autoUndo: true"), "bad1")
		w.run()
		w.is(v1alpha1.Halted, "") // There is nothing to go back to.
		w.apply(staged("autoUndo: true"), "v2")
		w.run()
		w.apply(staged("autoUndo: true"), "bad3")
		w.run()
		w.is(v1alpha1.Complete, "revision 3 was undone because stage canary has 1 failed")
		assert.Equal(t, "bad1 v2 bad3 v2", w.seen("a1"))
		assert.Equal(t, "v2", w.seen("b1"))
	})
}

func TestUndoOfACompleteRolloutSkipsTheStages(t *testing.T) {
	inWorld(t, "a1 b1 b2", func(w *world) {
		w.rolledOut()
		w.connect(false, "b2")
		w.apply(staged(""), "v2")
		w.run()
		w.must(w.Undo(w.ctx, admin, name, 0))
		w.wants("v1 v1 v1")
		w.connect(true, "b2")
		w.run()
		assert.NotContains(t, w.seen("b2"), "v2")

		w.must(w.Undo(w.ctx, admin, name, 2))
		w.wants("v2 v2 v2")
		_, err := w.Undo(w.ctx, admin, name, 9)
		assert.ErrorContains(t, err, "has no revision 9")
	})
}

func TestFailuresWithinTheBudgetFreeTheirSlots(t *testing.T) {
	inWorld(t, "b1 b2 b3 b4", func(w *world) {
		w.setValues("b1", "v: bad")
		w.setValues("b3", "v: bad")
		w.apply("{rollout: {maxConcurrency: 1, maxFailures: 1}, template: {defaults: {v: good}}}", "${spokewire:values.v}")
		w.run()
		w.is(v1alpha1.Halted, "stage all has 2 failed, more than the 1 allowed")
		w.wants("bad good bad -")
	})
}

func TestAPercentageIsOfTheClustersThatTakePart(t *testing.T) {
	inWorld(t, "b1 b2 b3 b4", func(w *world) {
		w.connect(false, "b2", "b3", "b4")
		w.apply(`rollout: {maxFailures: "50%"}`, "bad")
		w.run()
		w.is(v1alpha1.Halted, "more than the 0 allowed")
	})
}

func TestADeadlineFailsWhatNeverGetsHealthyOrAnswers(t *testing.T) {
	inWorld(t, "a1 a2 b1", func(w *world) {
		w.apply(staged("progressDeadline: 5m, maxFailures: 1"), "slow")
		w.deliver("a1")
		w.wait(4 * time.Minute)
		w.is(v1alpha1.Progressing, "2 updating")
		w.wait(time.Minute)
		w.is(v1alpha1.Halted, "stage canary has 2 failed, more than the 1 allowed; a1: not healthy within its deadline of 5m0s: not Healthy")

		w.must(w.Resume(w.ctx, admin, name))
		w.is(v1alpha1.Progressing, "2 updating")
	})
}

func TestASoakStartsAfreshAfterALapse(t *testing.T) {
	inWorld(t, "a1 b1", func(w *world) {
		w.apply(staged("soak: 5m"), "v1")
		w.run()
		w.wait(4 * time.Minute)
		w.canaryReports(false)
		w.canaryReports(true)
		w.wait(4 * time.Minute)
		w.is(v1alpha1.Progressing, "stage canary soaks until")
		w.wants("v1 -")
		w.wait(time.Minute)
		w.wants("v1 v1")
	})
}

func TestOnlyAClusterThatWasHealthyCanBreakASoak(t *testing.T) {
	inWorld(t, "a1 a2 b1", func(w *world) {
		w.connect(false, "a2")
		w.apply(staged("soak: 5m"), "v1")
		w.run()
		w.wait(4 * time.Minute)
		w.connect(false, "a1")
		w.connect(true, "a1")
		w.canaryReports(true)
		w.wait(2 * time.Minute)
		w.connect(true, "a2") // It is still starting when the soak ends.
		w.wait(4 * time.Minute)
		w.is(v1alpha1.Progressing, "stage canary: 1 of 2 healthy, 1 updating")
		w.deliver("a2")
		w.wants("v1 v1 v1")

		w.apply(staged("soak: 5m"), "v2")
		w.run()
		w.connect(false, "a1")
		w.connect(true, "a1")
		w.canaryReports(false)
		w.wait(6 * time.Minute)
		w.canaryReports(true)
		w.is(v1alpha1.Progressing, "stage canary soaks until")
	})
}

func TestARevisionThatCutsClustersOffStopsAfterTwoWaves(t *testing.T) {
	inWorld(t, "b1 b2 b3 b4", func(w *world) {
		w.rolledOut()
		w.apply("rollout: {maxConcurrency: 1}", "v2")
		w.connect(false, "b1", "b2")
		w.wait(time.Hour)
		w.wants("v2 v2 v1 v1")
		w.is(v1alpha1.Progressing, "stage all has no success, and 2 went offline")
		w.connect(true, "b2")
		w.run()
		w.is(v1alpha1.Complete, "3 of 4 healthy, 1 offline")
	})
}

func TestAClusterThatHasLostAHaltedRevisionGetsTheStableOne(t *testing.T) {
	inWorld(t, "a1", func(w *world) {
		w.rolledOut()
		w.apply(staged(""), "bad")
		w.run()
		w.stop()
		require.NoError(t, w.Transact(w.ctx, admin, func(tx *store.Tx) error {
			bundles, err := tx.Bundles("a1")
			return errors.Join(err, tx.RecordMissing(bundles[0]))
		}))
		assert.False(t, w.deliver("a1"))
		w.start()
		w.settle()
		w.run()
		assert.Equal(t, "v1 bad v1", w.seen("a1"))
		w.is(v1alpha1.Halted, "")
	})
}

func TestACanaryThatFailsLateStillHalts(t *testing.T) {
	inWorld(t, "a1 b1 b2", func(w *world) {
		w.rolledOut()
		w.apply(staged("maxConcurrency: 1"), "v2")
		w.deliver("a1")
		w.wants("v2 v2 v1")
		w.record("a1", false, false)
		w.settle()
		w.is(v1alpha1.Halted, "stage canary")
		w.wants("v2 v1 v1")
	})
}

func TestOfflineClustersNeitherBlockNorSucceed(t *testing.T) {
	inWorld(t, "a1 a2 b1", func(w *world) {
		w.rolledOut()
		w.connect(false, "a1", "a2")
		w.apply(staged("maxConcurrency: 1"), "v2")
		w.wait(24 * time.Hour)
		w.is(v1alpha1.Progressing, "stage canary needs one success: 0 of 2 healthy, 2 offline")
		w.wants("v1 v1 v1")

		w.connect(true, "a2")
		w.run()
		w.is(v1alpha1.Complete, "2 of 3 healthy, 1 offline")
		w.wait(24 * time.Hour)
		w.connect(true, "a1")
		w.is(v1alpha1.Complete, "1 updating") // Its deadline starts on its return.
		w.run()
		assert.Equal(t, "v1 v2", w.seen("a1"))
	})
}

func TestAStageWithoutClustersWaits(t *testing.T) {
	inWorld(t, "b1", func(w *world) {
		w.apply(staged(""), "v1")
		w.is(v1alpha1.Progressing, "stage canary needs one success, and has no cluster")
		w.wants("-")
	})
}

func TestAHaltedRevisionNeverReachesAClusterThatReturns(t *testing.T) {
	for _, test := range []struct{ name, before, wants, seen string }{
		{"it gets the stable one", "v1", "v2 v1 v2", "v1 v1"},
		{"without one it gets nothing", "", "v2 v2 v2", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			inWorld(t, "a1 a2 b1", func(w *world) {
				if test.before != "" {
					w.rolledOut()
				}
				w.connect(false, "a2")
				w.apply(staged(""), "v2")
				w.deliver("a1")
				w.wants("v2 v2 v2")
				w.receive("b1")
				w.record("b1", false, false)
				w.settle()
				w.is(v1alpha1.Halted, "stage rest")
				w.wants(test.wants)
				w.connect(true, "a2")
				w.run()
				assert.Equal(t, test.seen, w.seen("a2"))
			})
		})
	}
}

func TestAnUndoHoldsDeliveryBeforeAnythingIsReverted(t *testing.T) {
	inWorld(t, "a1", func(w *world) {
		w.rolledOut()
		w.apply(staged(""), "v2")
		w.stop()
		w.must(w.Undo(w.ctx, admin, name, 0))
		w.wants("v2")
		assert.False(t, w.deliver("a1"))
		why, err := history.Explain(w.ctx, w.Store.Store, history.Query{}, true)
		require.NoError(t, err)
		assert.Equal(t, "Withdrawn", why.Items[0].Reason)
	})
}

func TestAPauseLastsAcrossEdits(t *testing.T) {
	inWorld(t, "a1 b1", func(w *world) {
		w.rolledOut()
		w.apply(staged(""), "v2")
		w.must(w.Pause(w.ctx, admin, name))
		w.run()
		w.is(v1alpha1.Paused, "paused in stage canary")
		w.apply(staged(""), "v3")
		w.join("a2")
		w.wants("v2 v1 v1")
		w.must(w.Resume(w.ctx, admin, name))
		w.wants("v3 v3 v1")
	})
}

func TestARolloutSurvivesARestartAndWaitsToHearWhatItMissed(t *testing.T) {
	inWorld(t, "a1 b1 b2", func(w *world) {
		restartAfterAnHour := func() {
			w.stop()
			w.wait(time.Hour)
			w.start()
			w.settle()
			w.is(v1alpha1.Progressing, "the hub has just started")
		}
		w.apply(staged("soak: 30m, maxConcurrency: 1"), "v1")
		w.run()
		restartAfterAnHour()
		w.wants("v1 - -")
		w.wait(30 * time.Second)
		w.wants("v1 v1 -")

		restartAfterAnHour() // The deadline of b1 passes unseen.
		w.wants("v1 v1 -")
		w.deliver("b1")
		w.wants("v1 v1 v1")
	})
}
