package web

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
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
	overview
	// Revisions are the sequence numbers at which a page last changed. Those that are not recorded are at floor.
	floor, ofFleet, ofSets int64
	// ofStreams is as [store.FleetNews.Touched]; ofClusters has the last event of a cluster or any of its bundles.
	ofStreams  map[store.Scope]int64
	ofClusters map[string]int64
	// ofBundles has, for the name of a set, the last event of its bundles.
	ofBundles map[string]int64
}

// overview has rows in the order of their names. Its slices are replaced, never written to.
type overview struct {
	fleet []*clusterRow
	sets  []*setRow
}

// look returns the fleet, and a number that changes whenever the page of a scope does.
func (x *index) look(ctx context.Context, scope store.Scope) (_ overview, revision int64, _ error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	// Others are waiting for the same read, so it outlasts a viewer who leaves.
	if err := x.catchUp(context.WithoutCancel(ctx)); err != nil {
		return overview{}, 0, err
	}
	switch {
	case scope == everySet:
		revision = x.ofSets
	case scope.Set != "":
		revision = max(x.ofStreams[scope], x.ofBundles[scope.Set], x.ofFleet)
	case scope.Cluster == "":
		revision = x.ofFleet
	case scope.Bundle == "":
		revision = x.ofClusters[scope.Cluster]
	default:
		revision = max(x.ofStreams[scope], x.ofStreams[store.Scope{Cluster: scope.Cluster}])
	}
	return x.overview, max(revision, x.floor), nil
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
	sets, err := x.setsAfter(ctx, news)
	if err != nil {
		return err
	}
	x.head, x.changed = news.Head, changed
	if news.Whole {
		x.fleet, x.floor, x.ofStreams, x.ofClusters, x.ofBundles = nil, news.Head, map[store.Scope]int64{}, map[string]int64{}, map[string]int64{}
	}
	for scope, seq := range news.Touched {
		x.ofStreams[scope], x.ofClusters[scope.Cluster] = seq, max(seq, x.ofClusters[scope.Cluster])
		if scope.Set != "" {
			x.ofSets = max(seq, x.ofSets)
		} else if _, isOfSet := find(sets, scope.Bundle); isOfSet {
			x.ofBundles[scope.Bundle] = max(seq, x.ofBundles[scope.Bundle])
		}
	}

	rows := slices.Clone(x.fleet)
	for _, name := range news.Deleted {
		rows = without(rows, name)
	}
	for _, cluster := range news.Clusters {
		rows = with(rows, newClusterRow(cluster))
	}
	// Most statuses change no count. A search of the fleet finds sets too.
	if !slices.Equal(rows, x.fleet) || !slices.EqualFunc(sets, x.sets, func(a, b *setRow) bool { return a.text == b.text }) {
		x.ofFleet = news.Head
	}
	x.overview = overview{rows, sets}
	return nil
}

// setsAfter may read a set as it is later than the news, which the next news then touches again.
func (x *index) setsAfter(ctx context.Context, news store.FleetNews) (rows []*setRow, _ error) {
	if news.Whole {
		sets, _, err := x.store.List(ctx, store.Query{Kind: store.Sets, Brief: true})
		for _, set := range sets {
			rows = append(rows, newSetRow(set.(*v1alpha1.BundleSet)))
		}
		return rows, err
	}
	rows = slices.Clone(x.sets)
	for scope := range news.Touched {
		if scope.Set == "" {
			continue
		}
		switch set, err := x.store.GetSet(ctx, scope.Set); {
		case apierrors.IsNotFound(err):
			rows = without(rows, scope.Set)
		case err != nil:
			return nil, err
		default:
			rows = with(rows, newSetRow(set))
		}
	}
	return rows, nil
}

func find[T row](rows []T, name string) (at int, found bool) {
	return slices.BinarySearchFunc(rows, name, func(r T, name string) int { return strings.Compare(r.identity().Name, name) })
}

// with keeps a row that is the same as r.
func with[T row](rows []T, r T) []T {
	i, found := find(rows, r.identity().Name)
	if !found {
		return slices.Insert(rows, i, r)
	} else if !reflect.DeepEqual(rows[i], r) {
		rows[i] = r
	}
	return rows
}

func without[T row](rows []T, name string) []T {
	if i, found := find(rows, name); found {
		return slices.Delete(rows, i, i+1)
	}
	return rows
}
