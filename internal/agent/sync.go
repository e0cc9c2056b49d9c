package agent

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/pkg/statussync"
)

// readTimeout bounds the reads for one status.
const readTimeout = time.Minute

// tracker is what the last pass over a bundle left behind. But for changed, only the
// worker that has the bundle's key touches it.
type tracker struct {
	// changed means that the inbox has something that no pass has seen.
	changed atomic.Bool

	// spec is the version of the last pass, without its manifests.
	spec        bundle.Spec
	outcomes    []apply.Outcome
	terminating []kube.Ref
	err         error

	backoff wait.Backoff
	// retryAt is zero if the last pass left nothing to try again.
	retryAt time.Time
}

// schedule asks for a pass over what the inbox holds.
func (a *Agent) schedule(k key) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bundles[k] == nil {
		a.bundles[k] = &tracker{}
	}
	a.bundles[k].changed.Store(true)
	a.queue.Add(k)
}

// sync runs for a new spec, a retry or a watch event. The last needs only a new status.
func (a *Agent) sync(ctx context.Context, k key) {
	a.mu.Lock()
	t := a.bundles[k]
	a.mu.Unlock()
	if t == nil {
		return
	}

	changed := t.changed.Swap(false)
	if changed {
		t.backoff = retryBackoff
	}
	if changed || (!t.retryAt.IsZero() && !time.Now().Before(t.retryAt)) || a.terminated(ctx, t) {
		a.pass(ctx, k, t)
	} else if !t.spec.IsDelete() {
		a.report(ctx, k, t)
	}
	if !t.retryAt.IsZero() {
		a.queue.AddAfter(k, time.Until(t.retryAt))
	}
}

// terminated reports whether the last pass left objects terminating, and they are gone now.
func (a *Agent) terminated(ctx context.Context, t *tracker) bool {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	for _, ref := range t.terminating {
		if live, err := a.watcher.Get(ctx, ref); err != nil || live != nil {
			return false
		}
	}
	return len(t.terminating) > 0
}

// watch follows the bundle's objects, starting from how the pass left them.
func (a *Agent) watch(k key, t *tracker) {
	refs := append([]kube.Ref{}, t.terminating...)
	for i, outcome := range t.outcomes {
		ref, resolved := outcome.Ref()
		if !resolved {
			continue
		}
		refs = append(refs, ref)
		if outcome.Live != nil {
			a.watcher.Observe(ref, outcome.Live)
			t.outcomes[i].Live = nil
		}
	}
	a.watcher.Track(k, refs)
}

// report offers the outbox a status from the last pass and the watches.
func (a *Agent) report(ctx context.Context, k key, t *tracker) {
	if t.spec.ID == "" {
		return // No pass has got as far as reading the inbox.
	}
	readCtx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	in := statussync.Input{Spec: t.spec, Err: t.err, AllowSecretData: a.AllowSecretData, Previous: a.outbox.current(k).Work, Now: time.Now()}
	for _, outcome := range t.outcomes {
		object := statussync.Object{Meta: outcome.Meta, ApplyErr: outcome.Err}
		if ref, resolved := outcome.Ref(); resolved {
			if object.Live, object.ReadErr = a.watcher.Get(readCtx, ref); object.ReadErr != nil {
				t.retry()
			}
		}
		in.Objects = append(in.Objects, object)
	}
	if ctx.Err() == nil { // Failures that a stop caused are no news.
		a.outbox.offer(bundle.Status{Header: t.spec.Header, Work: statussync.Build(in)})
	}
}

func (t *tracker) retry() {
	if t.retryAt.IsZero() {
		t.retryAt = time.Now().Add(t.backoff.Step())
	}
}

// forget drops a deleted bundle's tracker, unless a new spec has come meanwhile.
func (a *Agent) forget(k key, t *tracker) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !t.changed.Load() {
		delete(a.bundles, k)
	}
}
