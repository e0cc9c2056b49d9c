package statussync

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/pkg/bundle"
)

const (
	messageHidden   = "The bundle's executor was not found to have the rights for this object"
	messageHeldBack = "The manifest has changed, but its object is Complete and is left as it is; to run it again, give it a new name"
)

// withoutOrdinal lets a manifest keep its history when the list is reordered.
func withoutOrdinal(m workv1.ManifestResourceMeta) workv1.ManifestResourceMeta {
	m.Ordinal = 0
	return m
}

func (o Object) health() Health {
	switch {
	case o.Meta.Resource == "" || o.ReadErr != nil:
		return Health{Status: Unknown, Message: manifestAvailable(o).Message}
	case o.HideContent:
		return Health{Status: Unknown, Message: messageHidden}
	case o.Reading != nil:
		return o.Reading.Health
	}
	return healthOf(o.Live)
}

func (b *builder) manifestStatus(o Object, h Health, tree []metav1.Condition, previous workv1.ManifestCondition) workv1.ManifestCondition {
	config := bundle.ConfigFor(b.Spec.Work, resourcemeta.Identify(o.Meta))
	ruled := b.ruleConditions(o, config.ConditionRules)
	health := healthCondition(h)
	if h.Status == NotFound || h.Status == Terminating {
		health = b.lastingHealth(o, config.ConditionRules, meta.IsStatusConditionTrue(ruled, workv1.ManifestComplete), health)
	}

	status := workv1.ManifestCondition{ResourceMeta: o.Meta}
	conditions := slices.Concat([]metav1.Condition{manifestApplied(o), manifestAvailable(o), health}, contested(o.Contest))
	if o.HeldBack {
		conditions = append(conditions, heldBack(messageHeldBack)...)
	}
	if o.Live != nil && !o.HideContent {
		var synced metav1.Condition
		status.StatusFeedbacks.Values, synced = b.feedback(config.FeedbackRules, o.Live)
		conditions = append(conditions, synced)
	}
	for _, c := range ruled {
		conditions = put(conditions, c)
	}
	if health := meta.FindStatusCondition(conditions, bundle.ConditionHealthy); o.ApplyErr != nil && health.Status == metav1.ConditionTrue {
		*health = condition(health.Type, metav1.ConditionUnknown, string(Unknown), "The manifest is not applied. The object as it stands: "+health.Message)
	}

	// As in OCM, a new version and new values count as transitions too.
	history := slices.DeleteFunc(slices.Clone(previous.Conditions), func(c metav1.Condition) bool {
		return (c.Type == workv1.ManifestApplied && c.ObservedGeneration != int64(b.Spec.Version)) ||
			(c.Type == bundle.ConditionFeedbackSynced && !equality.Semantic.DeepEqual(previous.StatusFeedbacks, status.StatusFeedbacks))
	})
	if complete := meta.FindStatusCondition(b.endings[resourcemeta.Identify(o.Meta)], workv1.ManifestComplete); complete != nil {
		history = put(history, *complete) // A TTL counts from it.
	}
	status.Conditions = b.stamp(history, slices.Concat(conditions, tree)) // It is kept, so it has no room to spare.
	return status
}

func manifestApplied(o Object) metav1.Condition {
	switch {
	case o.ApplyErr != nil:
		return condition(workv1.ManifestApplied, metav1.ConditionFalse, cmp.Or(o.ApplyReason, workv1.AppliedManifestFailed), o.ApplyErr.Error())
	case o.HeldBack:
		return condition(workv1.ManifestApplied, metav1.ConditionTrue, workv1.AppliedManifestComplete, messageHeldBack)
	}
	return condition(workv1.ManifestApplied, metav1.ConditionTrue, workv1.AppliedManifestComplete, "Applied")
}

func manifestAvailable(object Object) metav1.Condition {
	switch {
	case object.Meta.Resource == "":
		return condition(workv1.ManifestAvailable, metav1.ConditionUnknown, "IncompleteResourceMeta", "The kind is not known")
	case object.ReadErr != nil:
		return condition(workv1.ManifestAvailable, metav1.ConditionUnknown, "FetchingResourceFailed", object.ReadErr.Error())
	case object.Live == nil:
		return condition(workv1.ManifestAvailable, metav1.ConditionFalse, "ResourceNotAvailable", "Does not exist")
	}
	return condition(workv1.ManifestAvailable, metav1.ConditionTrue, "ResourceAvailable", "Exists")
}

func healthCondition(h Health) metav1.Condition {
	status := metav1.ConditionFalse
	switch h.Status {
	case Current:
		status = metav1.ConditionTrue
	case Unknown:
		status = metav1.ConditionUnknown
	default:
	}
	return condition(bundle.ConditionHealthy, status, string(h.Status), h.Explain())
}

// contested returns no condition for an empty message, so that only a bundle in that state has one.
func contested(message string) []metav1.Condition {
	if message == "" {
		return nil
	}
	return []metav1.Condition{condition(bundle.ConditionContested, metav1.ConditionTrue, "DriftKeepsReturning", message)}
}

func heldBack(message string) []metav1.Condition {
	if message == "" {
		return nil
	}
	return []metav1.Condition{condition(bundle.ConditionHeldBack, metav1.ConditionTrue, "ManifestComplete", message)}
}
