package store

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// Sight is a bundle at one point, with its manifests. It need not exist there.
type Sight struct {
	Standing
	Spec workv1.ManifestWorkSpec
	// Moment is zero for the present.
	Moment v1alpha1.Moment
	// Compacted means that the status is no longer kept.
	Compacted bool
}

// Sight returns a bundle as it is, or was at a point. Hide gets the agent's status before the hub rewords any of it.
func (s *Store) Sight(ctx context.Context, scope Scope, at *Point, hide func(workv1.ManifestWorkStatus) workv1.ManifestWorkStatus) (Sight, error) {
	return read(ctx, s, func(v view) (sight Sight, _ error) {
		b, err := v.knownBundle(scope.Cluster, scope.Bundle)
		seq := int64(present)
		if err == nil && at != nil {
			if sight.Moment, err = v.moment(*at); err == nil {
				seq = sight.Moment.Sequence
				b, err = v.deliveryAsOf(bundleKey(scope.Cluster, scope.Bundle), seq)
			}
		}
		if err == nil {
			b, err = v.withWholeStatus(b)
		}
		if err != nil {
			return sight, err
		}
		c, err := v.clusterAsOf(scope.Cluster, seq)
		if err != nil {
			return sight, err
		}
		retention, err := v.compaction()
		if err != nil {
			return sight, err
		}
		b.Report.Status = hide(b.Report.Status)
		sight.Standing = Standing{Bundle: b, Presence: c.Presence, Status: b.status(c)}
		if sight.Compacted = seq < retention.Horizon; sight.Compacted {
			sight.Status = workv1.ManifestWorkStatus{Conditions: []metav1.Condition{
				{Type: v1alpha1.BundleStatusCompacted, Status: metav1.ConditionTrue, ObservedGeneration: int64(b.Current.Version)},
			}}
		}
		if !b.Current.Delete || b.Exists {
			sight.Spec, err = v.joinSpec(b.Current)
		}
		return sight, err
	})
}

// deliveryAsOf is bundleAsOf with the attempts to send the version.
func (v view) deliveryAsOf(key string, seq int64) (*Bundle, error) {
	b, err := v.bundleAsOf(key, seq)
	if err != nil {
		return nil, err
	}
	b.Earlier = nil // Only a fold of every edit knows them.
	last, err := v.reader.Latest(bundleStream+key, []string{BundleSent, BundleReceived}, seq)
	if err == nil && len(last) > 0 && last[len(last)-1].Type == BundleSent {
		err = b.fold(last[len(last)-1])
	}
	return b, err
}

// Counts returns the bundle's share of its cluster's counts.
func (s Standing) Counts() v1alpha1.BundleCounts { return s.summary().counts() }

// Outline returns the bundle as the API shows it, without its spec and annotations.
func (s Standing) Outline() *workv1.ManifestWork {
	work := &workv1.ManifestWork{Status: s.Status, ObjectMeta: metav1.ObjectMeta{
		Namespace: s.Cluster, Name: s.Name, Generation: int64(s.Current.Version), Labels: s.Metadata.Labels,
	}}
	if s.Current.Delete {
		work.DeletionTimestamp = new(metav1.NewTime(s.deletedAt(s.Current)))
	}
	return work
}
