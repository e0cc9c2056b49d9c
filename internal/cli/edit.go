package cli

import (
	"context"
	"fmt"
	"maps"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/specdiff"
)

// maxWrites bounds the tries to store an edit of an object that keeps changing.
const maxWrites = 20

// editor makes the next state of a bundle, a set or a cluster: from a file, or from an earlier version.
type editor interface {
	// read returns what the edit replaces, which has no name if it does not exist.
	read(ctx context.Context) (metav1.Object, error)
	// write fails with a conflict unless the object is still as it was last read.
	write(ctx context.Context, how writeOptions) (*outcome, error)
	// refusal words what the hub has against the edit.
	refusal(err error) error
}

type writeOptions struct{ dryRun, confirmRemoval bool }

// on ties a write to the generation that it replaces, unless that is nil. A resource version would also change with each status.
func (o writeOptions) on(request *rest.Request, before metav1.Object) *rest.Request {
	if o.dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	} else if before != nil {
		request.Param("from", strconv.FormatInt(before.GetGeneration(), 10))
	}
	if o.confirmRemoval {
		request.Param(v1alpha1.ConfirmRemovalParameter, "true")
	}
	return request
}

// edit is a change that the hub has checked and not stored.
type edit struct {
	editor
	before metav1.Object
	// planned is the outcome of the dry run, with what it prunes.
	planned *outcome
}

func (c *client) plan(ctx context.Context, by editor) (*edit, error) {
	e := &edit{editor: by}
	var err error
	if e.before, err = by.read(ctx); err == nil {
		err = c.check(ctx, e)
	}
	if err != nil {
		return nil, by.refusal(err)
	}
	return e, nil
}

func (c *client) check(ctx context.Context, e *edit) (err error) {
	e.planned, err = e.write(ctx, writeOptions{dryRun: true})
	if guard, guarded := apierrors.StatusCause(err, v1alpha1.CauseRemoval); guarded {
		if e.planned, err = e.write(ctx, writeOptions{dryRun: true, confirmRemoval: true}); err == nil {
			e.planned.Removals = []string{title(e.before) + ": " + guard.Message}
		}
	}
	if err != nil || e.planned.Result == unchanged {
		return err
	}
	before := workOf(e.before)
	e.planned.Prunes, err = specdiff.Prunes(before, workOf(e.planned.object), func(version int32) (*workv1.ManifestWork, error) {
		return c.version(ctx, before.Namespace, before.Name, version, false)
	})
	return err
}

// store writes over nothing but what was checked. If someone else has edited the object since, it checks and confirms again.
func (c *client) store(ctx context.Context, e *edit, confirm func(*edit) error) (*outcome, error) {
	if e.planned.Result == unchanged && e.planned.object.GetGeneration() == e.before.GetGeneration() {
		e.planned.object = e.before // Only that has a resource version to wait from.
		return e.planned, nil
	}
	for range maxWrites {
		stored, refused := e.write(ctx, writeOptions{confirmRemoval: len(e.planned.Removals) > 0})
		if refused == nil {
			stored.effects = e.planned.effects
			return stored, nil
		} else if !apierrors.IsConflict(refused) && !apierrors.IsAlreadyExists(refused) && !apierrors.IsNotFound(refused) {
			return nil, e.refusal(refused)
		}
		checked := e.before
		var err error
		switch e.before, err = e.read(ctx); {
		case err != nil:
			return nil, err
		case apierrors.HasStatusCause(refused, v1alpha1.CauseRemoval): // Its clusters have changed.
		case basisOf(e.before) == basisOf(checked):
			return nil, e.refusal(refused)
		}
		if err := c.check(ctx, e); err != nil {
			return nil, e.refusal(err)
		}
		if err := confirm(e); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%s changed during each of %d tries to store it; try again when it has settled", title(e.planned.object), maxWrites)
}

// basisOf returns what a write of an object is tied to.
func basisOf(o metav1.Object) string {
	if _, isCluster := o.(*v1alpha1.Cluster); isCluster {
		return o.GetResourceVersion()
	}
	return fmt.Sprint(o.GetUID(), "/", o.GetGeneration())
}

// resultOf compares an object with what a write made of it.
func resultOf(before, after metav1.Object) result {
	switch {
	case before.GetName() == "":
		return created
	case after.GetGeneration() == before.GetGeneration() && sameValues(valuesOf(before), valuesOf(after)) &&
		maps.Equal(after.GetLabels(), before.GetLabels()) && maps.Equal(after.GetAnnotations(), before.GetAnnotations()):
		return unchanged
	}
	return updated
}
