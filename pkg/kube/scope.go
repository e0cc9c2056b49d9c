package kube

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// wantedFeeds returns the namespaces that need a feed of their own.
func (r *watchedResource[Owner]) wantedFeeds(scope Scope) map[string]bool {
	wanted := map[string]bool{}
	root := r.feeds[metav1.NamespaceAll]
	widens := scope != ScopeNamespace && !r.rootRefused && (root != nil || len(r.namespaces) > manyNamespaces)
	if len(r.namespaces) > 0 && (scope == ScopeRoot || widens) {
		wanted[metav1.NamespaceAll] = true
		if scope == ScopeRoot || (root != nil && root.synced) { // Until then the narrow ones leave no gap.
			return wanted
		}
	}
	for name := range r.namespaces {
		wanted[name] = true
	}
	return wanted
}

func (w *Watcher[Owner]) arrangeFeeds(ctx context.Context, running *sync.WaitGroup) {
	for resource, r := range w.resources {
		wanted := r.wantedFeeds(w.options.Scope)
		for name, f := range r.feeds {
			if !wanted[name] {
				f.stop()
				delete(r.feeds, name)
			}
		}
		for name := range wanted {
			if r.feeds[name] != nil {
				continue
			}
			f := &feed[Owner]{watcher: w, resource: r, scope: Ref{resource, name, ""}, served: make(chan struct{}, 1)}
			f.optional = r.namespaces[name] == nil && w.options.Scope != ScopeRoot
			var feedCtx context.Context
			feedCtx, f.stop = context.WithCancel(ctx)
			r.feeds[name] = f
			running.Go(func() { f.run(feedCtx) })
		}
		if len(wanted) == 0 {
			delete(w.resources, resource)
		}
	}
	close(w.progress)
	w.progress = make(chan struct{})
}

// Synced waits until everything that is tracked or selected has a watch that has caught
// up, or has been polled. It fails only if ctx ends.
func (w *Watcher[Owner]) Synced(ctx context.Context) error {
	for {
		w.mu.Lock()
		synced, progress := w.isSynced(), w.progress
		w.mu.Unlock()
		if synced {
			return nil
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *Watcher[Owner]) isSynced() bool {
	for _, r := range w.resources {
		for name := range r.namespaces {
			if own, root := r.feeds[name], r.feeds[metav1.NamespaceAll]; (own == nil || !own.synced) && (root == nil || !root.synced) {
				return false
			}
		}
	}
	return true
}
