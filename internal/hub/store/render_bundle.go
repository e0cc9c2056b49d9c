package store

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/pkg/bundle"
)

func (b *Bundle) render(v view, seq int64, brief bool) (metav1.Object, error) {
	return v.renderBundleAsOf(b, seq, brief)
}

func (v view) renderBundle(b *Bundle) (*workv1.ManifestWork, error) {
	return v.renderBundleAsOf(b, present, false)
}

// shownIn returns the bundle with a resource version that also changes when its cluster goes offline or comes back.
func (b *Bundle) shownIn(c *cluster) object {
	shown := b.object
	shown.Seq = max(b.Seq, c.OfflineSeq)
	return shown
}

func (v view) renderBundleAsOf(b *Bundle, seq int64, brief bool) (*workv1.ManifestWork, error) {
	c, err := v.clusterAsOf(b.Cluster, seq)
	if err != nil {
		return nil, err
	}
	return v.renderBundleIn(c, b, brief)
}

func (v view) renderBundleIn(c *cluster, b *Bundle, brief bool) (*workv1.ManifestWork, error) {
	b, err := v.withWholeStatus(b)
	if err != nil {
		return nil, err
	}
	m, err := v.objectMeta(b.shownIn(c).abridged(brief))
	if err != nil {
		return nil, err
	}
	m.Namespace, m.Generation = b.Cluster, int64(b.Current.Version)
	if b.Current.Delete {
		m.DeletionTimestamp = new(metav1.NewTime(b.deletedAt(b.Current)))
	}
	work := &workv1.ManifestWork{ObjectMeta: m, Status: b.status(c)}
	work.SetGroupVersionKind(v1alpha1.BundleKind)
	if !brief {
		work.Spec, err = v.joinSpec(b.Current)
	}
	return work, err
}

// status adds what the hub knows to what the agent has said.
func (b *Bundle) status(c *cluster) workv1.ManifestWorkStatus {
	status := b.Report.Status
	status.Conditions = slices.DeleteFunc(slices.Clone(status.Conditions), func(c metav1.Condition) bool {
		return c.Type == v1alpha1.BundleReported || c.Type == v1alpha1.BundleClusterOffline || c.Type == v1alpha1.BundleDiverged
	})
	add := func(c metav1.Condition) {
		c.ObservedGeneration = int64(b.Current.Version)
		meta.RemoveStatusCondition(&status.Conditions, c.Type)
		status.Conditions = append(status.Conditions, c)
	}
	if b.Diverged != nil {
		add(b.divergence(c))
	} else if b.Obstacle.Message != "" && b.Obstacle.Current == b.Current.Version {
		add(condition(workv1.WorkApplied, metav1.ConditionFalse, v1alpha1.ReasonUndeliverable, b.Obstacle.Message, b.Current.Time))
	}
	if c.Presence.Link == Offline {
		message := fmt.Sprintf("cluster %s is offline, and was last seen at %s", c.Name, c.Presence.LastSeen.Format(time.RFC3339))
		withdraw(&status, message, c.LinkSince)
		add(condition(v1alpha1.BundleClusterOffline, metav1.ConditionTrue, c.Presence.Cause, message, c.Presence.LastSeen))
	} else if !b.MissingSince.IsZero() {
		withdraw(&status, "the agent no longer answers for the bundle, which is being sent again", b.MissingSince)
	}
	if !b.ReportedAt.IsZero() {
		reported := condition(v1alpha1.BundleReported, metav1.ConditionTrue, "StatusReceived", "The status reached the hub at this time", b.ReportedAt)
		reported.ObservedGeneration = int64(b.Report.Version)
		status.Conditions = append(status.Conditions, reported)
	}
	return status
}

func (b *Bundle) divergence(c *cluster) metav1.Condition {
	reason, message := "AgentAhead", fmt.Sprintf("the cluster runs version %d, which this hub did not send", b.Diverged.Version)
	switch {
	case b.IsStray():
		reason, message = "UnknownBundle", fmt.Sprintf("the cluster runs version %d, and this hub has no record of the bundle", b.Diverged.Version)
	case b.Diverged.Deleted:
		reason, message = "DeletedOnCluster", fmt.Sprintf("version %d, which this hub did not send, has deleted it on the cluster", b.Diverged.Version)
	case b.Diverged.Version <= b.Current.Version:
		reason, message = "ContentDiffers", fmt.Sprintf("the cluster runs a version %d that is not this hub's", b.Diverged.Version)
	}
	if b.Current.Delete {
		message += "; the hub's own version is a delete"
	}
	if c.Presence.Link == NoHeartbeat {
		message += "; if OCM's agent restarts before this is resolved, it evicts the bundle an hour later"
	}
	return condition(v1alpha1.BundleDiverged, metav1.ConditionTrue, reason, message, b.DivergedSince)
}

// withdraw makes Unknown what is only true for as long as someone watches, and keeps what it last was in the message.
func withdraw(status *workv1.ManifestWorkStatus, cause string, since time.Time) {
	status.Conditions = withdrawn(status.Conditions, cause, since)
	status.ResourceStatus.Manifests = slices.Clone(status.ResourceStatus.Manifests)
	for i, m := range status.ResourceStatus.Manifests {
		status.ResourceStatus.Manifests[i].Conditions = withdrawn(m.Conditions, "no word from the agent", since)
	}
}

func withdrawn(conditions []metav1.Condition, cause string, since time.Time) []metav1.Condition {
	conditions = slices.Clone(conditions)
	for i, c := range conditions {
		if c.Type != bundle.ConditionHealthy && c.Type != workv1.WorkAvailable {
			continue
		}
		message := fmt.Sprintf("%s; it was %s", cause, c.Status)
		if c.Status != metav1.ConditionTrue {
			message += ": " + c.Message
		}
		conditions[i] = condition(c.Type, metav1.ConditionUnknown, v1alpha1.ReasonWithdrawn, message, since)
		conditions[i].ObservedGeneration = c.ObservedGeneration
	}
	return conditions
}

func condition(conditionType string, status metav1.ConditionStatus, reason, message string, since time.Time) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(since)}
}
