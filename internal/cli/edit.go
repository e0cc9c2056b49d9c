package cli

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/specdiff"
)

// maxWrites bounds the tries to store an edit of a bundle that keeps changing.
const maxWrites = 20

// editor makes one bundle's next version: from a file, or from an earlier version.
type editor interface {
	// write fails with a conflict unless the bundle is still as before, which has no name if it did not exist.
	write(ctx context.Context, before *workv1.ManifestWork, dryRun bool) (*outcome, error)
	// refusal words what the hub has against the edit.
	refusal(err error) error
}

// from ties a write to the version that it replaces. A resource version would also change with each status.
func from(request *rest.Request, before *workv1.ManifestWork) {
	request.Param("from", strconv.FormatInt(before.Generation, 10))
}

// edit is a change that the hub has checked and not stored.
type edit struct {
	editor
	cluster, name string
	before        *workv1.ManifestWork
	// planned is the outcome of the dry run, with what it prunes.
	planned *outcome
}

func (c *client) plan(ctx context.Context, by editor, cluster, name string) (*edit, error) {
	e := &edit{editor: by, cluster: cluster, name: name}
	var err error
	if e.before, err = c.currentBundle(ctx, cluster, name); err == nil {
		err = c.check(ctx, e)
	}
	if err != nil {
		return nil, by.refusal(err)
	}
	return e, nil
}

// currentBundle returns one without a name if there is none.
func (c *client) currentBundle(ctx context.Context, cluster, name string) (*workv1.ManifestWork, error) {
	work, err := call[workv1.ManifestWork](ctx, c.bundles(http.MethodGet, cluster).Name(name), nil)
	if apierrors.IsNotFound(err) {
		return &workv1.ManifestWork{}, nil
	}
	return work, err
}

func (c *client) check(ctx context.Context, e *edit) (err error) {
	if e.planned, err = e.write(ctx, e.before, true); err != nil || e.planned.Result == unchanged {
		return err
	}
	e.planned.Prunes, err = specdiff.Prunes(e.before, e.planned.work, c.versions(ctx, e.cluster, e.name))
	return err
}

func (c *client) versions(ctx context.Context, cluster, name string) specdiff.Versions {
	return func(version int32) (*workv1.ManifestWork, error) {
		return call[workv1.ManifestWork](ctx, c.bundles(http.MethodGet, cluster).Name(name).SubResource("version").Param("number", strconv.Itoa(int(version))), nil)
	}
}

// store writes over nothing but what was checked. If someone else has edited the bundle since, it checks and confirms again.
func (c *client) store(ctx context.Context, e *edit, confirm func(*edit) error) (*outcome, error) {
	if e.planned.Result == unchanged && e.planned.Version == e.before.Generation {
		e.planned.work = e.before // Only that has a resource version to wait from.
		return e.planned, nil
	}
	for range maxWrites {
		stored, refused := e.write(ctx, e.before, false)
		if refused == nil {
			stored.Prunes = e.planned.Prunes
			return stored, nil
		} else if !apierrors.IsConflict(refused) && !apierrors.IsAlreadyExists(refused) && !apierrors.IsNotFound(refused) {
			return nil, e.refusal(refused)
		}
		checked := e.before
		var err error
		switch e.before, err = c.currentBundle(ctx, e.cluster, e.name); {
		case err != nil:
			return nil, err
		case e.before.Generation == checked.Generation && e.before.UID == checked.UID:
			return nil, e.refusal(refused)
		}
		if err := c.check(ctx, e); err != nil {
			return nil, e.refusal(err)
		}
		if err := confirm(e); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%s changed during each of %d tries to store it; try again when it has settled", title(e.planned.work), maxWrites)
}

// resultOf compares a bundle with what a write made of it.
func resultOf(before, after *workv1.ManifestWork) result {
	switch {
	case before.Name == "":
		return created
	case after.Generation == before.Generation && maps.Equal(after.Labels, before.Labels) && maps.Equal(after.Annotations, before.Annotations):
		return unchanged
	}
	return updated
}
