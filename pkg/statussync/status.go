// Package statussync derives a bundle's status from what was applied and what is
// live: OCM's Applied and Available conditions, and feedback values.
//
// Every function is pure. Given the previous status and no change, it returns an
// equal one, so a caller publishes only what differs.
package statussync

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
)

const conditionFeedbackSynced = "StatusFeedbackSynced"

// Object is what is known of one manifest.
type Object struct {
	// Meta has no Resource if the manifest's kind could not be resolved.
	Meta     workv1.ManifestResourceMeta
	ApplyErr error
	// ApplyReason, if set, is the reason that goes with ApplyErr in place of the general one.
	ApplyReason string
	// Contest, if set, says who keeps undoing the object's repairs.
	Contest string
	// HideContent keeps the object's values out of the status.
	HideContent bool
	// Live is nil if the object does not exist, or if ReadErr says why that is not known.
	Live    *unstructured.Unstructured
	ReadErr error
}

// Input is everything that a status depends on.
type Input struct {
	// Spec is the version that was applied. Its manifests are not read.
	Spec bundle.Spec
	// Objects are in the order of the manifests.
	Objects []Object
	// Err is a failure of the pass as a whole.
	Err error
	// AllowSecretData lets feedback read the values of Secrets.
	AllowSecretData bool
	Previous        workv1.ManifestWorkStatus
	Now             time.Time
}

// Build returns the status of a bundle after a pass or a change to one of its objects.
func Build(in Input) workv1.ManifestWorkStatus {
	previous := map[workv1.ManifestResourceMeta]workv1.ManifestCondition{}
	for _, m := range in.Previous.ResourceStatus.Manifests {
		previous[withoutOrdinal(m.ResourceMeta)] = m
	}
	var status workv1.ManifestWorkStatus
	for _, object := range in.Objects {
		status.ResourceStatus.Manifests = append(status.ResourceStatus.Manifests, manifestStatus(in, object, previous[withoutOrdinal(object.Meta)]))
	}
	conditions := slices.Concat([]metav1.Condition{bundleApplied(in), bundleAvailable(in.Objects)},
		contested(summarize(in.Objects, func(o Object) (string, bool) { return o.Contest, o.Contest != "" })))
	for i := range conditions {
		conditions[i].ObservedGeneration = int64(in.Spec.Version)
	}
	status.Conditions = stamp(in.Previous.Conditions, in.Now, conditions...)
	return status
}

// withoutOrdinal lets a manifest keep its history when the list is reordered.
func withoutOrdinal(m workv1.ManifestResourceMeta) workv1.ManifestResourceMeta {
	m.Ordinal = 0
	return m
}

func manifestStatus(in Input, object Object, previous workv1.ManifestCondition) workv1.ManifestCondition {
	applied := condition(workv1.ManifestApplied, metav1.ConditionTrue, workv1.AppliedManifestComplete, "Applied")
	if object.ApplyErr != nil {
		applied = condition(workv1.ManifestApplied, metav1.ConditionFalse, cmp.Or(object.ApplyReason, workv1.AppliedManifestFailed), object.ApplyErr.Error())
	}
	applied.ObservedGeneration = int64(in.Spec.Version)

	status := workv1.ManifestCondition{ResourceMeta: object.Meta}
	conditions := append([]metav1.Condition{applied, manifestAvailable(object)}, contested(object.Contest)...)
	if object.Live != nil && !object.HideContent {
		id := workv1.ResourceIdentifier{Group: object.Meta.Group, Resource: object.Meta.Resource, Namespace: object.Meta.Namespace, Name: object.Meta.Name}
		var synced metav1.Condition
		status.StatusFeedbacks.Values, synced = feedback(bundle.ConfigFor(in.Spec.Work, id).FeedbackRules, object.Live, in.AllowSecretData)
		conditions = append(conditions, synced)
	}

	// As in OCM, a new version and new values count as transitions too.
	history := slices.DeleteFunc(slices.Clone(previous.Conditions), func(c metav1.Condition) bool {
		return (c.Type == workv1.ManifestApplied && c.ObservedGeneration != applied.ObservedGeneration) ||
			(c.Type == conditionFeedbackSynced && !equality.Semantic.DeepEqual(previous.StatusFeedbacks, status.StatusFeedbacks))
	})
	status.Conditions = stamp(history, in.Now, conditions...)
	return status
}

