package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/statussync"
)

// bootGrace is how long stored health stands at a start without an API server, which is often just later than the agent.
const bootGrace = 10 * time.Second

// versionEvery is how soon the hub learns of an upgrade of Kubernetes.
const versionEvery = time.Hour

var errNotReached = errors.New("not reached yet")

// awaitSpoke reports false if ctx ends first.
func (a *Agent) awaitSpoke(ctx context.Context) bool {
	graceOver := time.After(bootGrace)
	for backoff := retryBackoff; ; {
		err := a.prepare(ctx)
		if err == nil {
			a.spokeErr.Store(nil)
			return true
		}
		if previous := a.spokeErr.Swap(&err); ctx.Err() == nil && (*previous).Error() != err.Error() {
			a.Logger.Warn("cannot use the spoke's API server; trying again", "error", err)
			_ = each(a.state, inboxBucket, func(entry inbox.Entry) { // Run has read the same entries.
				if !entry.Settled {
					a.reportNoSpoke(ctx, entry.Spec)
				}
			})
		}
		select {
		case <-time.After(backoff.Step()):
		case <-graceOver:
			a.withdrawHealth(noSpoke(err))
		case <-ctx.Done():
			return false
		}
	}
}

// prepare comes before any pass, so that no spec is applied over a later one that the state lacks.
func (a *Agent) prepare(ctx context.Context) error {
	if err := a.engine.Prepare(ctx); err != nil {
		return err
	}
	recorded, err := a.engine.Recorded(ctx, a.Cluster)
	if err != nil {
		return err
	}
	return a.link.Recover(recorded)
}

// followVersion keeps the cluster's Kubernetes version in the heartbeat, until ctx ends.
func (a *Agent) followVersion(ctx context.Context) {
	for {
		next := versionEvery
		if version, err := a.Spoke.ServerVersion(ctx); err == nil {
			a.link.SetKubernetesVersion(version)
		} else {
			next = time.Minute
		}
		select {
		case <-time.After(next):
		case <-ctx.Done():
			return
		}
	}
}

func noSpoke(cause error) error { return fmt.Errorf("the agent cannot use its API server: %w", cause) }

// withdrawHealth leaves the rest of each stored status: what was applied stays applied.
func (a *Agent) withdrawHealth(cause error) {
	_ = each(a.state, inboxBucket, func(entry inbox.Entry) { // Run has read the same entries.
		if s := a.link.Current(inbox.KeyOf(entry.Spec.Header)); entry.Settled && !entry.Lost && !entry.Spec.IsDelete() && s.Version == entry.Spec.Version {
			a.link.Offer(bundle.Status{Header: s.Header, Work: statussync.Unobserved(s.Work, cause, time.Now())})
		}
	})
}

// reportNoSpoke tells the source if a spec has to wait for the API server. A pass must follow.
func (a *Agent) reportNoSpoke(ctx context.Context, spec bundle.Spec) {
	cause := a.spokeErr.Load()
	if cause == nil || errors.Is(*cause, errNotReached) {
		return
	}
	t := &tracker{spec: spec, err: noSpoke(*cause)}
	if spec.IsDelete() {
		a.reportDeleting(inbox.KeyOf(spec.Header), t)
	} else {
		a.report(ctx, inbox.KeyOf(spec.Header), t)
	}
}
