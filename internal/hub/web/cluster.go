package web

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/history"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/standing"
)

// bundleRow is how a bundle stands. It holds no message of the agent's.
type bundleRow struct {
	named
	// Set is the one that it belongs to, if any.
	Link, Set       string
	Version         int32
	Applied, Health string
	// Cause is empty if it is healthy.
	Cause               string
	Committed, Reported time.Time
	counts              v1alpha1.BundleCounts
}

func newBundleRow(s store.Standing, cause string) *bundleRow {
	work := s.Outline()
	words := standing.OfBundle(work, time.Now())
	if standing.Current(work, v1alpha1.BundleClusterOffline) != nil {
		words.Health, _, _ = strings.Cut(words.Health, " ") // Its age would stand still on an open page.
	}
	return &bundleRow{
		named: newNamed(s.Name, work.Labels), Link: pathOf(store.Scope{Cluster: s.Cluster, Bundle: s.Name}), Version: s.Current.Version,
		Set: work.Labels[v1alpha1.SetLabel], Applied: words.Applied, Health: words.Health, Cause: cause,
		Committed: s.Current.Time, Reported: s.ReportedAt, counts: s.Counts(),
	}
}

func (r *bundleRow) urgency() int {
	switch {
	case r.counts.Unhealthy+r.counts.Diverged > 0:
		return 0
	case r.counts.Behind > 0:
		return 1
	}
	return 2
}

var bundleFilters = []filter[*bundleRow]{
	{"", "Bundles", plain, func(*bundleRow) bool { return true }},
	{"behind", "Behind", busy, func(r *bundleRow) bool { return r.counts.Behind > 0 }},
	{"unhealthy", "Unhealthy", bad, func(r *bundleRow) bool { return r.counts.Unhealthy > 0 }},
	{"diverged", "Diverged", odd, func(r *bundleRow) bool { return r.counts.Diverged > 0 }},
}

type clusterPage struct {
	Cluster  *clusterRow
	Bundles  listing[*bundleRow]
	Activity []event
}

func (d *Dashboard) cluster(ctx context.Context, v visit) (page, error) {
	i, found := find(v.fleet, v.scope.Cluster)
	if !found {
		return page{}, notFound(fmt.Sprintf("the hub has no cluster %.64q", v.scope.Cluster))
	}
	p := clusterPage{Cluster: v.fleet[i]}
	var rows []*bundleRow
	err := history.Survey(ctx, d.config.Store, v.scope.Cluster, d.config.Online(), func(s store.Standing, cause string) {
		rows = append(rows, newBundleRow(s, cause))
	})
	if err == nil {
		p.Bundles, err = list(rows, bundleFilters, v.here)
	}
	if err == nil {
		p.Activity, err = d.activity(ctx, v.scope)
	}
	return page{template: "cluster", Title: v.scope.Cluster, Body: p}, err
}
