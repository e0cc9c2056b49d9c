package store

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// HealthOf returns the condition that decides, as it does for a wait: Available if the agent reports no health, as OCM's does not, or if a rule denies it.
func HealthOf(status workv1.ManifestWorkStatus) *metav1.Condition {
	health, available := meta.FindStatusCondition(status.Conditions, bundle.ConditionHealthy), meta.FindStatusCondition(status.Conditions, workv1.WorkAvailable)
	isDenied := slices.ContainsFunc(status.ResourceStatus.Manifests, func(m workv1.ManifestCondition) bool {
		c := meta.FindStatusCondition(m.Conditions, workv1.ManifestAvailable)
		return c != nil && bundle.IsFromRule(*c) && c.Status != metav1.ConditionTrue
	})
	if health == nil || (health.Status == metav1.ConditionTrue && isDenied && available != nil) {
		return available
	}
	return health
}

// ails reports whether the status of a version that was acted on says that something is wrong.
func (b *Bundle) ails() bool {
	status := b.Report.Status
	isCurrent := func(c *metav1.Condition) bool { return c != nil && c.ObservedGeneration == int64(b.Current.Version) }
	health, contest := HealthOf(status), meta.FindStatusCondition(status.Conditions, bundle.ConditionContested)
	return !meta.IsStatusConditionTrue(status.Conditions, workv1.WorkApplied) || isCurrent(contest) || (isCurrent(health) && health.Status != metav1.ConditionTrue)
}
