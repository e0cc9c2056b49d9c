package apply

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spokewire/spokewire/internal/quickjson"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
)

// Outdated reports whether an object, which is nil if it is gone, has changed since this
// outcome in a way that [Engine.Repair] should look at. A change of its status is none.
// It needs no Live, so a caller that keeps outcomes may drop that.
func (o Outcome) Outdated(live *unstructured.Unstructured) bool {
	return o.enforced && digestOf(live) != o.seen
}

func digestOf(live *unstructured.Unstructured) string {
	if live == nil {
		return ""
	}
	object, metadata := maps.Clone(live.Object), maps.Clone(mapAt(live.Object, "metadata"))
	delete(object, "status")
	delete(metadata, "resourceVersion")
	// Owners count, since a conflict may end with no change of value.
	metadata["managedFields"] = slices.DeleteFunc(mapsIn(metadata["managedFields"]), func(entry map[string]any) bool { return entry["subresource"] == "status" })
	object["metadata"] = metadata
	text, _ := quickjson.MarshalObject(object) // It has come as JSON.
	sum := sha256.Sum256(text)
	return string(sum[:])
}

// Repair brings some objects of a bundle back in line. The spec must be that of the last
// Apply, and changed has the objects as a watch shows them, nil for one that is gone. The
// result has outcomes for those alone. A change that is no drift costs no request, or one
// for a schema. If Repair returns an error, run Apply.
func (e *Engine) Repair(ctx context.Context, spec bundle.Spec, memory Memory, changed map[kube.Ref]*unstructured.Unstructured) (Result, error) {
	p := e.newPass(spec, memory)
	err := p.repair(ctx, changed)
	return p.result, err
}

func (p *pass) repair(ctx context.Context, changed map[kube.Ref]*unstructured.Unstructured) (err error) {
	p.resolve(ctx)
	targets := slices.DeleteFunc(slices.Clone(p.targets), func(t *target) bool {
		_, isChanged := changed[t.ref]
		return !isChanged || t.Action == Failed
	})
	if len(targets) != len(changed) {
		return errors.New("the bundle no longer resolves to the objects to repair")
	}
	drifted := slices.DeleteFunc(inApplyOrder(targets), func(t *target) bool { return p.isInLine(ctx, t, changed[t.ref]) })
	if len(drifted) == 0 {
		p.conclude(targets)
		return nil
	}

	if p.record, err = p.findRecord(ctx, p.spec.Header); err != nil {
		return err
	} else if p.record == nil || p.record.DeletionTimestamp != nil {
		return errors.New("someone has deleted the bundle's AppliedManifestWork")
	}
	if err := p.record.intend(ctx, drifted); err != nil {
		return err
	}
	for _, t := range drifted {
		if p.applyTarget(ctx, t); t.Drift == nil && t.Action != Unchanged && t.Action != Failed {
			t.Drift = &Drift{} // It had lost its owner, or was replaced.
		}
	}
	p.conclude(targets)
	return p.record.list(ctx, p.record.updated(drifted))
}

// isInLine plans on what the watch shows, and fills in the outcome if there is nothing to do.
func (p *pass) isInLine(ctx context.Context, t *target, live *unstructured.Unstructured) bool {
	s, err := p.situate(t)
	if err != nil || live == nil || live.GetDeletionTimestamp() != nil || s.last.Yields {
		return false
	}
	p.look(t, &s, live)
	// The record is not read for this: a reference with its name will do.
	s.owner = metav1.OwnerReference{Name: p.recordName(p.spec.Header)}
	for _, owner := range live.GetOwnerReferences() {
		if isRecordReference(owner) && owner.Name == s.owner.Name {
			s.owner = owner
		}
	}
	next, err := p.plan(ctx, &s)
	if err != nil || next.verb != leave || next.content != nil {
		return false
	}
	t.Action, t.Live, t.authorized = Unchanged, live, true // Or it would not have been outdated.
	return true
}
