package store

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// Why a link is Offline.
const (
	CauseConnectionEnded = "ConnectionEnded"
	CauseSilent          = "HeartbeatsMissed"
	CauseRevoked         = "Revoked"
)

// OfflineCause puts the cause into words.
func (p Presence) OfflineCause() string {
	switch p.Cause {
	case CauseSilent:
		return "the agent's heartbeats have stopped"
	case CauseRevoked:
		return "the agent's credentials were revoked"
	}
	return "the agent's connection has ended"
}

// render gives the counts of now, whatever the sequence number: a change of them is no event.
func (c *cluster) render(v view, _ int64, brief bool) (metav1.Object, error) {
	shown := *c
	if brief {
		shown.abridge()
	}
	return v.renderCluster(&shown)
}

func (c *cluster) abridge() { c.object, c.Values = c.abridged(true), "" }

func (v view) renderCluster(c *cluster) (*v1alpha1.Cluster, error) {
	s, err := v.summary(c.Name)
	if err != nil {
		return nil, err
	}
	return v.renderClusterWith(c, s)
}

func (v view) renderClusterWith(c *cluster, s Summary) (*v1alpha1.Cluster, error) {
	m, err := v.objectMeta(c.object)
	values, valuesErr := jsonBlob[v1alpha1.Values](v, c.Values)
	m.Generation = c.generation()
	p := c.Presence
	status := v1alpha1.ClusterStatus{
		Conditions: []metav1.Condition{c.connected(), c.enrolled()}, AgentVersion: p.Agent.Version, KubernetesVersion: p.Agent.KubernetesVersion,
		Bundles: s.counts(),
	}
	if !p.LastSeen.IsZero() {
		status.LastSeen = new(metav1.NewTime(p.LastSeen))
	}
	if expires := c.Enrolment.Current().Expires; !expires.IsZero() {
		status.CertificateExpires = new(metav1.NewTime(expires))
	}
	if len(p.Duplicates) > 0 {
		status.Conditions = append(status.Conditions, condition(v1alpha1.ClusterDuplicateAgents, metav1.ConditionTrue, "SeveralAgents",
			"several agents run under this name; stop all but one: "+strings.Join(p.Duplicates, ", "), p.LastSeen))
	}
	if c.Removal != "" {
		m.DeletionTimestamp = new(metav1.NewTime(c.RemovingSince))
		status.Conditions = append(status.Conditions, condition(v1alpha1.ClusterRemoving, metav1.ConditionTrue, string(c.Removal),
			"the cluster goes once its agent has confirmed the delete of each bundle; if it never will, forget the cluster", c.RemovingSince))
	}
	shown := &v1alpha1.Cluster{ObjectMeta: m, Spec: v1alpha1.ClusterSpec{Values: values}, Status: status}
	shown.SetGroupVersionKind(clusterKind)
	return shown, cmp.Or(err, valuesErr)
}

func (s Summary) counts() v1alpha1.BundleCounts {
	return v1alpha1.BundleCounts{Total: s.Bundles, Behind: s.Behind, Diverged: s.Diverged, Unhealthy: s.Unhealthy}
}

func (c *cluster) enrolled() metav1.Condition {
	status, reason, message := metav1.ConditionFalse, v1alpha1.ReasonNoKeys,
		"it was added without keys: its events are not signed, and Secret data passes the broker unencrypted"
	switch e := c.Enrolment; {
	case e.Closed == Revoked:
		reason, message = string(e.Closed), "its credentials were revoked: it is sent nothing and not heard until it is enrolled again"
	case e.Closed == Awaited:
		reason, message = string(e.Closed), "it is sent nothing and not heard until its agent is enrolled"
	case len(e.Agents) > 0:
		status, reason, message = metav1.ConditionTrue, "KeysPinned", "its events are signed, and Secret data is encrypted to its key"
	}
	return condition(v1alpha1.ClusterEnrolled, status, reason, message, cmp.Or(c.Enrolment.Since, c.Created))
}

func (c *cluster) connected() metav1.Condition {
	status, reason, message := metav1.ConditionUnknown, "NeverHeard", "no agent has been heard yet"
	switch p := c.Presence; p.Link {
	case NeverHeard:
	case Online:
		status, reason, message = metav1.ConditionTrue, "Heartbeat", fmt.Sprintf("agent %s sends heartbeats", p.Agent.Name)
	case Offline:
		status, reason, message = metav1.ConditionFalse, p.Cause, p.OfflineCause()
	case NoHeartbeat:
		reason, message = v1alpha1.ReasonNoHeartbeat, "the agent sends no heartbeats, as OCM's does not"
	}
	return condition(v1alpha1.ClusterConnected, status, reason, message, cmp.Or(c.LinkSince, c.Created))
}
