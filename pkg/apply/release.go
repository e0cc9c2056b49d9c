package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"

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
func planRelease(owner metav1.OwnerReference, object recorded, live *unstructured.Unstructured, protected bool) releaseStep {
	switch {
	case live == nil || !isOwnedBy(live, owner):
		return forget
	case protected, len(otherRecords(live, owner)) > 0:
		return disown
	case object.UID != "" && object.UID != string(live.GetUID()):
		return disown // Someone's copy of our object, which the garbage collector must not take either.
	case live.GetDeletionTimestamp() != nil:
		return awaitRemoval
	}
	return destroy
}

// disownPatch also ends the bundle's field manager if only others stay, since it would stand in their way.
func disownPatch(owner metav1.OwnerReference, live *unstructured.Unstructured, leaving strategy, peers []claim) map[string]any {
	patch := metadataPatch(live, "ownerReferences", otherOwners(live, owner))
	staying := slices.DeleteFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return e.Operation == metav1.ManagedFieldsOperationApply && leaving.appliesAs(e.Manager)
	})
	if len(peers) > 0 && len(staying) > 0 && len(otherRecords(live, owner)) <= len(peers) &&
		!slices.ContainsFunc(peers, func(peer claim) bool { return peer.Strategy.appliesAs(leaving.manager) }) {
		mapAt(patch, "metadata")["managedFields"] = staying
	}
	return patch
}

// releaseRecord releases every object, and removes the record if they are all gone.
func (p *pass) releaseRecord(ctx context.Context) error {
	remaining, err := p.releaseAll(ctx, p.record.objects(), nil)
	if p.retain(remaining); len(remaining) > 0 {
		return err
	}
	return p.record.remove(ctx)
}

// releaseAll works in reverse apply order, and returns the objects that must stay listed.
// It deletes nothing that would take a kept object with it.
func (p *pass) releaseAll(ctx context.Context, objects, kept []recorded) (remaining []recorded, _ error) {
	crds := slices.DeleteFunc(slices.Clone(objects), func(object recorded) bool { return object.Group != crdKind.Group })
	var custom, known []recorded
	for _, object := range objects {
		if slices.ContainsFunc(crds, func(crd recorded) bool { return bundle.Contains(crd.ResourceIdentifier, object.ResourceIdentifier) }) {
			custom = append(custom, object)
		} else {
			known = append(known, object)
		}
	}
	slices.SortStableFunc(known, func(a, b recorded) int { return cmp.Compare(rank(b.Resource), rank(a.Resource)) })

	// A custom object's finalizer may need what came with its CRD, such as an operator.
	remaining, err := p.releaseEach(ctx, custom, kept)
	if len(remaining) > 0 {
		return slices.Concat(remaining, known), err
	}
	return p.releaseEach(ctx, known, kept)
}

func (p *pass) releaseEach(ctx context.Context, objects, kept []recorded) (remaining []recorded, _ error) {
	var errs []error
	for _, object := range objects {
		ref := kube.Ref{Namespace: object.Namespace, Name: object.Name}
		ref.Group, ref.Version, ref.Resource = object.Group, object.Version, object.Resource
		protected := bundle.Protects(p.spec.Work, object.ResourceIdentifier) || slices.Contains(p.record.Finalizers, metav1.FinalizerOrphanDependents) ||
			slices.ContainsFunc(kept, func(inner recorded) bool { return bundle.Contains(object.ResourceIdentifier, inner.ResourceIdentifier) })
		var gone bool
		err := retry.OnError(raceBackoff, isRace, func() (err error) {
			gone, err = p.release(ctx, object, &ref, protected)
			return err
		})
		switch {
		case err != nil:
			errs = append(errs, fmt.Errorf("remove %s: %w", ref, err))
		case gone:
			continue
		default:
			p.result.Terminating = append(p.result.Terminating, ref)
		}
		remaining = append(remaining, object)
	}
	return remaining, errors.Join(errs...)
}

// release reports whether the bundle is rid of the object. It corrects ref if its version is no longer served.
func (p *pass) release(ctx context.Context, object recorded, ref *kube.Ref, protected bool) (gone bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	id, owner := idOf(object.ResourceIdentifier), p.record.reference()
	peers, unlock, err := p.claims.lock(ctx, p.claimant(), id)
	if err != nil {
		return false, err
	}
	defer unlock()
	defer func() {
		if err == nil && !p.keepsClaims {
			p.remember(id, nil)
		}
	}()

	live, err := p.getAtServedVersion(ctx, ref)
	if object.UID == "" && (apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)) {
		return true, nil // What was never seen and cannot be read was never written either.
	} else if err != nil {
		return false, err
	}
	// A bundle that orphans an object is no owner of it, and still wants it.
	switch planRelease(owner, object, live, protected || len(peers) > 0) {
	case forget:
		return true, nil
	case disown:
		patch := disownPatch(owner, live, p.claims.get(p.claimant(), id).Strategy, peers)
		_, err = send(ctx, p.client, *ref, step{verb: mergePatch, body: patch}, strategy{}, nil)
		return err == nil, err
	case destroy:
		live, err = p.destroy(ctx, *ref, live)
	case awaitRemoval:
	}
	return err == nil && live == nil, err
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
