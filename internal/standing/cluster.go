package standing

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// Cluster is how a cluster stands.
type Cluster struct {
	// Link is Connected, Offline, or the reason why neither is known.
	Link string
	// Seen says how long ago its agent was heard.
	Seen string
	// Agent and Kubernetes are versions.
	Agent, Kubernetes string
}

// OfCluster counts ages to now.
func OfCluster(cluster *v1alpha1.Cluster, now time.Time) Cluster {
	status := cluster.Status
	c := Cluster{link(status), None, cmp.Or(status.AgentVersion, None), cmp.Or(status.KubernetesVersion, None)}
	if status.LastSeen != nil {
		c.Seen = Age(now, *status.LastSeen) + " ago"
	}
	return c
}

func link(status v1alpha1.ClusterStatus) string {
	switch c := meta.FindStatusCondition(status.Conditions, v1alpha1.ClusterConnected); {
	case c == nil:
		return None
	case c.Status == metav1.ConditionTrue:
		return "Connected"
	case c.Status == metav1.ConditionFalse:
		return "Offline"
	default:
		return c.Reason
	}
}
