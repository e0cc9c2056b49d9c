package apply

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
)

// This file keeps a record's list of objects ahead of the writes to them, so that wherever
// a pass is cut short, each object that has the record for its owner can be found and deleted.

// recorded is an object in a record. With no UID, it stands for whichever object has that name.
type recorded = workv1.AppliedManifestResourceMeta

// intentAnnotation stands in for the list while that is empty, and goes with the next version. The server drops the
// status of what it creates, so to list the first objects there would take another write.
const (
	intentAnnotation = "spokewire.io/first-objects"
	maxIntentBytes   = 32 << 10
)

func (r *record) objects() []recorded {
	objects := slices.Clone(r.Status.AppliedResources)
	if len(objects) == 0 {
		_ = json.Unmarshal([]byte(r.Annotations[intentAnnotation]), &objects) // If it is spoilt, the garbage collector still finds them.
	}
	return objects
}

func (r *record) intendAtCreation(targets []*target) {
	if objects := r.with(targets); len(objects) > 0 {
		// The record may go as an apply, whose YAML takes no control characters.
		if text := encode(objects); len(text) <= maxIntentBytes && !bytes.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) }) {
			r.Annotations[intentAnnotation] = string(text)
		}
	}
}

// intend lists the targets that may be written and are not listed yet.
func (r *record) intend(ctx context.Context, targets []*target) error {
	if objects := r.with(targets); len(objects) > len(r.objects()) || r.Status.EvictionStartTime != nil {
		return r.list(ctx, objects)
	}
	return nil
}

func (r *record) with(targets []*target) []recorded {
	objects := r.objects()
	listed := idsOf(objects)
	for _, t := range targets {
		if t.Action != Failed && !t.strategy.isReadOnly() && !listed[t.id()] {
			objects = append(objects, recorded{ResourceIdentifier: identify(t.ref), Version: t.ref.Version})
		}
	}
	return objects
}

// mind comes before a write, and unpins an object that is not the one that is listed.
func (r *record) mind(ctx context.Context, t *target) error {
	id := identify(t.ref)
	if !t.owned || !slices.ContainsFunc(r.Status.AppliedResources, func(object recorded) bool {
		return object.ResourceIdentifier == id && object.UID != "" && (t.Live == nil || object.UID != string(t.Live.GetUID()))
	}) {
		return nil
	}
	return r.unpin(ctx, t)
}

// unpin clears the UID of an object that is about to get a new one. Objects tend to go
// together, as with their Namespace, so it clears those of its resource and namespace at once.
func (r *record) unpin(ctx context.Context, t *target) error {
	objects := r.objects()
	for i, object := range objects {
		if object.Group == t.ref.Group && object.Resource == t.ref.Resource && object.Namespace == t.ref.Namespace && object.UID != "" {
			objects[i].UID = ""
			if object.Name != t.ref.Name {
				r.unpinned[idOf(object.ResourceIdentifier)] = object.UID
			}
		}
	}
	return r.list(ctx, objects)
}

// updated returns the listed objects as the pass has found them, and the other ones that it found.
func (r *record) updated(targets []*target) []recorded {
	found := map[objectID]recorded{}
	for _, t := range targets {
		if t.Live != nil && t.resolved() {
			found[t.id()] = recorded{ResourceIdentifier: identify(t.ref), Version: t.ref.Version, UID: string(t.Live.GetUID())}
		} else if t.resolved() && t.Action == Failed {
			delete(r.unpinned, t.id()) // Its write may have got through.
		}
	}
	objects := slices.DeleteFunc(r.objects(), func(object recorded) bool { return found[idOf(object.ResourceIdentifier)].Name != "" })
	for i, object := range objects {
		objects[i].UID = cmp.Or(object.UID, r.unpinned[idOf(object.ResourceIdentifier)])
	}
	for _, object := range found {
		objects = append(objects, object)
	}
	return objects
}

// list makes these the record's objects. It writes only if that changes something.
func (r *record) list(ctx context.Context, objects []recorded) error {
	slices.SortFunc(objects, func(a, b recorded) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Resource, b.Resource),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	if _, intends := r.Annotations[intentAnnotation]; intends && len(objects) == 0 { // Or it would count again.
		delete(r.Annotations, intentAnnotation)
		if err := r.update(ctx); err != nil {
			return err
		}
	}
	before := r.Status
	if slices.Equal(objects, before.AppliedResources) && before.EvictionStartTime == nil {
		return nil
	}
	r.Status = workv1.AppliedManifestWorkStatus{AppliedResources: objects}
	err := r.send(ctx, "update", func(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return r.client.UpdateStatus(ctx, obj, metav1.UpdateOptions{FieldManager: workv1.DefaultFieldManager})
	})
	if err != nil {
		r.Status = before
	}
	return err
}
