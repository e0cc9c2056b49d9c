package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/pkg/bundle"
)

var errNotReached = errors.New("not reached yet")

// awaitSpoke reports false if ctx ends first.
func (a *Agent) awaitSpoke(ctx context.Context) bool {
	for backoff := retryBackoff; ; {
		err := a.engine.Prepare(ctx)
		if err == nil {
			a.spokeErr.Store(nil)
			return true
		}
		if previous := a.spokeErr.Swap(&err); ctx.Err() == nil && (*previous).Error() != err.Error() {
			a.Logger.Warn("cannot use the spoke's API server; trying again", "error", err)
			// What was applied keeps its status: at boot the API server is often just later than the agent.
			_ = each(a.state, inboxBucket, func(entry inbox.Entry) { // Run has read the same entries.
				if !entry.Settled {
					a.reportNoSpoke(ctx, entry.Spec)
				}
			})
		}
		select {
		case <-time.After(backoff.Step()):
		case <-ctx.Done():
			return false
		}
	}
}

// reportNoSpoke tells the source if a spec has to wait for the API server. A pass must follow.
func (a *Agent) reportNoSpoke(ctx context.Context, spec bundle.Spec) {
	cause := a.spokeErr.Load()
	if cause == nil || errors.Is(*cause, errNotReached) {
		return
	}
	t := &tracker{spec: spec, err: fmt.Errorf("the agent cannot use its API server: %w", *cause)}
	if spec.IsDelete() {
		a.reportDeleting(headerKey(spec.Header), t)
	} else {
		a.report(ctx, headerKey(spec.Header), t)
	}
}
