package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/kube"
)

const (
	// objectTimeout bounds the requests for one object, a webhook's time included.
	objectTimeout = time.Minute
	// finishGrace lets a pass that is cancelled give the object that it has just written its owner.
	finishGrace = 2 * time.Second
)

var errTerminating = errors.New("it is being deleted, and will be created again when it is gone")

// isRace reports whether someone else wrote between our read and our write. A conflict
// between field managers has the same code, but no retry cures it.
func isRace(err error) bool {
	return apierrors.IsAlreadyExists(err) || (apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict))
}

func (e *Engine) applyTarget(ctx context.Context, t *target, r *record, memory Memory) {
	if ctx.Err() != nil {
		t.fail(ctx.Err())
		return
	}
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), objectTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(finishGrace, cancel) })()

	t.Action = Unchanged
	desired, err := desiredState(t.manifest)
	if err == nil {
		err = retry.OnError(retry.DefaultRetry, isRace, func() error { return e.converge(finishing, t, desired, r, memory) })
	}
	if t.Live != nil && t.Live.GetDeletionTimestamp() != nil && t.strategy.Type != workv1.UpdateStrategyTypeReadOnly {
		err = cmp.Or(err, errTerminating)
	}
	if err != nil {
		t.fail(hideSecretData(err, desired, t.Live))
	}
}

func (e *Engine) converge(ctx context.Context, t *target, desired *unstructured.Unstructured, r *record, memory Memory) (err error) {
	if t.Live, err = e.get(ctx, t.ref); err != nil {
		return err
	}
	// Letting go comes first, so that it holds even if the write fails.
	if t.Live != nil && !t.owned {
		if err := e.own(ctx, t, r); err != nil {
			return err
		}
	}

	key := memoryKey(identify(t.ref))
	s, err := plan(t.strategy, desired, t.Live, memory.applied[key])
	if err != nil {
		return err
	}
	if s.verb == create && t.owned {
		s.object.SetOwnerReferences([]metav1.OwnerReference{r.reference()})
	}
	if s.verb != leave {
		written, err := e.write(ctx, t.ref, s)
		if err != nil {
			return err
		}
		t.wrote(written)
	}
	if t.Live == nil {
		return nil
	}
	if s.applied.Manifest != nil {
		s.applied.UID, s.applied.Result = string(t.Live.GetUID()), fingerprint(t.Live, s.content)
		memory.applied[key] = s.applied
	}
	return e.own(ctx, t, r)
}

func (t *target) wrote(written *unstructured.Unstructured) {
	if t.Live == nil {
		t.Action = Created
	} else if t.Action == Unchanged && written.GetResourceVersion() != t.Live.GetResourceVersion() {
		t.Action = Updated
	}
	t.Live = written
}

// get returns nil if the object does not exist.
func (e *Engine) get(ctx context.Context, ref kube.Ref) (*unstructured.Unstructured, error) {
	live, err := e.client.For(ref).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// write validates fields strictly, as kubectl does: a misspelt one is an error.
func (e *Engine) write(ctx context.Context, ref kube.Ref, s step) (*unstructured.Unstructured, error) {
	client := e.client.For(ref)
	options := metav1.PatchOptions{FieldManager: s.manager, FieldValidation: metav1.FieldValidationStrict}
	switch s.verb {
	case create:
		return client.Create(ctx, s.object, metav1.CreateOptions{FieldManager: s.manager, FieldValidation: options.FieldValidation})
	case mergePatch:
		return client.Patch(ctx, ref.Name, types.MergePatchType, s.patch, options)
	default:
		body, err := s.object.MarshalJSON()
		if err != nil {
			return nil, err
		}
		options.Force = &s.force
		return client.Patch(ctx, ref.Name, types.ApplyPatchType, body, options)
	}
}

// own adds or removes the record's owner reference, whichever the target needs. It is not
// part of a server-side apply, where bundles that share a manager would erase each other's.
func (e *Engine) own(ctx context.Context, t *target, r *record) error {
	if r.owns(t.Live) == t.owned {
		return nil
	}
	owners := r.otherOwners(t.Live)
	if t.owned {
		owners = append(owners, r.reference())
	}
	written, err := e.setOwners(ctx, t.ref, t.Live, owners)
	if err == nil {
		t.wrote(written)
	}
	return err
}

// setOwners fails with a conflict if the object is no longer as it was read.
func (e *Engine) setOwners(ctx context.Context, ref kube.Ref, live *unstructured.Unstructured, owners []metav1.OwnerReference) (*unstructured.Unstructured, error) {
	var patch struct {
		Metadata struct {
			UID             types.UID               `json:"uid"`
			ResourceVersion string                  `json:"resourceVersion"`
			Owners          []metav1.OwnerReference `json:"ownerReferences"`
		} `json:"metadata"`
	}
	patch.Metadata.UID, patch.Metadata.ResourceVersion, patch.Metadata.Owners = live.GetUID(), live.GetResourceVersion(), owners
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return e.client.For(ref).Patch(ctx, ref.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: workv1.DefaultFieldManager})
}
