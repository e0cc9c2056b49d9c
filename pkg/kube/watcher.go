package kube

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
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
	tracked   map[Owner][]Ref
	selected  map[Owner][]Selection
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
	packer      packer
}

type watchedNamespace[Owner comparable] struct {
	objects    map[string]*trackedObject[Owner]
	selections map[string]*trackedSelection[Owner]
	index      selectionIndex[Owner]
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
		tracked:   map[Owner][]Ref{}, selected: map[Owner][]Selection{},
	}
}

// Track replaces the objects that an owner cares about. Nil forgets them.
func (w *Watcher[Owner]) Track(owner Owner, refs []Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	replace(w.tracked, owner, refs, w.track, w.untrack)
}

// Select replaces the selections that an owner cares about. Nil forgets them.
func (w *Watcher[Owner]) Select(owner Owner, selections []Selection) {
	w.mu.Lock()
	defer w.mu.Unlock()
	replace(w.selected, owner, selections, w.choose, w.unchoose)
}

func (w *Watcher[Owner]) track(owner Owner, ref Ref) {
	objects := w.enter(ref.GroupVersionResource, ref.Namespace).objects
	if objects[ref.Name] == nil {
		objects[ref.Name] = &trackedObject[Owner]{interest: w.newInterest(ref.GroupVersionResource)}
	}
	objects[ref.Name].owners = append(objects[ref.Name].owners, owner)
}

func (w *Watcher[Owner]) untrack(owner Owner, ref Ref) {
	if objects := w.namespace(ref.GroupVersionResource, ref.Namespace).objects; objects[ref.Name].release(owner) {
		delete(objects, ref.Name)
		w.leave(ref.GroupVersionResource, ref.Namespace)
	}
}

func (w *Watcher[Owner]) choose(owner Owner, s Selection) {
	namespace := w.enter(s.GroupVersionResource, s.Namespace)
	if namespace.selections[s.Labels] == nil {
		namespace.selections[s.Labels] = newSelection(s.Labels, w.newInterest(s.GroupVersionResource), namespace.index)
	}
	namespace.selections[s.Labels].owners = append(namespace.selections[s.Labels].owners, owner)
}

func (w *Watcher[Owner]) unchoose(owner Owner, s Selection) {
	if selections := w.namespace(s.GroupVersionResource, s.Namespace).selections; selections[s.Labels].release(owner) {
		selections[s.Labels].end()
		delete(selections, s.Labels)
		w.leave(s.GroupVersionResource, s.Namespace)
	}
}

// replace adds before it removes, so that a watch that both need goes on.
func replace[Owner, Item comparable](held map[Owner][]Item, owner Owner, items []Item, add, remove func(Owner, Item)) {
	if slices.Equal(held[owner], items) {
		return
	}
	had, has, kept := sets.New(held[owner]...), sets.New[Item](), make([]Item, 0, len(items))
	for _, item := range items {
		if has.Has(item) {
			continue
		}
		has.Insert(item)
		if kept = append(kept, item); !had.Has(item) {
			add(owner, item)
		}
	}
	for item := range had.Difference(has) {
		remove(owner, item)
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

func (w *Watcher[Owner]) newInterest(resource schema.GroupVersionResource) interest[Owner] {
	return interest[Owner]{packer: &w.resources[resource].packer, since: w.now()}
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
		namespaces[name] = &watchedNamespace[Owner]{map[string]*trackedObject[Owner]{}, map[string]*trackedSelection[Owner]{}, selectionIndex[Owner]{}}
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
	for _, owner := range i.owners {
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
