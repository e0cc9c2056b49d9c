package statussync

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/pkg/bundle"
)

const (
	reasonAggregated = "ConditionRulesAggregated"
	messageNoObjects = "No object has been looked at"
)

// manifests are the entries of one status, from which the bundle's own conditions follow.
type manifests []workv1.ManifestCondition

// finding is one manifest's condition.
type finding struct {
	metav1.Condition
	of workv1.ManifestResourceMeta
}

// find returns the conditions of a type that have one of the statuses.
func (ms manifests) find(conditionType string, statuses ...metav1.ConditionStatus) (found []finding) {
	for _, m := range ms {
		if c := meta.FindStatusCondition(m.Conditions, conditionType); c != nil && slices.Contains(statuses, c.Status) {
			found = append(found, finding{*c, m.ResourceMeta})
		}
	}
	return found
}

// summarize names the first finding and counts the others. It returns "" for none.
func (ms manifests) summarize(found []finding) string {
	if len(found) == 0 {
		return ""
	}
	summary := resourcemeta.Title(found[0].of) + ": " + found[0].Message
	if len(found) > 1 {
		return fmt.Sprintf("%d of %d manifests, the first being %s", len(found), len(ms), summary)
	}
	return summary
}

func (ms manifests) those(conditionType string, status metav1.ConditionStatus) string {
	return ms.summarize(ms.find(conditionType, status))
}

// conditions takes a failure of the pass as a whole.
func (ms manifests) conditions(passErr error) []metav1.Condition {
	return slices.Concat([]metav1.Condition{ms.applied(passErr), ms.available(), ms.healthy(passErr)},
		contested(ms.those(bundle.ConditionContested, metav1.ConditionTrue)), heldBack(ms.those(bundle.ConditionHeldBack, metav1.ConditionTrue)), ms.fromRules())
}

func (ms manifests) applied(passErr error) metav1.Condition {
	if passErr != nil {
		return notApplied(passErr.Error())
	}
	if summary := ms.those(workv1.ManifestApplied, metav1.ConditionFalse); summary != "" {
		return notApplied(summary)
	}
	message := "Every manifest is applied"
	if held := ms.those(bundle.ConditionHeldBack, metav1.ConditionTrue); held != "" {
		message = "A change is held back: " + held
	}
	return condition(workv1.WorkApplied, metav1.ConditionTrue, "AppliedManifestWorkComplete", message)
}

func notApplied(message string) metav1.Condition {
	return condition(workv1.WorkApplied, metav1.ConditionFalse, "AppliedManifestWorkFailed", message)
}

func (ms manifests) available() metav1.Condition {
	if missing := ms.those(workv1.ManifestAvailable, metav1.ConditionFalse); missing != "" {
		return condition(workv1.WorkAvailable, metav1.ConditionFalse, "ResourcesNotAvailable", missing)
	}
	if unknown := ms.those(workv1.ManifestAvailable, metav1.ConditionUnknown); unknown != "" || len(ms) == 0 {
		return condition(workv1.WorkAvailable, metav1.ConditionUnknown, "ResourcesStatusUnknown", cmp.Or(unknown, messageNoObjects))
	}
	return condition(workv1.WorkAvailable, metav1.ConditionTrue, "ResourcesAvailable", "Every object exists")
}

var worstFirst = []Status{Failed, NotFound, InProgress, Terminating, Unknown}

func statusIn(health metav1.Condition) Status { return Status(bundle.HealthOf(health)) }

func (ms manifests) healthy(passErr error) metav1.Condition {
	found := ms.find(bundle.ConditionHealthy, metav1.ConditionFalse, metav1.ConditionUnknown)
	slices.SortStableFunc(found, func(a, b finding) int {
		return cmp.Compare(slices.Index(worstFirst, statusIn(a.Condition)), slices.Index(worstFirst, statusIn(b.Condition)))
	})
	switch {
	case len(found) > 0:
		return healthCondition(Health{Status: statusIn(found[0].Condition), Message: ms.summarize(found)})
	case passErr != nil:
		return healthCondition(Health{Status: Unknown, Message: "This version is not applied: " + passErr.Error()})
	case len(ms) == 0:
		return healthCondition(Health{Status: Unknown, Message: messageNoObjects})
	}
	return healthCondition(Health{Status: Current, Message: "Every object is healthy"})
}

// fromRules has one condition for each type that a rule has set, over the manifests that have it.
func (ms manifests) fromRules() (conditions []metav1.Condition) {
	var types []string
	byType := map[string][]finding{}
	for _, m := range ms {
		for _, c := range m.Conditions {
			if !bundle.IsFromRule(c) || c.Type == workv1.ManifestAvailable || c.Type == bundle.ConditionHealthy {
				continue
			}
			if byType[c.Type] == nil {
				types = append(types, c.Type)
			}
			byType[c.Type] = append(byType[c.Type], finding{c, m.ResourceMeta})
		}
	}
	for _, conditionType := range types {
		conditions = append(conditions, ms.aggregate(conditionType, byType[conditionType]))
	}
	return conditions
}

func (ms manifests) aggregate(conditionType string, all []finding) metav1.Condition {
	precedence := []metav1.ConditionStatus{metav1.ConditionFalse, metav1.ConditionUnknown, metav1.ConditionTrue}
	if conditionType == workv1.WorkProgressing || conditionType == workv1.WorkDegraded {
		slices.Reverse(precedence)
	}
	status := slices.MinFunc(all, func(a, b finding) int {
		return cmp.Compare(slices.Index(precedence, a.Status), slices.Index(precedence, b.Status))
	}).Status
	c := condition(conditionType, status, reasonAggregated, all[0].Message)
	if len(all) > 1 {
		c = condition(conditionType, status, reasonAggregated, ms.summarize(slices.DeleteFunc(slices.Clone(all), func(f finding) bool { return f.Status != status })))
	}
	// No rule matches a manifest until its kind is known, and it may be one that has yet to run.
	unresolved := slices.ContainsFunc(ms, func(m workv1.ManifestCondition) bool { return m.ResourceMeta.Resource == "" })
	if conditionType == workv1.WorkComplete && status == metav1.ConditionTrue && unresolved {
		return condition(conditionType, metav1.ConditionUnknown, reasonAggregated, "The kind of a manifest is not known")
	}
	return c
}

// completedAt is when the last of the manifests became complete.
func (ms manifests) completedAt() (at metav1.Time) {
	for _, f := range ms.find(workv1.ManifestComplete, metav1.ConditionTrue) {
		if at.Before(&f.LastTransitionTime) {
			at = f.LastTransitionTime
		}
	}
	return at
}
