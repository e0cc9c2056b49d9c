package agent

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/pkg/statussync"
)

// tracker is what the last pass over a bundle left behind. But for the atomic fields, only
// the worker that has the bundle's key touches it.
type tracker struct {
	// changed means that the inbox has something that no pass has seen.
	changed atomic.Bool
	// hasNews means that a watch has seen something that no status has.
	hasNews   atomic.Bool
	interrupt atomic.Pointer[context.CancelFunc]

	// spec is the version of the last pass, without its manifests.
	spec        bundle.Spec
	outcomes    []apply.Outcome
	terminating []kube.Ref
	record      kube.Ref
	err         error

	finished statussync.Finished
	repairs  repairs
	cache    statussync.Cache

	// looked has, for each outcome, the resource version at which its object was last checked for drift.
	looked []string
	// recordLooked is the same for the record, or nil.
	recordLooked *string
	contests     map[kube.Ref]contest
	// lookAt is when to look again without a watch event, or zero.
	lookAt time.Time
	// Until restUntil, watch events wait.
	restUntil time.Time

	backoff wait.Backoff
	// retryAt is zero if the last pass left nothing to try again.
	retryAt time.Time
}

// isDue is false for the echo of a pass's own writes, which that pass has reported.
func (t *tracker) isDue() bool {
	return t.changed.Load() || t.hasNews.Load() || !t.retryAt.IsZero() || !t.lookAt.IsZero()
}

func (t *tracker) retry() {
	if t.retryAt.IsZero() {
		t.retryAt = time.Now().Add(t.backoff.Step())
	}
}

func (t *tracker) retrySoon() {
	t.backoff, t.retryAt = retryBackoff, time.Time{}
	t.retry()
}

func (t *tracker) lookAgain(at time.Time) {
	if t.lookAt.IsZero() || at.Before(t.lookAt) {
		t.lookAt = at
	}
}

// failure returns the first thing that went wrong in the last pass.
func (t *tracker) failure() error {
	if t.err != nil {
		return t.err
	}
	for _, outcome := range t.outcomes {
		if outcome.Err != nil {
			return fmt.Errorf("%s %s: %w", outcome.Meta.Kind, outcome.Meta.Name, outcome.Err)
		}
	}
	return nil
}

// curable reports whether the last pass had a failure that may pass without a new spec.
func (t *tracker) curable() bool {
	return apply.Retryable(t.err) || slices.ContainsFunc(t.outcomes, func(o apply.Outcome) bool { return apply.Retryable(o.Err) })
}
