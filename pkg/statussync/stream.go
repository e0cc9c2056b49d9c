package statussync

import (
	"context"
	"iter"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/workqueue"

	"github.com/spokewire/spokewire/pkg/kube"
)

// EventType says what an Event is about.
type EventType string

// The types of event.
const (
	// Synced is the first event, and is about no object. The watches have caught up.
	Synced EventType = "Synced"
	// Changed means that the object has a new state, even if its health reads the same.
	Changed EventType = "Changed"
	// TreeChanged means that the object is as it was, and something that it generates is not.
	TreeChanged EventType = "TreeChanged"
)

// Event is news of a watched object. Generated objects have no events of their own.
type Event struct {
	Type EventType
	Ref  kube.Ref
	Health
}

// Watch follows some objects until ctx ends or the loop over it does. After the sync marker
// it reports those that exist, and then each change. Changes to an object that come faster
// than the loop takes them make one event.
func Watch(ctx context.Context, client *kube.Client, refs []kube.Ref, options kube.WatchOptions) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		changed := workqueue.NewTyped[kube.Ref]()
		context.AfterFunc(ctx, changed.ShutDown)

		w := NewWatcher(client, options, changed.Add)
		for _, ref := range refs {
			w.Track(ref, []kube.Ref{ref})
			changed.Add(ref)
		}
		running.Go(func() { _ = w.Run(ctx) }) // It has no error to return.
		if w.Synced(ctx) != nil || !yield(Event{Type: Synced}) {
			return
		}

		reported := map[kube.Ref]Health{}
		for ref, stopped := changed.Get(); !stopped; ref, stopped = changed.Get() {
			now := w.Read(ctx, ref, []kube.Ref{ref})[0].Health
			changed.Done(ref)
			before, known := reported[ref]
			if reported[ref] = now; !known {
				before = healthOf(nil)
			}
			event := Event{Changed, ref, now}
			if now.sameObject(before) {
				event.Type = TreeChanged
			}
			if ctx.Err() != nil || (!now.sameTree(before) && !yield(event)) {
				return
			}
		}
	}
}

func (h Health) sameObject(other Health) bool {
	return h.Status == other.Status && versionOf(h.Object) == versionOf(other.Object)
}

func (h Health) sameTree(other Health) bool {
	return h.sameObject(other) && (h.GeneratedErr == nil) == (other.GeneratedErr == nil) && slices.EqualFunc(h.Generated, other.Generated, Health.sameTree)
}

func versionOf(object *unstructured.Unstructured) string {
	if object == nil {
		return ""
	}
	return object.GetResourceVersion()
}
