// Package statussync says how the objects on a cluster are doing.
//
// A [Watcher] follows objects and those that they generate, and [Watch] makes a stream of
// their [Health]. [Build] derives a bundle's status from what was applied and what is live:
// OCM's conditions, health, feedback values and the conditions of its rules.
//
// Build does no I/O. Given the previous status and no change, it returns an equal one, so a
// caller publishes only what differs.
package statussync

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/bundle/rules"
)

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
	// HeldBack means that a change of the manifest was not applied, because the object is complete.
	HeldBack bool
	// Reading, if set, adds what a [Watcher] knows. Without it, Live is judged alone.
	Reading *Reading
}

// last is the final state of an object that has gone, or nil.
func (o Object) last() *unstructured.Unstructured {
	if o.Reading == nil {
		return nil
	}
	return o.Reading.Last
}

// Input is everything that a status depends on.
type Input struct {
	// Spec is the version that was applied. Its manifests are not read.
	Spec bundle.Spec
	// Objects are in the order of the manifests.
	Objects []Object
	// Err is a failure of the pass as a whole.
	Err error
	// AllowSecretData lets feedback and condition rules read the values of Secrets.
	AllowSecretData bool
	Previous        workv1.ManifestWorkStatus
	Now             time.Time
	Finished        Finished
	// Cache may be nil.
	Cache *Cache
}

// builder is one call of Build.
type builder struct {
	Input
	endings       map[workv1.ResourceIdentifier][]metav1.Condition
	feedbackBytes int
	// paths are quick to compile and large to keep, and so are not in the cache.
	paths compiled[*rules.Path]
}

// Build returns the status of a bundle after a pass or a change to one of its objects.
// Every condition in it carries the spec's version.
func Build(in Input) workv1.ManifestWorkStatus {
	in.Cache = cmp.Or(in.Cache, &Cache{})
	b := &builder{Input: in, endings: in.Finished.byID()}
	previous := map[workv1.ManifestResourceMeta]workv1.ManifestCondition{}
	for _, m := range in.Previous.ResourceStatus.Manifests {
		previous[withoutOrdinal(m.ResourceMeta)] = m
	}
	healths := make([]Health, len(in.Objects))
	for i, object := range in.Objects {
		healths[i] = object.health()
	}

	all := slices.Grow(manifests(nil), len(in.Objects))
	for i, tree := range treeConditions(healths) {
		all = append(all, b.manifestStatus(in.Objects[i], healths[i], tree, previous[withoutOrdinal(in.Objects[i].Meta)]))
	}
	conditions := b.stamp(in.Previous.Conditions, all.conditions(in.Err))
	if complete := meta.FindStatusCondition(conditions, workv1.WorkComplete); complete != nil && complete.Status == metav1.ConditionTrue {
		complete.LastTransitionTime = all.completedAt()
	}
	return workv1.ManifestWorkStatus{Conditions: conditions, ResourceStatus: workv1.ManifestResourceStatus{Manifests: all}}
}

func (b *builder) stamp(previous, conditions []metav1.Condition) []metav1.Condition {
	for i := range conditions {
		conditions[i].ObservedGeneration = int64(b.Spec.Version)
	}
	return stamp(previous, b.Now, conditions...)
}

// Unobserved returns the previous status with its health withdrawn, for when the cluster cannot be reached at all.
func Unobserved(previous workv1.ManifestWorkStatus, cause error, now time.Time) workv1.ManifestWorkStatus {
	status := *previous.DeepCopy()
	withdraw := func(conditions []metav1.Condition) {
		if health := meta.FindStatusCondition(conditions, bundle.ConditionHealthy); health != nil {
			unknown := healthCondition(Health{Status: Unknown, Message: cause.Error()})
			unknown.ObservedGeneration = health.ObservedGeneration
			*health = stamp(conditions, now, unknown)[0]
		}
	}
	withdraw(status.Conditions)
	for _, m := range status.ResourceStatus.Manifests {
		withdraw(m.Conditions)
	}
	return status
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
