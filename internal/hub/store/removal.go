package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// DeleteCluster removes a cluster. After a wipe or a detach it stays until its last bundle is gone.
func (s *Store) DeleteCluster(ctx context.Context, r Request, name string, mode v1alpha1.Removal, p Preconditions) (*v1alpha1.Cluster, error) {
	if !slices.Contains([]v1alpha1.Removal{"", v1alpha1.Wipe, v1alpha1.Detach, v1alpha1.Forget}, mode) {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("%s is %.32q; choose Wipe, Detach or Forget", v1alpha1.RemovalParameter, mode))
	}
	return write(ctx, s, r, func(tx *Tx) (*v1alpha1.Cluster, error) {
		c, err := tx.existingCluster(name, p)
		if err != nil {
			return nil, err
		}
		bundles, err := tx.Bundles(name)
		if err != nil {
			return nil, err
		}
		if err := checkRemoval(c, bundles, mode); err != nil {
			return nil, apierrors.NewConflict(clusterResource, name, err)
		}
		for _, b := range bundles {
			if err := tx.removeBundle(c, b, mode); err != nil {
				return nil, err
			}
		}
		switch {
		case len(bundles) == 0 || mode == v1alpha1.Forget:
			err = tx.changeCluster(c, ClusterDeleted, struct{}{})
		case c.Removal == "":
			err = tx.changeCluster(c, ClusterRemoving, Removal{mode})
		}
		if err != nil {
			return nil, err
		}
		return tx.renderCluster(c)
	})
}

func checkRemoval(c *cluster, bundles []*Bundle, mode v1alpha1.Removal) error {
	diverged := slices.IndexFunc(bundles, func(b *Bundle) bool { return b.Diverged != nil })
	switch {
	case len(bundles) == 0 || mode == v1alpha1.Forget:
	case c.Removal != "" && c.Removal != mode:
		return fmt.Errorf("its %s has begun and cannot be taken back; wait for it, or forget the cluster", strings.ToLower(string(c.Removal)))
	case mode == "":
		return fmt.Errorf("it still has %d bundle(s), such as %q; delete them first, or wipe, detach or forget the cluster", len(bundles), bundles[0].Name)
	case mode == v1alpha1.Detach && diverged >= 0:
		return fmt.Errorf("bundle %q has diverged, and a detach would revert it; resolve that first, or forget the cluster", bundles[diverged].Name)
	}
	return nil
}

func (t *Tx) removeBundle(c *cluster, b *Bundle, mode v1alpha1.Removal) error {
	if mode == v1alpha1.Forget {
		return t.changeBundle(b, BundleForgotten, struct{}{})
	}
	if err := t.leaveSet(b); err != nil {
		return err
	}
	// A version that orphans everything is the one way to say this that OCM's agent knows too.
	if option := b.Current.Options.DeleteOption; mode == v1alpha1.Detach && !b.Current.Delete &&
		(b.isOwned() || option == nil || option.PropagationPolicy != workv1.DeletePropagationPolicyTypeOrphan) {
		next := b.Current
		if c.Presence.Link == NoHeartbeat { // It must get that even if the revision is on trial. Ours reads it from the delete.
			next.Origin = Origin{}
		}
		next.Options.DeleteOption = &workv1.DeleteOption{PropagationPolicy: workv1.DeletePropagationPolicyTypeOrphan}
		if err := t.revise(b, BundleUpdated, bundleEdit{objectEdit: objectEdit{Metadata: b.Metadata}}, next); err != nil {
			return err
		}
	}
	return t.startDelete(b)
}

// finishRemoval deletes a cluster that was waiting for its last bundle.
func (t *Tx) finishRemoval(name string) error {
	c, err := t.cluster(name)
	if err != nil || !c.Exists || c.Removal == "" {
		return err
	}
	if summary, err := t.summary(name); err != nil || summary.Bundles > 0 {
		return err
	}
	return t.changeCluster(c, ClusterDeleted, struct{}{})
}
