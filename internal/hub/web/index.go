package web

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/spokewire/spokewire/internal/hub/store"
)

// index is the fleet in memory, shared by all viewers. Whoever looks first after an event
// reads the clusters that it touched, so with no viewer it costs nothing.
type index struct {
	store *store.Store

	mu   sync.Mutex
	head int64
	// changed is that of the store at head. The store has another after each event.
	changed <-chan struct{}
	// rows are in the order of their names. The slice is replaced, never written to.
	rows []*clusterRow
	// Revisions are the sequence numbers at which a page last changed. Those that are not recorded are at floor.
	floor, ofFleet int64
	// ofStreams is as [store.FleetNews.Touched]; ofClusters has the last event of a cluster or any of its bundles.
	ofStreams  map[store.Scope]int64
	ofClusters map[string]int64
}

// look returns the fleet, and a number that changes whenever the page of a scope does.
func (x *index) look(ctx context.Context, scope store.Scope) (_ []*clusterRow, revision int64, _ error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	// Others are waiting for the same read, so it outlasts a viewer who leaves.
	if err := x.catchUp(context.WithoutCancel(ctx)); err != nil {
		return nil, 0, err
	}
	switch {
	case scope.Cluster == "":
		revision = x.ofFleet
	case scope.Bundle == "":
		revision = x.ofClusters[scope.Cluster]
	default:
		revision = max(x.ofStreams[scope], x.ofStreams[store.Scope{Cluster: scope.Cluster}])
	}
	return x.rows, max(revision, x.floor), nil
}

func (x *index) catchUp(ctx context.Context) error {
	changed := x.store.Changed()
	if changed == x.changed {
		return nil
	}
	news, err := x.store.FleetSince(ctx, x.head)
	if err != nil {
		return err
	}
	x.head, x.changed = news.Head, changed
	if news.Whole {
		x.rows, x.floor, x.ofStreams, x.ofClusters = nil, news.Head, map[store.Scope]int64{}, map[string]int64{}
	}
	for scope, seq := range news.Touched {
		x.ofStreams[scope], x.ofClusters[scope.Cluster] = seq, max(seq, x.ofClusters[scope.Cluster])
	}

	rows := slices.Clone(x.rows)
	for _, name := range news.Deleted {
		if i, found := findCluster(rows, name); found {
			rows = slices.Delete(rows, i, i+1)
		}
	}
	for _, cluster := range news.Clusters {
		r := newClusterRow(cluster)
		if i, found := findCluster(rows, r.Name); !found {
			rows = slices.Insert(rows, i, r)
		} else if !reflect.DeepEqual(rows[i], r) {
			rows[i] = r
		}
	}
	if !slices.Equal(rows, x.rows) { // Most statuses change no count.
		x.rows, x.ofFleet = rows, news.Head
	}
	return nil
}

func findCluster(rows []*clusterRow, name string) (at int, found bool) {
	return slices.BinarySearchFunc(rows, name, func(r *clusterRow, name string) int { return strings.Compare(r.Name, name) })
}
