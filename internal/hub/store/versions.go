package store

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/pkg/bundle"
)

func notFound(format string, args ...any) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound, Message: fmt.Sprintf(format, args...),
	}}
}

// knownBundle returns a bundle or its tombstone.
func (v view) knownBundle(cluster, name string) (*Bundle, error) {
	b, err := v.bundle(cluster, name)
	if err == nil && b.Events == 0 {
		err = notFound(`cluster %s has never had a bundle %q; "hub get" lists the bundles`, cluster, name)
	}
	return b, err
}

// findRevision returns the newest version that fits. It is zero if none does.
func (v view) findRevision(b *Bundle, fits func(Revision) bool) (Revision, error) {
	edits := eventlog.Selection{Streams: []string{bundleStream + bundleKey(b.Cluster, b.Name)}, Types: editTypes, UpTo: present, NewestFirst: true}
	for e, err := range v.reader.Select(edits) {
		var edit bundleEdit
		if err == nil {
			err = decode(e, &edit)
		}
		if err != nil || (edit.Revision.Digest != "" && fits(edit.Revision)) { // A label on a stray makes no version.
			return edit.Revision, err
		}
	}
	return Revision{}, nil
}

// revision takes 0 for the newest.
func (v view) revision(b *Bundle, version int32) (Revision, error) {
	r, err := v.findRevision(b, func(r Revision) bool { return version == 0 || r.Version <= version })
	switch {
	case err != nil, r.Version != 0 && (version == 0 || r.Version == version):
		return r, err
	case version == 0:
		return r, notFound("the hub has no version of bundle %s/%s", b.Cluster, b.Name)
	}
	return r, notFound(`bundle %s/%s has no version %d; "hub history %s --cluster %s --type edit" lists them`, b.Cluster, b.Name, version, b.Name, b.Cluster)
}

// previous returns the last version before one that has other content. A delete has none.
func (v view) previous(b *Bundle, of Revision) (Revision, error) {
	r, err := v.findRevision(b, func(r Revision) bool {
		return r.Version < of.Version && (r.Delete != of.Delete || (!r.Delete && !r.sameSpec(of)))
	})
	if err == nil && r.Version == 0 {
		err = notFound("bundle %s/%s has no version before %d with other content", b.Cluster, b.Name, of.Version)
	}
	return r, err
}

// GetVersion returns a version of a bundle, or with before the last earlier one with other content. Version 0 is
// the newest. The result has what was sent, and so no status and no annotations.
func (s *Store) GetVersion(ctx context.Context, cluster, name string, version int32, before bool) (*workv1.ManifestWork, error) {
	return read(ctx, s, func(v view) (*workv1.ManifestWork, error) {
		b, err := v.knownBundle(cluster, name)
		if err != nil {
			return nil, err
		}
		r, err := v.revision(b, version)
		if err == nil && before {
			r, err = v.previous(b, r)
		}
		if err != nil {
			return nil, err
		}
		work := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{
			Namespace: cluster, Name: name, Generation: int64(r.Version), Labels: r.Labels, CreationTimestamp: metav1.NewTime(r.Time),
		}}
		if work.SetGroupVersionKind(v1alpha1.BundleKind); r.Delete {
			work.DeletionTimestamp = &work.CreationTimestamp
			return work, nil
		}
		work.Spec, err = v.joinSpec(r)
		return work, err
	})
}

// SameSpec reports whether a version of a bundle had the content of its current one.
func (s *Store) SameSpec(ctx context.Context, b *Bundle, version int32) (bool, error) {
	r, err := read(ctx, s, func(v view) (Revision, error) { return v.revision(b, version) })
	return err == nil && r.sameSpec(b.Current), err
}

// Rollback makes a new version with the spec of an earlier one, unless the bundle has that spec. It brings
// a deleted bundle back. Version 0 is the last with other content.
func (s *Store) Rollback(ctx context.Context, r Request, cluster, name string, to int32) (v1alpha1.RolledBack, error) {
	return write(ctx, s, r, func(tx *Tx) (result v1alpha1.RolledBack, _ error) {
		b, err := tx.knownBundle(cluster, name)
		if err != nil {
			return result, err
		}
		if err := cmp.Or(b.checkFrom(r), tx.checkFree(b)); err != nil {
			return result, err
		}
		target, err := tx.rollbackTarget(b, to)
		if err != nil {
			return result, err
		}
		if result.To, result.Changed = target.Version, !b.Exists || b.Current.Delete || !target.sameSpec(b.Current); result.Changed {
			if err := tx.rollBack(b, target); err != nil {
				return result, err
			}
		}
		result.Work, err = tx.renderBundle(b)
		return result, err
	})
}

func (t *Tx) rollbackTarget(b *Bundle, to int32) (Revision, error) {
	target, err := t.revision(b, to)
	switch {
	case err != nil:
	case to == 0 && (target.Delete || (b.Exists && !b.IsStray())):
		if target, err = t.previous(b, target); err == nil && target.Delete {
			err = apierrors.NewConflict(bundleResource, b.Name, fmt.Errorf("before this content it was deleted, at version %d; name an earlier version with --to", target.Version))
		}
	case target.Delete:
		err = apierrors.NewConflict(bundleResource, b.Name, fmt.Errorf(`version %d is a delete; use "hub delete" for that`, target.Version))
	}
	return target, err
}

func (t *Tx) rollBack(b *Bundle, target Revision) error {
	if b.Exists && b.Current.Delete && b.Diverged == nil {
		return apierrors.NewConflict(bundleResource, b.Name, errDeleting)
	}
	if _, err := t.requireCluster(b.Cluster, b.Name); err != nil {
		return err
	}
	if _, erasedBy, err := t.join(target); err != nil {
		return err
	} else if erasedBy != 0 {
		return apierrors.NewConflict(bundleResource, b.Name, errErased("version", target.Version, erasedBy))
	}
	edit, eventType := bundleEdit{objectEdit: objectEdit{Metadata: b.Metadata}, RollbackTo: target.Version}, BundleUpdated
	if !b.Exists {
		edit.UID, edit.ID, eventType = uuid.NewUUID(), bundle.ResourceID(t.source, b.Cluster, b.Name), BundleCreated
	}
	target.Labels, target.Origin = b.Metadata.Labels, Origin{}
	return t.revise(b, eventType, edit, target)
}