// contested returns no condition for an empty message, so that a quiet bundle's status is as OCM's.
func contested(message string) []metav1.Condition {
	if message == "" {
		return nil
	}
	return []metav1.Condition{condition(bundle.ConditionContested, metav1.ConditionTrue, "DriftKeepsReturning", message)}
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

func bundleApplied(in Input) metav1.Condition {
	if in.Err != nil {
		return notApplied(in.Err.Error())
	}
	if summary := summarize(in.Objects, func(o Object) (string, bool) { return fmt.Sprint(o.ApplyErr), o.ApplyErr != nil }); summary != "" {
		return notApplied(summary)
	}
	return condition(workv1.WorkApplied, metav1.ConditionTrue, "AppliedManifestWorkComplete", "Every manifest is applied")
}

func notApplied(message string) metav1.Condition {
	return condition(workv1.WorkApplied, metav1.ConditionFalse, "AppliedManifestWorkFailed", message)
}

func bundleAvailable(objects []Object) metav1.Condition {
	those := func(status metav1.ConditionStatus) string {
		return summarize(objects, func(o Object) (string, bool) {
			c := manifestAvailable(o)
			return c.Message, c.Status == status
		})
	}
	if missing := those(metav1.ConditionFalse); missing != "" {
		return condition(workv1.WorkAvailable, metav1.ConditionFalse, "ResourcesNotAvailable", missing)
	}
	if unknown := those(metav1.ConditionUnknown); unknown != "" || len(objects) == 0 {
		return condition(workv1.WorkAvailable, metav1.ConditionUnknown, "ResourcesStatusUnknown", cmp.Or(unknown, "No object has been looked at"))
	}
	return condition(workv1.WorkAvailable, metav1.ConditionTrue, "ResourcesAvailable", "Every object exists")
}

// summarize names the first object that has a fault, and counts the others.
func summarize(objects []Object, fault func(Object) (message string, found bool)) string {
	summary, count := "", 0
	for _, o := range objects {
		if message, found := fault(o); found {
			if count++; count == 1 && o.Meta.Kind == "" {
				summary = fmt.Sprintf("manifests[%d]: %s", o.Meta.Ordinal, message)
			} else if count == 1 {
				summary = fmt.Sprintf("%s %s: %s", o.Meta.Kind, path.Join(o.Meta.Namespace, o.Meta.Name), message)
			}
		}
	}
	if count > 1 {
		return fmt.Sprintf("%d of %d manifests, the first being %s", count, len(objects), summary)
	}
	return summary
}

// Refused returns the status for a version that could not be read or is not valid.
func Refused(version int32, cause error, now time.Time) workv1.ManifestWorkStatus {
	refused := notApplied("The agent refused this version: " + cause.Error())
	refused.ObservedGeneration = int64(version)
	return workv1.ManifestWorkStatus{Conditions: stamp(nil, now, refused)}
}

// Deleting returns the previous status, marked as being deleted. The message says what the delete waits for.
func Deleting(previous workv1.ManifestWorkStatus, version int32, message string, now time.Time) workv1.ManifestWorkStatus {
	deleting := condition(workv1.WorkDeleting, metav1.ConditionTrue, "WorkDeleting", message)
	deleting.ObservedGeneration = int64(version)
	status := *previous.DeepCopy()
	meta.RemoveStatusCondition(&status.Conditions, bundle.ConditionDeleted)
	meta.RemoveStatusCondition(&status.Conditions, bundle.ConditionContested)
	meta.SetStatusCondition(&status.Conditions, stamp(previous.Conditions, now, deleting)[0])
	return status
}

// Deleted returns the last status of a bundle.
func Deleted(previous workv1.ManifestWorkStatus, now time.Time) workv1.ManifestWorkStatus {
	deleted := condition(bundle.ConditionDeleted, metav1.ConditionTrue, "ManifestsDeleted", "The bundle is removed from the cluster")
	return workv1.ManifestWorkStatus{Conditions: stamp(previous.Conditions, now, deleted)}
}
