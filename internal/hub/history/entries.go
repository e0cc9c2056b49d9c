package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/internal/specdiff"
)

// narrator puts events into words.
type narrator struct {
	Query
	redactor *redact.Redactor
}

// remark is an entry without what its event gives it.
type remark struct {
	kind    v1alpha1.EntryType
	version int32
	message string
}

// editFacts is what an edit's event says beyond the state that it leaves.
type editFacts struct {
	RollbackTo int32 `json:"rollbackTo"`
	OwnersOnly bool  `json:"ownersOnly"`
}

const ownersChanged = "the managers of its fields changed, and none of their values"

func (n narrator) entries(step store.Step) (entries []v1alpha1.Entry, err error) {
	remarks := make([]remark, 1)
	switch {
	case step.After == nil:
		remarks[0], err = ofCluster(step)
	case step.Type == store.BundleReported && n.wants(statusTypes...):
		remarks = n.ofStatus(step)
	case step.Type == store.BundleCreated, step.Type == store.BundleUpdated:
		remarks[0], err = n.ofEdit(step)
	default:
		remarks[0], err = ofBundle(step)
	}
	for _, r := range remarks {
		if r.kind != "" {
			entries = append(entries, v1alpha1.Entry{
				Sequence: step.Seq, Time: step.Time, Cluster: step.Cluster, Bundle: step.Bundle, Actor: step.Actor,
				Type: r.kind, Version: r.version, Message: r.message,
			})
		}
	}
	return entries, err
}

func (n narrator) ofEdit(step store.Step) (remark, error) {
	r := remark{kind: v1alpha1.EntryEdit, version: step.After.Current.Version}
	var edit editFacts
	if err := step.Decode(&edit); err != nil {
		return r, err
	}
	var lead string
	switch {
	case edit.RollbackTo != 0:
		r.kind, lead = v1alpha1.EntryRollback, fmt.Sprintf("back to version %d: ", edit.RollbackTo)
	case edit.OwnersOnly:
		r.message = ownersChanged
		return r, nil
	case !step.IsNewVersion():
		r.message = fmt.Sprintf("labels or annotations changed; its labels are %s", labels.FormatLabels(step.After.Metadata.Labels))
		return r, nil
	case step.Type == store.BundleCreated:
		lead = "created: "
	case step.Before.Diverged != nil:
		lead = "overrules the cluster's version: "
	}
	if origin := step.After.Current.Origin; origin.Revision != 0 {
		lead = fmt.Sprintf("revision %d of its set: %s", origin.Revision, lead)
	}
	if !n.wants(r.kind) {
		return remark{}, nil
	}
	summary, err := n.summarize(step)
	r.message = lead + summary
	return r, err
}

// summarize reads only the manifests that differ.
func (n narrator) summarize(step store.Step) (string, error) {
	old, now := step.Before.Current, step.After.Current
	if step.Type == store.BundleCreated || old.Delete {
		old = store.Revision{Options: now.Options}
	}
	reordered := !slices.Equal(old.Manifests, now.Manifests)
	shared := sets.New(old.Manifests...).Intersection(sets.New(now.Manifests...))
	if old.Values != now.Values { // The same manifest may be filled in otherwise.
		shared = nil
	}
	old.Manifests, now.Manifests = slices.DeleteFunc(slices.Clone(old.Manifests), shared.Has), slices.DeleteFunc(slices.Clone(now.Manifests), shared.Has)
	if differing := max(len(old.Manifests), len(now.Manifests)); n.Brief && differing > manyManifests {
		return fmt.Sprintf("at least %d manifests differ", differing), nil
	}
	before, err := step.Work(old)
	if err != nil {
		return "", err
	}
	after, err := step.Work(now)
	if err != nil {
		return "", err
	}
	changes, err := specdiff.Specs(before, after, n.redactor)
	switch {
	case len(changes) > 0:
		return specdiff.Summary(changes), err
	case reordered:
		return "the manifests are in another order", err
	}
	return "the same content", err
}

