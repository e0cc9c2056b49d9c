package statussync

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// Finished is how those of a bundle's objects ended that run to an end: Jobs, and whatever
// a rule calls Complete. It outlasts the objects. Keep it as JSON across restarts, or what
// has run and was removed runs again.
type Finished []workv1.ManifestCondition

// After returns what has finished as of a status that [Build] made from f.
func (f Finished) After(status workv1.ManifestWorkStatus) (next Finished) {
	manifests := status.ResourceStatus.Manifests
	// An object is forgotten only when the status is known to list the whole bundle.
	whole, listed, before := len(manifests) > 0, map[workv1.ResourceIdentifier]bool{}, f.byID()
	for _, m := range manifests {
		id := resourcemeta.Identify(m.ResourceMeta)
		whole, listed[id] = whole && id.Resource != "", true
		if ending := endingOf(m, before[id]); len(ending) > 0 {
			next = append(next, workv1.ManifestCondition{ResourceMeta: withoutOrdinal(m.ResourceMeta), Conditions: ending})
		}
	}
	for _, m := range f {
		if !whole && !listed[resourcemeta.Identify(m.ResourceMeta)] {
			next = append(next, m)
		}
	}
	return next
}

// Complete lists the objects that are to be neither updated nor created again.
func (f Finished) Complete() (objects []workv1.ResourceIdentifier) {
	for _, m := range f {
		if meta.IsStatusConditionTrue(m.Conditions, workv1.ManifestComplete) {
			objects = append(objects, resourcemeta.Identify(m.ResourceMeta))
		}
	}
	return objects
}

func (f Finished) byID() map[workv1.ResourceIdentifier][]metav1.Condition {
	endings := make(map[workv1.ResourceIdentifier][]metav1.Condition, len(f))
	for _, m := range f {
		endings[resourcemeta.Identify(m.ResourceMeta)] = m.Conditions
	}
	return endings
}

func endingOf(m workv1.ManifestCondition, before []metav1.Condition) (ending []metav1.Condition) {
	complete, health := meta.FindStatusCondition(m.Conditions, workv1.ManifestComplete), meta.FindStatusCondition(m.Conditions, bundle.ConditionHealthy)
	if complete != nil && complete.Reason == reasonNotEvaluated && meta.IsStatusConditionTrue(before, workv1.ManifestComplete) {
		return before // The executor has lost its right to look.
	}
	if complete != nil && complete.Status == metav1.ConditionTrue {
		ending = append(ending, *complete)
	} else if !isJob(m.ResourceMeta) {
		return nil
	}
	// The health of an object that has gone is what lastingHealth made of it.
	gone := meta.IsStatusConditionFalse(m.Conditions, workv1.ManifestAvailable)
	switch {
	case health == nil, health.Status == metav1.ConditionUnknown, health.Reason == string(Terminating), health.Reason == string(NotFound):
		health = meta.FindStatusCondition(before, bundle.ConditionHealthy)
	case len(ending) == 0 && !gone && !isFinal(*health):
		health = nil
	}
	if health != nil {
		ending = append(ending, metav1.Condition{Type: health.Type, Status: health.Status, Reason: health.Reason, Message: health.Message})
	}
	for i := range ending {
		ending[i].ObservedGeneration = 0 // A new version alone is not worth a write.
	}
	return ending
}

func isJob(m workv1.ManifestResourceMeta) bool {
	return schema.GroupKind{Group: m.Group, Kind: m.Kind} == jobKind
}

func isFinal(health metav1.Condition) bool {
	return health.Reason == string(Current) || health.Reason == string(Failed)
}

// lastingComplete keeps Complete True for an object that cannot be looked at. One that is
// removed the moment that it finishes is judged by its final state.
func (b *builder) lastingComplete(o Object, conditionRules []workv1.ConditionRule, otherwise metav1.Condition) metav1.Condition {
	if c := meta.FindStatusCondition(b.endings[resourcemeta.Identify(o.Meta)], workv1.ManifestComplete); c != nil {
		return *c
	}
	if o.last() != nil && o.ApplyErr == nil {
		if final := b.evaluateOnce(o.Meta, o.last(), conditionRules); meta.IsStatusConditionTrue(final, workv1.ManifestComplete) {
			return *meta.FindStatusCondition(final, workv1.ManifestComplete)
		}
	}
	return otherwise
}

// lastingHealth is the health that a finished object had, once it is gone or on its way out.
func (b *builder) lastingHealth(o Object, conditionRules []workv1.ConditionRule, complete bool, otherwise metav1.Condition) metav1.Condition {
	if !complete && !isJob(o.Meta) {
		return otherwise
	}
	remembered := meta.FindStatusCondition(b.endings[resourcemeta.Identify(o.Meta)], bundle.ConditionHealthy)
	if final := cmp.Or(o.Live, o.last()); final != nil {
		ruled := meta.FindStatusCondition(b.evaluateOnce(o.Meta, final, conditionRules), bundle.ConditionHealthy)
		final = final.DeepCopy()
		final.SetDeletionTimestamp(nil)
		judged := healthCondition(healthOf(final))
		c := *cmp.Or(ruled, &judged)
		// Where they agree, what is remembered may name a Pod that has gone since.
		if (complete || isFinal(judged)) && (remembered == nil || remembered.Reason != c.Reason || remembered.Status != c.Status) {
			return c
		}
	}
	switch {
	case remembered != nil:
		return *remembered
	case complete:
		return healthCondition(Health{Status: Unknown, Message: "It is complete, and was removed before its health was known"})
	case o.Live == nil && o.ApplyErr == nil:
		otherwise.Message += ", and its end was not seen; if it has ttlSecondsAfterFinished, only a change of its manifest runs it again"
	}
	return otherwise
}
