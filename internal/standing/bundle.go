// Package standing puts the state of a bundle or a cluster into the few words of a table,
// so that the CLI, kubectl and the dashboard agree on them.
package standing

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/pkg/bundle"
)

const (
	// Pending is for a condition that has not been reported for the current version.
	Pending = "Pending"
	// None is for what never will be.
	None = "-"
	// notKept is for a status from before the horizon.
	notKept = "NotKept"
)

// Bundle is how a bundle stands.
type Bundle struct {
	Applied, Available, Health string
	// Reported says how long ago its status arrived.
	Reported string
}

// OfBundle needs no spec. Ages count to now.
func OfBundle(work *workv1.ManifestWork, now time.Time) Bundle {
	status := func(c metav1.Condition) string { return string(c.Status) }
	b := Bundle{state(work, workv1.WorkApplied, status), state(work, workv1.WorkAvailable, status), state(work, bundle.ConditionHealthy, bundle.HealthOf), None}
	switch {
	case Current(work, v1alpha1.BundleStatusCompacted) != nil && work.DeletionTimestamp == nil:
		b.Applied, b.Available, b.Health = notKept, notKept, notKept
	case Current(work, v1alpha1.BundleDiverged) != nil:
		b.Applied, b.Available, b.Health = v1alpha1.BundleDiverged, None, None
	case work.DeletionTimestamp != nil:
		b.Applied, b.Available, b.Health = "Deleting", None, None
	case b.Health == Pending && Current(work, workv1.WorkApplied) != nil:
		b.Health = None
	}
	if offline := Current(work, v1alpha1.BundleClusterOffline); offline != nil {
		b.Health = fmt.Sprintf("Offline (%s)", Age(now, offline.LastTransitionTime))
	}
	if c := meta.FindStatusCondition(work.Status.Conditions, v1alpha1.BundleReported); c != nil {
		b.Reported = Age(now, c.LastTransitionTime) + " ago"
	}
	return b
}

// Current returns a bundle's condition if it is about the bundle's version.
func Current(work *workv1.ManifestWork, conditionType string) *metav1.Condition {
	if c := meta.FindStatusCondition(work.Status.Conditions, conditionType); c != nil && c.ObservedGeneration == work.Generation {
		return c
	}
	return nil
}

// state never shows a condition of an earlier version as if it were current.
func state(work *workv1.ManifestWork, conditionType string, word func(metav1.Condition) string) string {
	c := meta.FindStatusCondition(work.Status.Conditions, conditionType)
	switch {
	case c != nil && c.ObservedGeneration == work.Generation:
		return word(*c)
	case c != nil && c.ObservedGeneration != 0:
		return fmt.Sprintf("%s (v%d: %s)", Pending, c.ObservedGeneration, word(*c))
	}
	return Pending
}

// Age words the time from then to now as kubectl does.
func Age(now time.Time, then metav1.Time) string { return duration.HumanDuration(now.Sub(then.Time)) }