func ofBundle(step store.Step) (remark, error) {
	b := step.After
	version := b.Current.Version
	switch step.Type {
	case store.BundleDeleting:
		return remark{v1alpha1.EntryDelete, version, "asked for the delete"}, nil
	case store.BundleForgotten:
		return remark{v1alpha1.EntryDelete, version, "dropped at the hub with its cluster, which was not told"}, nil
	case store.BundleSent:
		if b.Sent.Times > 1 {
			return remark{v1alpha1.EntrySent, b.Sent.Version, fmt.Sprintf("sent again, %d times so far", b.Sent.Times)}, nil
		}
		return remark{v1alpha1.EntrySent, b.Sent.Version, "sent to the cluster"}, nil
	case store.BundleReceived:
		var receipt struct {
			Version int32 `json:"version"`
		}
		err := step.Decode(&receipt)
		return remark{v1alpha1.EntryReceived, receipt.Version, "the agent has stored it"}, err
	case store.BundleUndeliverable:
		return remark{v1alpha1.EntryFailed, b.Obstacle.Version, b.Obstacle.Message}, nil
	case store.BundleDeleted:
		return remark{v1alpha1.EntryDeleted, version, "removed from the cluster"}, nil
	case store.BundleLost, store.BundleMissing:
		return remark{v1alpha1.EntryLost, version, "the agent no longer holds it, or does not answer for it; it is sent again"}, nil
	case store.BundleLingering:
		return remark{v1alpha1.EntryLost, version, "the agent holds the deleted bundle again; the delete is repeated"}, nil
	case store.BundleFound:
		return remark{v1alpha1.EntryDiverged, b.Diverged.Version, "the cluster has this bundle, and the hub has no record of it"}, nil
	case store.BundleDiverged:
		if held := step.Before.Diverged; held != nil && held.Version == b.Diverged.Version {
			return remark{v1alpha1.EntryStatus, b.Diverged.Version, "the status of the cluster's own version has changed"}, nil
		}
		return remark{v1alpha1.EntryDiverged, b.Diverged.Version, "the cluster holds a version that this hub did not send"}, nil
	case store.BundleResolved:
		return remark{v1alpha1.EntryDiverged, version, "no longer diverged"}, nil
	}
	return remark{}, nil
}

var linkEntries = map[string]v1alpha1.EntryType{store.ClusterConnected: v1alpha1.EntryConnected, store.ClusterDisconnected: v1alpha1.EntryDisconnected}

// ofCluster also takes the hub's own events.
func ofCluster(step store.Step) (r remark, err error) {
	r.kind = v1alpha1.EntryCluster
	switch step.Type {
	case store.HubRestored:
		var from store.Restoration
		err = step.Decode(&from)
		r.kind, r.message = v1alpha1.EntryRestore, fmt.Sprintf("the hub was restored from its backup of %s; what followed that is not known", stamp(from.Created))
	case store.ClusterCreated:
		r.message = "cluster added"
	case store.ClusterUpdated:
		var edit editFacts
		if err, r.message = step.Decode(&edit), "the cluster's labels, annotations or values changed"; edit.OwnersOnly {
			r.message = ownersChanged
		}
	case store.ClusterRemoving:
		var removal store.Removal
		err = step.Decode(&removal)
		r.message = fmt.Sprintf("the cluster's %s has begun", strings.ToLower(string(removal.Mode)))
	case store.ClusterDeleted:
		r.message = "cluster deleted"
	case store.ClusterAwaited, store.ClusterEnrolled, store.ClusterRenewed, store.ClusterReadmitted, store.ClusterRevoked:
		var e store.Enrolment
		err = step.Decode(&e)
		r.message = describeEnrolment(step.Type, e)
	default:
		var p store.Presence
		err = step.Decode(&p)
		r.message = describePresence(p)
		r.kind = cmp.Or(linkEntries[step.Type], r.kind)
	}
	return r, err
}

func describeEnrolment(eventType string, e store.Enrolment) string {
	switch {
	case eventType == store.ClusterAwaited:
		return "it is sent nothing until its agent is enrolled"
	case eventType == store.ClusterRevoked:
		return "its credentials were revoked"
	case eventType == store.ClusterReadmitted:
		return "its agent may renew an expired certificate until " + stamp(e.ReadmittedUntil)
	case eventType == store.ClusterRenewed:
		return "its agent's credentials were renewed"
	case len(e.Agents) == 0:
		return "credentials were issued, without keys"
	}
	return "an agent was enrolled, and its keys are pinned"
}

func describePresence(p store.Presence) string {
	switch {
	case p.Link == store.Offline:
		return fmt.Sprintf("%s; last seen at %s", p.OfflineCause(), stamp(p.LastSeen))
	case len(p.Duplicates) > 0:
		return "several agents run under this name: " + strings.Join(p.Duplicates, ", ")
	case p.Link == store.NoHeartbeat:
		return "an agent that sends no heartbeats, such as OCM's"
	case p.Agent.KubernetesVersion != "":
		return fmt.Sprintf("agent %s, on Kubernetes %s", p.Agent.Version, p.Agent.KubernetesVersion)
	}
	return strings.TrimSpace("agent " + p.Agent.Version)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
