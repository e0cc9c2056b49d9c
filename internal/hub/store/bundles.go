package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/pkg/bundle"
)

var (
	bundleResource = schema.GroupResource{Group: workv1.GroupName, Resource: "manifestworks"}

	errDeleting = errors.New("it is being deleted; wait until its cluster has confirmed that")
)

// GetBundle returns a bundle.
func (s *Store) GetBundle(ctx context.Context, cluster, name string) (*workv1.ManifestWork, error) {
	return read(ctx, s, func(v view) (*workv1.ManifestWork, error) {
		b, err := v.existingBundle(cluster, name, Preconditions{})
		if err != nil {
			return nil, err
		}
		return v.renderBundle(b)
	})
}

// CreateBundle stores a new bundle. If the name was used before, versions go on rising.
func (s *Store) CreateBundle(ctx context.Context, r Request, want *workv1.ManifestWork) (*workv1.ManifestWork, error) {
	d, err := s.newDraft(want)
	if err == nil { // Transactions take turns, so this is better done before. An update may not need it at all.
		d.blobs, err = s.sealEach(d.blobs)
	}
	if err != nil {
		return nil, err
	}
	return write(ctx, s, r, func(tx *Tx) (*workv1.ManifestWork, error) {
		c, err := tx.requireCluster(want.Namespace, want.Name)
		if err != nil {
			return nil, err
		}
		b, err := tx.bundle(want.Namespace, want.Name)
		switch {
		case err != nil:
			return nil, err
		case b.Exists && b.Current.Delete:
			exists := apierrors.NewAlreadyExists(bundleResource, want.Name)
			exists.ErrStatus.Message += ": " + errDeleting.Error()
			return nil, exists
		case b.Exists:
			return nil, apierrors.NewAlreadyExists(bundleResource, want.Name)
		}
		edit := bundleEdit{objectEdit: objectEdit{UID: uuid.NewUUID(), Metadata: d.metadata}, ID: bundle.ResourceID(s.source, b.Cluster, b.Name)}
		if err := tx.putBlobs(d.blobs); err != nil {
			return nil, err
		}
		if err := tx.revise(b, BundleCreated, edit, d.revision); err != nil {
			return nil, err
		}
		return tx.renderBundleIn(c, b, false)
	})
}

// UpdateBundle replaces a bundle's spec, labels and annotations. Only a new spec
// makes a new version, and no change makes no event.
func (s *Store) UpdateBundle(ctx context.Context, r Request, want *workv1.ManifestWork) (*workv1.ManifestWork, error) {
	d, err := s.newDraft(want)
	if err != nil {
		return nil, err
	}
	return write(ctx, s, r, func(tx *Tx) (*workv1.ManifestWork, error) {
		b, err := tx.bundleToUpdate(r, want)
		if err != nil {
			return nil, err
		}
		edit := bundleEdit{objectEdit: objectEdit{Metadata: d.metadata}, Revision: b.Current}
		sameSpec, err := tx.isShownAs(b, d.revision)
		if err == nil && (!sameSpec || !maps.Equal(d.metadata.Labels, b.Metadata.Labels)) {
			err = tx.checkFree(b)
		}
		switch {
		case err != nil:
			return nil, err
		case b.Current.Delete && b.Diverged != nil && (!r.Patch || !sameSpec): // The cluster is past that delete, and this is the way to keep the bundle.
			if _, err := tx.requireCluster(want.Namespace, want.Name); err != nil {
				return nil, err
			}
			sameSpec = false
		case sameSpec && d.metadata.equal(b.Metadata):
			return tx.renderBundle(b)
		case !sameSpec && b.Current.Delete:
			return nil, apierrors.NewConflict(bundleResource, b.Name, errDeleting)
		}
		if err := tx.putBlobs(d.blobs); err != nil {
			return nil, err
		}
		if sameSpec {
			edit.OwnersOnly = d.metadata.sameValues(b.Metadata)
			err = tx.changeBundle(b, BundleUpdated, edit)
		} else {
			err = tx.revise(b, BundleUpdated, edit, d.revision)
		}
		if err != nil {
			return nil, err
		}
		return tx.renderBundle(b)
	})
}

