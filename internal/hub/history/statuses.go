package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// statusTypes are those that a status can give.
var statusTypes = []v1alpha1.EntryType{
	v1alpha1.EntryApplied, v1alpha1.EntryFailed, v1alpha1.EntryHealthy, v1alpha1.EntryUnhealthy, v1alpha1.EntryDrift, v1alpha1.EntryStatus,
}

const (
	// A repair that reaches the hub later than this also shows the cluster's own time.
	lateAfter     = 10 * time.Second
	namedFeedback = 4
)

// comparison is a status and the one before it.
type comparison struct {
	before, after workv1.ManifestWorkStatus
	version       int32
}

// ofStatus says what is new in a status. There is always something.
func (n narrator) ofStatus(step store.Step) []remark {
	c := comparison{n.redactor.Status(step.Before.Report.Status), n.redactor.Status(step.After.Report.Status), step.After.Report.Version}
	if !step.Before.MissingSince.IsZero() { // The hub had ceased to believe them.
		c.before.Conditions = nil
	}
	outcome := slices.Concat(c.outcome(), c.otherConditions())
	for i := 0; step.Compacted && i < len(outcome); i++ {
		outcome[i].message = "by this time (earlier statuses are not kept): " + outcome[i].message
	}
	if remarks := append(c.repairs(step.Time), outcome...); len(remarks) > 0 {
		return remarks
	}
	return []remark{{v1alpha1.EntryStatus, c.version, cmp.Or(c.feedback(), "details of the status changed")}}
}

// changed returns a condition of the bundle if it says something new.
func (c comparison) changed(conditionType string) *metav1.Condition {
	return news(meta.FindStatusCondition(c.before.Conditions, conditionType), meta.FindStatusCondition(c.after.Conditions, conditionType))
}

func news(old, now *metav1.Condition) *metav1.Condition {
	if now == nil || (old != nil && old.Status == now.Status && old.ObservedGeneration == now.ObservedGeneration && old.Message == now.Message) {
		return nil
	}
	return now
}

func (c comparison) remark(kind v1alpha1.EntryType, of *metav1.Condition, message string) remark {
	return remark{kind, cmp.Or(int32(of.ObservedGeneration), c.version), message} //nolint:gosec // It is a version.
}

// outcome leaves out the health of what has failed to apply, which only repeats the failure.
func (c comparison) outcome() (remarks []remark) {
	applied := c.changed(workv1.WorkApplied)
	switch {
	case applied == nil:
	case applied.Status == metav1.ConditionTrue:
		remarks = append(remarks, c.remark(v1alpha1.EntryApplied, applied, applied.Message))
	default:
		remarks = append(remarks, c.remark(v1alpha1.EntryFailed, applied, applied.Message))
	}
	if meta.IsStatusConditionFalse(c.after.Conditions, workv1.WorkApplied) {
		return remarks
	}

	health := store.HealthOf(c.after)
	if !meta.IsStatusConditionFalse(c.before.Conditions, workv1.WorkApplied) {
		health = news(store.HealthOf(c.before), health)
	}
	switch {
	case health == nil:
	case health.Status == metav1.ConditionTrue:
		remarks = append(remarks, c.remark(v1alpha1.EntryHealthy, health, health.Message))
	default:
		remarks = append(remarks, c.remark(v1alpha1.EntryUnhealthy, health, health.Message))
	}
	return remarks
}

func (c comparison) otherConditions() (remarks []remark) {
	for _, condition := range c.after.Conditions {
		switch now := c.changed(condition.Type); {
		case now == nil, slices.Contains([]string{workv1.WorkApplied, workv1.WorkAvailable, bundle.ConditionHealthy}, now.Type):
		case now.Type == bundle.ConditionContested:
			remarks = append(remarks, c.remark(v1alpha1.EntryDrift, now, now.Message))
		default:
			remarks = append(remarks, c.remark(v1alpha1.EntryStatus, now, fmt.Sprintf("%s is %s: %s", now.Type, now.Status, now.Message)))
		}
	}
	return remarks
}

// earlier returns the entries of the status before, by object.
func (c comparison) earlier() map[workv1.ResourceIdentifier]workv1.ManifestCondition {
	entries := make(map[workv1.ResourceIdentifier]workv1.ManifestCondition, len(c.before.ResourceStatus.Manifests))
	for _, m := range c.before.ResourceStatus.Manifests {
		entries[resourcemeta.Identify(m.ResourceMeta)] = m
	}
	return entries
}

func (c comparison) repairs(arrived time.Time) (remarks []remark) {
	earlier := c.earlier()
	for _, m := range c.after.ResourceStatus.Manifests {
		now := meta.FindStatusCondition(m.Conditions, bundle.ConditionRepaired)
		old := meta.FindStatusCondition(earlier[resourcemeta.Identify(m.ResourceMeta)].Conditions, bundle.ConditionRepaired)
		if now == nil || bundle.IsFromRule(*now) || (old != nil && old.Message == now.Message && old.LastTransitionTime.Equal(&now.LastTransitionTime)) {
			continue
		}
		message := fmt.Sprintf("repaired %s: %s", resourcemeta.Title(m.ResourceMeta), now.Message)
		if arrived.Sub(now.LastTransitionTime.Time) > lateAfter {
			message += fmt.Sprintf(", at %s by the cluster's clock", stamp(now.LastTransitionTime.Time))
		}
		remarks = append(remarks, c.remark(v1alpha1.EntryDrift, now, message))
	}
	return remarks
}

func (c comparison) feedback() string {
	var changes []string
	earlier := c.earlier()
	for _, m := range c.after.ResourceStatus.Manifests {
		old := earlier[resourcemeta.Identify(m.ResourceMeta)].StatusFeedbacks.Values
		values := slices.DeleteFunc(slices.Clone(m.StatusFeedbacks.Values), func(v workv1.FeedbackValue) bool {
			return slices.ContainsFunc(old, func(was workv1.FeedbackValue) bool { return was.Name == v.Name && equality.Semantic.DeepEqual(was, v) })
		})
		if len(values) > 0 {
			changes = append(changes, resourcemeta.Title(m.ResourceMeta)+": "+resourcemeta.Feedback(values))
		}
	}
	if len(changes) > namedFeedback {
		changes = append(changes[:namedFeedback], fmt.Sprintf("and %d more", len(changes)-namedFeedback))
	}
	return strings.Join(changes, "; ")
}
