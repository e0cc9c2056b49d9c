package kube

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Watcher keeps the newest state of the objects that its owners track or select. Those
// of one resource share a watch as far as the [Scope] reaches, which ends with the last
// of them. Nothing is kept of the other objects that a watch sees.
//
// A watch that expires or breaks starts again from a list. What cannot be watched, for
// lack of a right, because its API has no watch or during an outage, is polled.
type Watcher[Owner comparable] struct {
	client   *Client
	options  WatchOptions
	onChange func(Owner)
	// reconsider has an item when a feed is to be started or stopped.
	reconsider chan struct{}

	mu        sync.Mutex
	clock     moment
	stopped   bool
	resources map[schema.GroupVersionResource]*watchedResource[Owner]
	tracked   map[Owner]map[Ref]bool
	selected  map[Owner]map[Selection]bool
	// progress is closed, and replaced, when Synced may have become true.
	progress chan struct{}
}

// Selection is the objects of one resource in one namespace that match a label selector.
type Selection struct {
	schema.GroupVersionResource
	Namespace string
	// Labels is a selector as kubectl takes it.
	Labels string
}

type watchedResource[Owner comparable] struct {
	namespaces map[string]*watchedNamespace[Owner]
	// feeds are by namespace. The one under "" reaches the whole cluster.
	feeds       map[string]*feed[Owner]
	rootRefused bool
}

type watchedNamespace[Owner comparable] struct {
	objects    map[string]*trackedObject[Owner]
	selections map[string]*trackedSelection[Owner]
}

// NewWatcher returns a watcher that watches nothing until Run. It calls onChange,
// which must not block, for each owner of an object that changed.
func NewWatcher[Owner comparable](client *Client, onChange func(Owner)) *Watcher[Owner] {
	return NewWatcherWith(client, WatchOptions{}, onChange)
}

// NewWatcherWith is [NewWatcher] with options.
func NewWatcherWith[Owner comparable](client *Client, options WatchOptions, onChange func(Owner)) *Watcher[Owner] {
	options.PollEvery = cmp.Or(options.PollEvery, defaultPollEvery)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &Watcher[Owner]{
		client: client, options: options, onChange: onChange, reconsider: make(chan struct{}, 1), progress: make(chan struct{}),
		resources: map[schema.GroupVersionResource]*watchedResource[Owner]{},
		tracked:   map[Owner]map[Ref]bool{}, selected: map[Owner]map[Selection]bool{},
	}
}

// Track replaces the objects that an owner cares about. Nil forgets them.
func (w *Watcher[Owner]) Track(owner Owner, refs []Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	replace(w.tracked, owner, refs, func(ref Ref) {
		objects := w.enter(ref.GroupVersionResource, ref.Namespace).objects
		if objects[ref.Name] == nil {
			objects[ref.Name] = &trackedObject[Owner]{interest: w.newInterest()}
		}
		objects[ref.Name].owners[owner] = true
	}, func(ref Ref) {
		namespace := w.namespace(ref.GroupVersionResource, ref.Namespace)
		if delete(namespace.objects[ref.Name].owners, owner); len(namespace.objects[ref.Name].owners) == 0 {
			delete(namespace.objects, ref.Name)
			w.leave(ref.GroupVersionResource, ref.Namespace)
		}
	})
}

// Select replaces the selections that an owner cares about. Nil forgets them.
func (w *Watcher[Owner]) Select(owner Owner, selections []Selection) {
	w.mu.Lock()
	defer w.mu.Unlock()
	replace(w.selected, owner, selections, func(s Selection) {
		known := w.enter(s.GroupVersionResource, s.Namespace).selections
		if known[s.Labels] == nil {
			selector, err := labels.Parse(s.Labels)
			if err != nil {
				selector = labels.Nothing() // List returns the error.
			}
			known[s.Labels] = &trackedSelection[Owner]{interest: w.newInterest(), selector: selector, members: map[string]*unstructured.Unstructured{}}
		}
		known[s.Labels].owners[owner] = true
	}, func(s Selection) {
		namespace := w.namespace(s.GroupVersionResource, s.Namespace)
		if delete(namespace.selections[s.Labels].owners, owner); len(namespace.selections[s.Labels].owners) == 0 {
			delete(namespace.selections, s.Labels)
			w.leave(s.GroupVersionResource, s.Namespace)
		}
	})
}

// replace adds before it removes, so that a watch that both need goes on.
func replace[Owner, Item comparable](held map[Owner]map[Item]bool, owner Owner, items []Item, add, remove func(Item)) {
	kept := make(map[Item]bool, len(items))
	for _, item := range items {
		if kept[item] = true; !held[owner][item] {
			add(item)
		}
	}
	for item := range held[owner] {
		if !kept[item] {
			remove(item)
		}
	}
	if held[owner] = kept; len(kept) == 0 {
		delete(held, owner)
	}
}

func (w *Watcher[Owner]) now() moment {
	w.clock++
	return w.clock
}

func (w *Watcher[Owner]) begin() moment {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.now()
}

func (w *Watcher[Owner]) newInterest() interest[Owner] {
	return interest[Owner]{owners: map[Owner]bool{}, since: w.now()}
}

// namespace returns an empty one if nothing is tracked there.
func (w *Watcher[Owner]) namespace(resource schema.GroupVersionResource, name string) *watchedNamespace[Owner] {
	if r := w.resources[resource]; r != nil && r.namespaces[name] != nil {
		return r.namespaces[name]
	}
	return &watchedNamespace[Owner]{}
}

func (w *Watcher[Owner]) enter(resource schema.GroupVersionResource, name string) *watchedNamespace[Owner] {
	if w.resources[resource] == nil {
		w.resources[resource] = &watchedResource[Owner]{namespaces: map[string]*watchedNamespace[Owner]{}, feeds: map[string]*feed[Owner]{}}
	}
	namespaces := w.resources[resource].namespaces
	if namespaces[name] == nil {
		namespaces[name] = &watchedNamespace[Owner]{objects: map[string]*trackedObject[Owner]{}, selections: map[string]*trackedSelection[Owner]{}}
		signal(w.reconsider)
	}
	return namespaces[name]
}

func (w *Watcher[Owner]) leave(resource schema.GroupVersionResource, name string) {
	if namespace := w.namespace(resource, name); len(namespace.objects)+len(namespace.selections) == 0 {
		delete(w.resources[resource].namespaces, name)
		signal(w.reconsider)
	}
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (w *Watcher[Owner]) notify(i *interest[Owner]) {
	for owner := range i.owners {
		w.onChange(owner)
	}
}

// Run keeps the watches up until ctx ends.
func (w *Watcher[Owner]) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	for stopped := false; !stopped; {
		select {
		case <-ctx.Done():
			stopped = true
		case <-w.reconsider:
		}
		w.mu.Lock()
		if w.stopped = stopped; !stopped {
			w.arrangeFeeds(ctx, &running)
		}
		w.mu.Unlock()
	}
	return nil
}
