package api

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/standing"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// table is what "kubectl get" shows of a kind.
type table struct {
	columns []column
	// cells must do without the object's spec.
	cells func(o object, now time.Time) []any
}

type column = metav1.TableColumnDefinition

// wide is the priority of a column that needs -o wide.
const wide = 1

var (
	nameColumn = column{Name: "Name", Type: "string", Format: "name"}
	ageColumn  = column{Name: "Age", Type: "string"}
)

var bundleTable = table{
	[]column{
		nameColumn,
		{Name: "Version", Type: "integer", Description: "Rises when the spec changes."},
		{Name: "Applied", Type: "string", Description: "Whether the agent has applied this version."},
		{Name: "Available", Type: "string", Description: "Whether its objects exist."},
		{Name: "Health", Type: "string", Description: "The health of its worst object."},
		{Name: "Reported", Type: "string", Description: "When its last status arrived."},
		ageColumn,
		{Name: "Message", Type: "string", Priority: wide, Description: "What is wrong, if anything."},
	},
	func(o object, now time.Time) []any {
		work := o.(*workv1.ManifestWork)
		b := standing.OfBundle(work, now)
		return []any{work.Name, work.Generation, b.Applied, b.Available, b.Health, b.Reported, standing.Age(now, work.CreationTimestamp), trouble(work)}
	},
}

func trouble(work *workv1.ManifestWork) string {
	for _, conditionType := range []string{v1alpha1.BundleDiverged, v1alpha1.BundleClusterOffline, workv1.WorkDeleting, bundle.ConditionContested} {
		if c := standing.Current(work, conditionType); c != nil && c.Status == metav1.ConditionTrue {
			return c.Message
		}
	}
	for _, conditionType := range []string{workv1.WorkApplied, bundle.ConditionHealthy, workv1.WorkAvailable} {
		if c := standing.Current(work, conditionType); c != nil && c.Status != metav1.ConditionTrue {
			return c.Message
		}
	}
	return standing.None
}

var clusterTable = table{
	[]column{
		nameColumn,
		{Name: "Link", Type: "string", Description: "Whether its agent is connected."},
		{Name: "Seen", Type: "string", Description: "When its agent was last heard."},
		{Name: "Bundles", Type: "integer"},
		{Name: "Behind", Type: "integer", Description: "The bundles whose newest version it has not acted on."},
		{Name: "Unhealthy", Type: "integer", Description: "The bundles that have failed or are not healthy."},
		ageColumn,
		{Name: "Diverged", Type: "integer", Priority: wide, Description: "The bundles of which it holds a version that the hub did not send."},
		{Name: "Agent", Type: "string", Priority: wide, Description: "The version of its agent."},
		{Name: "Kubernetes", Type: "string", Priority: wide, Description: "Its version of Kubernetes."},
	},
	func(o object, now time.Time) []any {
		cluster := o.(*v1alpha1.Cluster)
		c, counts := standing.OfCluster(cluster, now), cluster.Status.Bundles
		return []any{
			cluster.Name, c.Link, c.Seen, counts.Total, counts.Behind, counts.Unhealthy, standing.Age(now, cluster.CreationTimestamp),
			counts.Diverged, c.Agent, c.Kubernetes,
		}
	},
}

var namespaceTable = table{
	[]column{nameColumn, {Name: "Status", Type: "string"}, ageColumn},
	func(o object, now time.Time) []any {
		namespace := o.(*corev1.Namespace)
		return []any{namespace.Name, namespace.Status.Phase, standing.Age(now, namespace.CreationTimestamp)}
	},
}
