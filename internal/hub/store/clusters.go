package store

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/placeholder"
)

var (
	clusterKind     = v1alpha1.GroupVersion.WithKind("Cluster")
	clusterResource = v1alpha1.GroupVersion.WithResource("clusters").GroupResource()
)

// GetCluster returns a cluster.
func (s *Store) GetCluster(ctx context.Context, name string) (*v1alpha1.Cluster, error) {
	return read(ctx, s, func(v view) (*v1alpha1.Cluster, error) {
		c, err := v.existingCluster(name, Preconditions{})
		if err != nil {
			return nil, err
		}
		return v.renderCluster(c)
	})
}

// CreateCluster registers a cluster.
func (s *Store) CreateCluster(ctx context.Context, r Request, want *v1alpha1.Cluster) (*v1alpha1.Cluster, error) {
	return s.createCluster(ctx, r, want, func(*Tx, *cluster) error { return nil })
}

// CreateAwaitedCluster registers one that is sent nothing until it is enrolled.
func (s *Store) CreateAwaitedCluster(ctx context.Context, r Request, want *v1alpha1.Cluster) (*v1alpha1.Cluster, error) {
	return s.createCluster(ctx, r, want, (*Tx).await)
}

func (s *Store) createCluster(ctx context.Context, r Request, want *v1alpha1.Cluster, then func(*Tx, *cluster) error) (*v1alpha1.Cluster, error) {
	edit, blobs, err := s.newClusterEdit(want)
	if err != nil {
		return nil, err
	}
	return write(ctx, s, r, func(tx *Tx) (*v1alpha1.Cluster, error) {
		c, err := tx.cluster(want.Name)
		if err != nil {
			return nil, err
		}
		if c.Exists {
			return nil, apierrors.NewAlreadyExists(clusterResource, want.Name)
		}
		if err := tx.putBlobs(blobs); err != nil {
			return nil, err
		}
		if err := tx.addCluster(c, edit); err != nil {
			return nil, err
		}
		if err := then(tx, c); err != nil {
			return nil, err
		}
		return tx.renderCluster(c)
	})
}

func (t *Tx) addCluster(c *cluster, edit clusterEdit) error {
	edit.UID = uuid.NewUUID()
	return t.changeCluster(c, ClusterCreated, edit)
}

// UpdateCluster replaces a cluster's labels, annotations and values.
func (s *Store) UpdateCluster(ctx context.Context, r Request, want *v1alpha1.Cluster) (*v1alpha1.Cluster, error) {
	edit, blobs, err := s.newClusterEdit(want)
	if err != nil {
		return nil, err
	}
	return write(ctx, s, r, func(tx *Tx) (*v1alpha1.Cluster, error) {
		c, err := tx.cluster(want.Name)
		if err == nil {
			err = cmp.Or(tx.checkBasis(c.object, c.generation(), r, want), c.check(clusterResource, preconditionsOf(want.ObjectMeta)))
		}
		if err != nil {
			return nil, err
		}
		if edit.ValueEdits = c.ValueEdits; edit.Values != c.Values {
			edit.ValueEdits++
		} else if edit.OwnersOnly = edit.Metadata.sameValues(c.Metadata); edit.Metadata.equal(c.Metadata) {
			return tx.renderCluster(c)
		}
		if err := tx.putBlobs(blobs); err != nil {
			return nil, err
		}
		if err := tx.changeCluster(c, ClusterUpdated, edit); err != nil {
			return nil, err
		}
		return tx.renderCluster(c)
	})
}

func (c *cluster) generation() int64 { return c.ValueEdits + 1 }

// newClusterEdit keeps the values in a blob, since they may be a Secret's.
func (s *Store) newClusterEdit(want *v1alpha1.Cluster) (edit clusterEdit, blobs []eventlog.Blob, _ error) {
	if err := validateCluster(want); err != nil {
		return edit, nil, err
	}
	if edit.Metadata, blobs = s.key.splitMetadata(want); len(want.Spec.Values) == 0 {
		return edit, blobs, nil
	}
	values, err := s.key.jsonBlob(want.Spec.Values)
	edit.Values = values.Hash
	return edit, append(blobs, values), err
}

func validateCluster(c *v1alpha1.Cluster) error {
	path := field.NewPath("metadata")
	errs := slices.Concat(
		metavalidation.ValidateLabels(c.Labels, path.Child("labels")),
		validateMetadata(c),
		placeholder.ValidateValues(c.Spec.Values, field.NewPath("spec", "values")),
	)
	// The name is a namespace at the API and a level in topics.
	for _, detail := range validation.IsDNS1123Label(c.Name) {
		errs = append(errs, field.Invalid(path.Child("name"), c.Name, detail))
	}
	return invalidObject(clusterKind, c.Name, errs)
}

func (t *Tx) changeCluster(c *cluster, eventType string, payload any) error {
	e, err := t.append(clusterStream+c.Name, c.Events+1, eventType, payload)
	if err != nil {
		return err
	}
	if err := c.fold(e); err != nil {
		return err
	}
	for _, notify := range t.listeners[eventType] {
		t.notices = append(t.notices, func() { notify(c.Name) })
	}
	return t.save(clustersTable, c.Name, c)
}

func (v view) cluster(name string) (*cluster, error) {
	c, err := load[cluster](v, clustersTable, name)
	c.Name = name
	return &c, err
}

func (v view) existingCluster(name string, p Preconditions) (*cluster, error) {
	c, err := v.cluster(name)
	if err != nil {
		return nil, err
	}
	return c, c.check(clusterResource, p)
}
