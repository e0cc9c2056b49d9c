package kube

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Expectation lets a watcher and an owner that makes requests of its own spare each other reads. Nil spares none.
type Expectation struct {
	unseen   map[Ref]bool
	answered func(Ref, *unstructured.Unstructured)
}

// Unseen reports whether a running watch had never seen the object. It may have been created since.
func (e *Expectation) Unseen(ref Ref) bool { return e != nil && e.unseen[ref] }

// Answered takes the answer to a request that began after [Watcher.Expect], in place of
// [Watcher.Get]'s first. It tells only the object's other owners. Do not change the object afterwards.
func (e *Expectation) Answered(ref Ref, live *unstructured.Unstructured) {
	if e != nil {
		e.answered(ref, live)
	}
}

// Expect adds to what an owner tracks and selects, before it reads or writes those objects itself.
// A selection of which a running watch has never seen a member starts out empty, without a list.
func (w *Watcher[Owner]) Expect(owner Owner, refs []Ref, selections []Selection) *Expectation {
	w.mu.Lock()
	defer w.mu.Unlock()
	replace(w.tracked, owner, slices.Concat(w.tracked[owner], refs), w.track, w.untrack)
	replace(w.selected, owner, slices.Concat(w.selected[owner], selections), w.choose, w.unchoose)
	for _, s := range selections {
		selection := w.namespace(s.GroupVersionResource, s.Namespace).selections[s.Labels]
		if w.sighted(s.GroupVersionResource, s.Namespace).lacks(s.Namespace, requiredLabels(selection.selector)...) {
			selection.read = true
		}
	}
	e := &Expectation{unseen: make(map[Ref]bool, len(refs))}
	for _, ref := range refs {
		object := w.namespace(ref.GroupVersionResource, ref.Namespace).objects[ref.Name]
		e.unseen[ref] = object.live == nil && w.sighted(ref.GroupVersionResource, ref.Namespace).lacks(ref.Namespace, nameClue(ref.Name))
	}
	began := w.now()
	e.answered = func(ref Ref, live *unstructured.Unstructured) { w.takeAnswer(owner, ref, live, began) }
	return e
}

// sighted goes by the wide feed if there is one, since the narrow one may then end before it has caught up.
func (w *Watcher[Owner]) sighted(resource schema.GroupVersionResource, namespace string) sightings {
	feeds := w.resources[resource].feeds
	if f := cmp.Or(feeds[metav1.NamespaceAll], feeds[namespace]); f != nil && f.watching {
		return f.sighted
	}
	return nil
}

func (w *Watcher[Owner]) takeAnswer(from Owner, ref Ref, live *unstructured.Unstructured, began moment) {
	w.mu.Lock()
	defer w.mu.Unlock()
	object := w.namespace(ref.GroupVersionResource, ref.Namespace).objects[ref.Name]
	if object == nil || !w.takeRead(ref, object, live, began) {
		return
	}
	for _, owner := range object.owners {
		if owner != from {
			w.onChange(owner)
		}
	}
}
