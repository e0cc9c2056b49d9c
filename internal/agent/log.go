package agent

import (
	"fmt"

	"github.com/spokewire/spokewire/internal/agent/journal"
	"github.com/spokewire/spokewire/pkg/apply"
)

// logFailure keeps quiet about a failure that was there before.
func (a *Agent) logFailure(t *tracker, previous error) {
	if failure := t.failure(); failure != nil && (previous == nil || previous.Error() != failure.Error()) {
		a.Logger.Warn("bundle failed", "bundle", t.spec.NameOrID(), "version", t.spec.Version, "error", failure)
		a.journal.Did(journal.Failed, t.spec.Header, failure.Error())
	}
}

func (a *Agent) logPass(t *tracker, previous error, wasSettled bool) {
	if a.logFailure(t, previous); t.failure() != nil {
		a.metrics.passes.WithLabelValues("failed").Inc()
		return
	}
	log := a.Logger.With("bundle", t.spec.NameOrID(), "version", t.spec.Version)
	a.metrics.passes.WithLabelValues("ok").Inc()
	changed := 0
	for _, outcome := range t.outcomes {
		if outcome.Action != apply.Unchanged {
			changed++
		}
	}
	switch {
	case len(t.terminating) > 0 && changed == 0:
		log.Debug("objects are terminating", "count", len(t.terminating))
	case t.spec.IsDelete():
		log.Info("bundle deleted")
		a.journal.Did(journal.Deleted, t.spec.Header, "")
	default:
		log.Info("bundle applied", "changed", changed)
		if !wasSettled || changed > 0 || previous != nil { // Or each start would fill the journal with every bundle.
			a.journal.Did(journal.Applied, t.spec.Header, fmt.Sprintf("%d of %d objects changed", changed, len(t.outcomes)))
		}
	}
}
