package agent

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
)

const (
	// readTimeout bounds the reads for one status.
	readTimeout = time.Minute
	// supersedeAfter is how long work on a bundle may go on once a newer spec is waiting, which may be the cure.
	supersedeAfter = 2 * time.Second
	// After a watch event, a bundle rests for some multiple of the time that its status took. That is
	// next to nothing for a small one, and keeps a large one with a restless object from taking a core.
	restFactor  = 5
	longestRest = 200 * time.Millisecond
)

// schedule asks for a pass over what the inbox holds.
func (a *Agent) schedule(k key) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bundles[k] == nil {
		a.bundles[k] = &tracker{}
	}
	t := a.bundles[k]
	t.changed.Store(true)
	if interrupt := t.interrupt.Load(); interrupt != nil {
		time.AfterFunc(supersedeAfter, func() {
			if t.changed.Load() {
				(*interrupt)()
			}
		})
	}
	a.queue.Add(k)
}

func (a *Agent) trackerOf(k key) *tracker {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.bundles[k]
}

// noticed asks for a look at a bundle's objects.
func (a *Agent) noticed(k key) {
	if t := a.trackerOf(k); t != nil {
		t.hasNews.Store(true)
		a.queue.Add(k)
	}
}

// expect begins to watch objects before a pass writes them. A Job may finish, and be removed, before that is over.
func (a *Agent) expect(h bundle.Header, manifests map[kube.Ref]*unstructured.Unstructured) *kube.Expectation {
	return a.watcher.ExpectManifests(inbox.KeyOf(h), manifests)
}

// unblock asks for a pass over bundles that were waiting for another to give up a field.
func (a *Agent) unblock(bundles []bundle.Header) {
	for _, h := range bundles {
		a.schedule(inbox.KeyOf(h))
	}
}

// sync runs for a new spec, a retry or a watch event. The last needs at most a repair and a new status.
func (a *Agent) sync(ctx context.Context, k key) {
	t := a.trackerOf(k)
	if t == nil || !t.isDue() {
		return
	}
	if rest := time.Until(t.restUntil); rest > 0 && !t.changed.Load() {
		a.queue.AddAfter(k, rest)
		return
	}
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	t.interrupt.Store(&interrupt)
	defer t.interrupt.Store(nil)

	changed := t.changed.Swap(false)
	t.hasNews.Store(false)
	if t.lookAt = (time.Time{}); changed {
		t.backoff, t.looked, t.recordLooked, t.contests = retryBackoff, nil, nil, map[kube.Ref]contest{}
	}
	needsPass := changed || (!t.retryAt.IsZero() && !time.Now().Before(t.retryAt)) || a.terminated(ctx, t) || a.recordLost(ctx, t)
	if needsPass {
		if a.pass(ctx, k, t); a.recordLost(ctx, t) {
			t.retry()
		}
	}
	// After a pass too: an object may have drifted before its watch began.
	if !t.spec.IsDelete() && !t.changed.Load() && (a.repair(ctx, k, t) || !needsPass) {
		began := time.Now()
		a.report(ctx, k, t)
		t.restUntil = time.Now().Add(min(restFactor*time.Since(began), longestRest))
	}
	for _, at := range []time.Time{t.retryAt, t.lookAt} {
		if !at.IsZero() {
			a.queue.AddAfter(k, time.Until(at))
		}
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
	if len(t.looked) != len(t.outcomes) {
		t.looked = make([]string, len(t.outcomes))
	}
	refs := append([]kube.Ref{}, t.terminating...)
	if t.record.Name != "" {
		refs = append(refs, t.record)
	}
	for i, outcome := range t.outcomes {
		ref, resolved := outcome.Ref()
		if !resolved {
			continue
		}
		refs = append(refs, ref)
		if outcome.Live != nil {
			a.watcher.Observe(ref, outcome.Live) // A repair's, which the engine has not passed on.
			t.outcomes[i].Live, t.looked[i] = nil, versionOf(outcome.Live)
		}
	}
	a.watcher.Track(k, refs)
}

// forget drops a deleted bundle's tracker, unless a new spec has come meanwhile.
func (a *Agent) forget(k key, t *tracker) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !t.changed.Load() {
		delete(a.bundles, k)
	}
}
