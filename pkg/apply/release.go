package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
)

type releaseStep int

const (
	forget releaseStep = iota
	disown
	destroy
	awaitRemoval
)

// planRelease decides how a bundle lets go of an object. Live is nil if it is gone.
func planRelease(r *record, object recorded, live *unstructured.Unstructured, protected bool) releaseStep {
	switch {
	case live == nil || !r.owns(live):
		return forget
	case protected, slices.ContainsFunc(r.otherOwners(live), isRecordReference):
		return disown
	case object.UID != "" && object.UID != string(live.GetUID()):
		return disown // Someone's copy of our object, which the garbage collector must not take either.
	case live.GetDeletionTimestamp() != nil:
		return awaitRemoval
	}
	return destroy
}

// releaseAll returns the objects that must stay listed, and those among them that are terminating.
// It deletes nothing that would take a kept object with it.
func (e *Engine) releaseAll(ctx context.Context, r *record, objects, kept []recorded, work workv1.ManifestWorkSpec) (remaining []recorded, terminating []kube.Ref, _ error) {
	var errs []error
	for _, object := range objects {
		ref := kube.Ref{Namespace: object.Namespace, Name: object.Name}
		ref.Group, ref.Version, ref.Resource = object.Group, object.Version, object.Resource
		protected := bundle.Protects(work, object.ResourceIdentifier) || slices.ContainsFunc(kept, func(inner recorded) bool {
			return bundle.Contains(object.ResourceIdentifier, inner.ResourceIdentifier)
		})
		var gone bool
		err := retry.OnError(retry.DefaultRetry, isRace, func() (err error) {
			gone, err = e.release(ctx, r, object, &ref, protected)
			return err
		})
		switch {
		case err != nil:
			errs = append(errs, fmt.Errorf("remove %s: %w", ref, err))
		case gone:
			continue
		default:
			terminating = append(terminating, ref)
		}
		remaining = append(remaining, object)
	}
	return remaining, terminating, errors.Join(errs...)
}

// release reports whether the bundle is rid of the object. It corrects ref if its version is no longer served.
func (e *Engine) release(ctx context.Context, r *record, object recorded, ref *kube.Ref, protected bool) (gone bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	live, err := e.getAtServedVersion(ctx, ref)
	if object.UID == "" && (apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)) {
		return true, nil // What was never seen and cannot be read was never written either.
	} else if err != nil {
		return false, err
	}

	switch planRelease(r, object, live, protected) {
	case forget:
		return true, nil
	case disown:
		_, err := e.setOwners(ctx, *ref, live, r.otherOwners(live))
		return err == nil, err
	case awaitRemoval:
		return false, nil
	case destroy:
	}
	// The resource version guards against another bundle becoming an owner meanwhile.
	err = e.client.For(*ref).Delete(ctx, ref.Name, metav1.DeleteOptions{
		PropagationPolicy: new(metav1.DeletePropagationBackground),
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, err
	}
	after, err := e.get(ctx, *ref)
	return err == nil && (after == nil || after.GetUID() != live.GetUID()), err
}

// getAtServedVersion does not take a 404 for an unknown path to mean that the object is gone.
func (e *Engine) getAtServedVersion(ctx context.Context, ref *kube.Ref) (*unstructured.Unstructured, error) {
	live, err := e.client.For(*ref).Get(ctx, ref.Name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return live, err
	}
	if namesObject(err, ref.Name) {
		return nil, nil
	}
	served, err := e.client.Relocate(ctx, *ref)
	if errors.Is(err, kube.ErrNotServed) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	*ref = served
	return e.get(ctx, served)
}

func namesObject(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name && !apierrors.IsUnexpectedServerError(err)
}
