package statussync

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/spokewire/spokewire/pkg/kube"
)

// Watcher is a [kube.Watcher] that also follows the objects that the tracked ones
// generate, and tells an owner when any of them changes.
type Watcher[Owner comparable] struct {
	*kube.Watcher[Owner]
	onChange func(Owner)

	mu sync.Mutex
	// due has a timer for each owner of an object whose health will change with time alone.
	due map[Owner]*time.Timer
}

// NewWatcher returns a watcher that watches nothing until Run. OnChange must not block.
func NewWatcher[Owner comparable](client *kube.Client, options kube.WatchOptions, onChange func(Owner)) *Watcher[Owner] {
	return &Watcher[Owner]{Watcher: kube.NewWatcherWith(client, options, onChange), onChange: onChange, due: map[Owner]*time.Timer{}}
}

// Run keeps the watches up until ctx ends.
func (w *Watcher[Owner]) Run(ctx context.Context) error {
	err := w.Watcher.Run(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, timer := range w.due {
		timer.Stop()
	}
	return err
}

// Track replaces the objects that an owner cares about. Nil forgets the owner.
func (w *Watcher[Owner]) Track(owner Owner, refs []kube.Ref) {
	if w.Watcher.Track(owner, refs); len(refs) == 0 {
		w.Select(owner, nil)
		w.remind(owner, time.Time{})
	}
}

// ExpectManifests is [kube.Watcher.Expect] for objects, and for what their manifests say that they will generate. A manifest may be nil.
func (w *Watcher[Owner]) ExpectManifests(owner Owner, manifests map[kube.Ref]*unstructured.Unstructured) *kube.Expectation {
	var selections []kube.Selection
	for ref, manifest := range manifests {
		if manifest != nil {
			selections = append(selections, selectionsBelow(manifest, ref.Namespace)...)
		}
	}
	return w.Expect(owner, slices.Collect(maps.Keys(manifests)), selections)
}

// Reading is what the watches show of one object.
type Reading struct {
	Health
	// Err says why the Status is Unknown, if the object could not be read.
	Err error
	// Last is the final state of an object that has gone, if the watcher saw it.
	Last *unstructured.Unstructured
}

// Read returns the state of each of an owner's tracked objects, and from then on follows
// what these generate. What no watch has caught up with is first read from the cluster, so
// nothing is taken for missing that is only not known yet. Calls for one owner must not overlap.
func (w *Watcher[Owner]) Read(ctx context.Context, owner Owner, refs []kube.Ref) []Reading {
	readings := make([]Reading, len(refs))
	below := make([][]kube.Selection, len(refs))
	var selections []kube.Selection
	for i, ref := range refs {
		if readings[i].Object, readings[i].Err = w.Get(ctx, ref); readings[i].Object != nil {
			below[i] = selectionsBelow(readings[i].Object, ref.Namespace)
			selections = append(selections, below[i]...)
		} else if readings[i].Err == nil {
			readings[i].Last = w.Last(ref)
		}
	}
	w.Select(owner, selections)

	var due time.Time
	for i, r := range readings {
		if r.Err != nil {
			readings[i].Health = Health{Status: Unknown, Message: r.Err.Error()}
			continue
		}
		readings[i].Health = w.readTree(ctx, r.Object, below[i])
		due = earlier(due, readings[i].changesAt())
	}
	w.remind(owner, due)
	return readings
}

// selectionsBelow uses one selector for every level, since a ReplicaSet's only narrows its Deployment's.
func selectionsBelow(object *unstructured.Unstructured, namespace string) (selections []kube.Selection) {
	levels := levelsBelow[kindOf(object)]
	if len(levels) == 0 {
		return nil
	}
	if selector := selectorOf(object); selector != nil {
		text := selector.String()
		for _, resource := range levels {
			selections = append(selections, kube.Selection{GroupVersionResource: resource, Namespace: namespace, Labels: text})
		}
	}
	return selections
}

func (w *Watcher[Owner]) readTree(ctx context.Context, object *unstructured.Unstructured, below []kube.Selection) Health {
	var levels [][]*unstructured.Unstructured
	for _, selection := range below {
		level, err := w.List(ctx, selection)
		if err != nil {
			h := treeOf(object, levels)
			h.GeneratedErr = fmt.Errorf("cannot read its %s: %w", selection.Resource, err)
			return h
		}
		levels = append(levels, level)
	}
	return treeOf(object, levels)
}

// changesAt is when kstatus will give up on a Pod that no node takes, or zero.
func (h Health) changesAt() (at time.Time) {
	if h.Status == InProgress && h.blame == stuck && kindOf(h.Object) == podKind {
		if c := statusOf(h.Object).find("PodScheduled", "False"); c != nil && c.Reason == "Unschedulable" {
			at = h.Object.GetCreationTimestamp().Add(status.ScheduleWindow)
		}
	}
	for _, child := range h.Generated {
		at = earlier(at, child.changesAt())
	}
	return at
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// remind replaces an owner's timer. The zero time is none.
func (w *Watcher[Owner]) remind(owner Owner, at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if timer := w.due[owner]; timer != nil {
		timer.Stop()
		delete(w.due, owner)
	}
	if !at.IsZero() {
		w.due[owner] = time.AfterFunc(max(time.Until(at), time.Second), func() { w.onChange(owner) })
	}
}
