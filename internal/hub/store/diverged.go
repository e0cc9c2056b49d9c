package store

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// maxDiverged bounds the bundles that one cluster can make the hub list.
const maxDiverged = 20_000

// RecordFound lists a bundle that only its agent has. It reports false if the bundle cannot
// be listed: its cluster is unknown or has too many such, or its name is not valid or is taken.
func (t *Tx) RecordFound(h bundle.Header, held Holding) (bool, error) {
	const maxIDBytes = 1024
	if len(validation.IsDNS1123Subdomain(h.NameOrID())) > 0 || len(h.ID) > maxIDBytes {
		return false, nil
	}
	c, clusterErr := t.cluster(h.Cluster)
	summary, summaryErr := t.summary(h.Cluster)
	b, err := t.bundle(h.Cluster, h.NameOrID())
	if err := errors.Join(clusterErr, summaryErr, err); err != nil || !c.Exists || b.Exists || summary.Diverged >= maxDiverged {
		return false, err
	}
	return true, t.changeBundle(b, BundleFound, discovery{uuid.NewUUID(), h.ID, held})
}

// RecordDiverged records what the agent holds in place of the hub's version, which stops delivery.
func (t *Tx) RecordDiverged(b *Bundle, held Holding) error {
	return t.changeBundle(b, BundleDiverged, held)
}

// RecordResolved records that a bundle has ceased to diverge.
func (t *Tx) RecordResolved(b *Bundle) error { return t.changeBundle(b, BundleResolved, struct{}{}) }

// Overrule sends the hub's version of a diverged bundle again, under a number above the agent's.
func (s *Store) Overrule(ctx context.Context, r Request, cluster, name string, p Preconditions) (*workv1.ManifestWork, error) {
	return write(ctx, s, r, func(tx *Tx) (*workv1.ManifestWork, error) {
		b, err := tx.existingBundle(cluster, name, p)
		switch {
		case err != nil:
		case b.Diverged == nil:
			err = apierrors.NewConflict(bundleResource, name, errors.New("it has not diverged"))
		case b.Current.Delete:
			err = apierrors.NewConflict(bundleResource, name, errors.New("the hub's version is a delete; apply the bundle again to keep it, or delete it"))
		case b.IsStray():
			err = tx.overruleStray(b)
		default:
			err = tx.revise(b, BundleUpdated, bundleEdit{objectEdit: objectEdit{Metadata: b.Metadata}}, b.Current)
		}
		if err != nil {
			return nil, err
		}
		return tx.renderBundle(b)
	})
}
