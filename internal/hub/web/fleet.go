package web

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/standing"
)

// clusterRow is all that the dashboard shows of a cluster itself.
type clusterRow struct {
	named
	Link, Agent, Kubernetes string
	// Since is when the link came up, or when an offline cluster was last seen.
	Since   time.Time
	Bundles v1alpha1.BundleCounts
	// Warnings are its conditions other than Connected, and Enrolled unless that keeps it from being served.
	Warnings []metav1.Condition
}

func newClusterRow(cluster *v1alpha1.Cluster) *clusterRow {
	words := standing.OfCluster(cluster, time.Time{})
	r := &clusterRow{named: newNamed(cluster.Name, cluster.Labels), Link: words.Link, Agent: words.Agent, Kubernetes: words.Kubernetes, Bundles: cluster.Status.Bundles}
	for _, c := range cluster.Status.Conditions {
		switch {
		case c.Type == v1alpha1.ClusterEnrolled && (c.Status == metav1.ConditionTrue || c.Reason == v1alpha1.ReasonNoKeys):
		case c.Type != v1alpha1.ClusterConnected:
			r.Warnings = append(r.Warnings, c)
		case c.Status == metav1.ConditionTrue:
			r.Since = c.LastTransitionTime.Time
		case c.Status == metav1.ConditionFalse && cluster.Status.LastSeen != nil:
			r.Since = cluster.Status.LastSeen.Time
		}
	}
	return r
}

// IsConnected is false for an agent without heartbeats, and so is isAway.
func (r *clusterRow) IsConnected() bool { return toneOf(r.Link) == good }
func (r *clusterRow) isAway() bool      { return toneOf(r.Link) == away }

func (r *clusterRow) urgency() int {
	switch {
	case r.Bundles.Unhealthy+r.Bundles.Diverged+len(r.Warnings) > 0:
		return 0
	case r.isAway():
		return 1
	case r.Bundles.Behind > 0:
		return 2
	}
	return 3
}

var clusterFilters = []filter[*clusterRow]{
	{"", "Clusters", plain, func(*clusterRow) bool { return true }},
	{"connected", "Connected", good, (*clusterRow).IsConnected},
	{"away", "Not connected", away, (*clusterRow).isAway},
	{"behind", "Behind", busy, func(r *clusterRow) bool { return r.Bundles.Behind > 0 }},
	{"unhealthy", "Unhealthy", bad, func(r *clusterRow) bool { return r.Bundles.Unhealthy > 0 }},
	{"diverged", "Diverged", odd, func(r *clusterRow) bool { return r.Bundles.Diverged > 0 }},
}

type fleetPage struct {
	listing[*clusterRow]
	Sets some[*setRow]
}

func (d *Dashboard) fleet(_ context.Context, v visit) (page, error) {
	clusters, err := list(v.fleet, clusterFilters, v.here)
	return page{template: "fleet", Title: "Fleet", Body: fleetPage{clusters, setsFound(v.sets, v.here.Get("q"))}}, err
}