func (t *Tx) bundleToUpdate(r Request, want *workv1.ManifestWork) (*Bundle, error) {
	b, shown, err := t.shownBundle(want.Namespace, want.Name)
	if err != nil {
		return nil, err
	}
	return b, cmp.Or(t.checkBasis(shown, int64(b.Current.Version), r, want), shown.check(bundleResource, preconditionsOf(want.ObjectMeta)), b.checkFrom(r))
}

func (b *Bundle) checkFrom(r Request) error {
	var version int32
	if b.Exists {
		version = b.Current.Version
	}
	if r.From != nil && *r.From != version {
		return apierrors.NewConflict(bundleResource, b.Name, fmt.Errorf("it is at version %d, not %d", version, *r.From))
	}
	return nil
}

// DeleteBundle starts a delete. The bundle stays until its agent has finished it.
func (s *Store) DeleteBundle(ctx context.Context, r Request, cluster, name string, p Preconditions) (*workv1.ManifestWork, error) {
	return write(ctx, s, r, func(tx *Tx) (*workv1.ManifestWork, error) {
		b, err := tx.existingBundle(cluster, name, p)
		if err == nil {
			err = tx.checkFree(b)
		}
		if err != nil {
			return nil, err
		}
		if err := tx.startDelete(b); err != nil {
			return nil, err
		}
		return tx.renderBundle(b)
	})
}

// startDelete does nothing if a delete is on its way.
func (t *Tx) startDelete(b *Bundle) error {
	if b.Current.Delete && b.Diverged == nil {
		return nil
	}
	next := b.Current
	next.Delete, next.Labels = true, b.Metadata.Labels
	return t.revise(b, BundleDeleting, bundleEdit{objectEdit: objectEdit{Metadata: b.Metadata}}, next)
}

// revise makes next the bundle's next version. Its blobs must be stored. If the bundle has
// diverged, the version jumps past the agent's, so only a person's command may come here then.
func (t *Tx) revise(b *Bundle, eventType string, edit bundleEdit, next Revision) (err error) {
	if edit.KeepPrevious, err = t.mustKeep(b, next); err != nil {
		return err
	}
	version := int64(b.Current.Version) + 1
	overrules := b.Exists && b.Diverged != nil
	if overrules {
		version = int64(max(b.Current.Version, b.Diverged.Version)) + int64(len(b.Earlier)) + 1
		if edit.KeepPrevious {
			version++
		}
	}
	if version > math.MaxInt32 {
		return apierrors.NewConflict(bundleResource, b.Name, errors.New("it has used up the versions that the protocol allows"))
	}
	next.Version, next.Time = int32(version), t.now //nolint:gosec // Checked above.
	if next.Digest, err = t.key.digest(next); err != nil {
		return err
	}
	edit.Revision = next
	if err := t.changeBundle(b, eventType, edit); err != nil || !overrules {
		return err
	}
	return t.RecordResolved(b)
}

// mustKeep reports whether the agent has to act on the current revision before it gets the next. To have
// received it is not enough: OCM's agent forgets it in a restart, and ours with its state.
func (t *Tx) mustKeep(b *Bundle, next Revision) (bool, error) {
	neverDelivered := b.Obstacle.Version == b.FirstVersion && b.Current.Version == b.FirstVersion
	if !b.Exists || b.Current.Delete || b.actedOn() || neverDelivered {
		return false, nil
	}
	if provisional, err := t.isProvisional(b); provisional || err != nil {
		return false, err
	}
	previous, err := t.spec(b, b.Current)
	if err != nil {
		return false, err
	}
	next.Time = t.now
	nextSpec, err := t.spec(b, next)
	return !bundle.CanSkip(previous, nextSpec), err
}

// requireCluster fails unless the bundle's cluster takes new bundles.
func (t *Tx) requireCluster(clusterName, bundleName string) (*cluster, error) {
	c, err := t.sharedCluster(clusterName)
	switch {
	case err != nil:
		return nil, err
	case !c.Exists:
		return nil, invalidObject(v1alpha1.BundleKind, bundleName, field.ErrorList{field.Invalid(field.NewPath("metadata", "namespace"), c.Name,
			fmt.Sprintf("unknown cluster; check the name, or register it with \"hub cluster add %s\"", c.Name))})
	case c.Removal != "":
		return nil, apierrors.NewConflict(bundleResource, bundleName, fmt.Errorf("cluster %s is being removed", c.Name))
	}
	return c, nil
}
