package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Watcher keeps the newest state of the objects that its owners track. Objects of
// one resource in one namespace share a watch, which ends with the last of them.
// Nothing is kept of the other objects that a watch sees.
type Watcher[Owner comparable] struct {
	client   *Client
	onChange func(Owner)
	// reconsider has an item when a watch is to be started or stopped.
	reconsider chan struct{}

	mu      sync.Mutex
	watches map[Ref]*sharedWatch[Owner] // The key has no name.
	tracked map[Owner][]Ref
}

// NewWatcher returns a watcher that watches nothing until Run. It calls onChange,
// which must not block, for each owner of an object that changed.
func NewWatcher[Owner comparable](client *Client, onChange func(Owner)) *Watcher[Owner] {
	return &Watcher[Owner]{
		client: client, onChange: onChange, reconsider: make(chan struct{}, 1),
		watches: map[Ref]*sharedWatch[Owner]{}, tracked: map[Owner][]Ref{},
	}
}

func scopeOf(ref Ref) Ref { return Ref{ref.GroupVersionResource, ref.Namespace, ""} }

// Run keeps the watches up until ctx ends.
func (w *Watcher[Owner]) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-w.reconsider:
		}
		w.mu.Lock()
		for scope, shared := range w.watches {
			if shared.stop == nil {
				var watchCtx context.Context
				watchCtx, shared.stop = context.WithCancel(ctx)
				running.Go(func() { shared.run(watchCtx, scope) })
			}
			if len(shared.objects) == 0 {
				shared.stop()
				delete(w.watches, scope)
			}
		}
		w.mu.Unlock()
	}
}

// Track replaces the objects that an owner cares about. Nil forgets the owner.
func (w *Watcher[Owner]) Track(owner Owner, refs []Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	kept := make(map[Ref]bool, len(refs))
	for _, ref := range refs {
		kept[ref] = true
		shared := w.watches[scopeOf(ref)]
		if shared == nil {
			shared = &sharedWatch[Owner]{watcher: w, objects: map[string]*trackedObject[Owner]{}}
			w.watches[scopeOf(ref)] = shared
			w.signal()
		}
		if shared.objects[ref.Name] == nil {
			shared.objects[ref.Name] = &trackedObject[Owner]{owners: map[Owner]bool{}}
		}
		shared.objects[ref.Name].owners[owner] = true
	}

	for _, ref := range w.tracked[owner] {
		if kept[ref] {
			continue
		}
		objects := w.watches[scopeOf(ref)].objects
		if delete(objects[ref.Name].owners, owner); len(objects[ref.Name].owners) == 0 {
			delete(objects, ref.Name)
		}
		if len(objects) == 0 {
			w.signal()
		}
	}
	if w.tracked[owner] = slices.Collect(maps.Keys(kept)); len(kept) == 0 {
		delete(w.tracked, owner)
	}
}

func (w *Watcher[Owner]) signal() {
	select {
	case w.reconsider <- struct{}{}:
	default:
	}
}

// Get returns a tracked object, or nil if it does not exist. The caller must not
// change it. Only the first call makes a request: a watch that was already
// running has nothing to say about an object until it changes.
func (w *Watcher[Owner]) Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	w.mu.Lock()
	object := w.find(ref)
	read := object != nil && object.read
	w.mu.Unlock()
	if object == nil {
		return nil, fmt.Errorf("%s is not tracked", ref)
	}

	var live *unstructured.Unstructured
	if !read {
		var err error
		if live, err = w.client.For(ref).Get(ctx, ref.Name, metav1.GetOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if live != nil {
		object.see(live, live.GetResourceVersion())
	}
	object.read = true
	return object.live, nil
}

// Observe tells the watcher of a state that the caller has just written or read, so
// that Get does not lag behind it. The caller must not change the object afterwards.
func (w *Watcher[Owner]) Observe(ref Ref, live *unstructured.Unstructured) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if object := w.find(ref); object != nil && object.read && object.see(live, live.GetResourceVersion()) {
		w.notify(object)
	}
}

func (w *Watcher[Owner]) find(ref Ref) *trackedObject[Owner] {
	if shared := w.watches[scopeOf(ref)]; shared != nil {
		return shared.objects[ref.Name]
	}
	return nil
}

func (w *Watcher[Owner]) notify(object *trackedObject[Owner]) {
	for owner := range object.owners {
		w.onChange(owner)
	}
}
