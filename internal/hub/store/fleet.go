package store

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// followedEvents take about as long to read as a large fleet does.
const followedEvents = 4096

// FleetNews brings a copy of the clusters, with their counts, up to a sequence number.
type FleetNews struct {
	Head int64
	// Whole means that Clusters has them all, and that anything may have changed.
	Whole    bool
	Clusters []*v1alpha1.Cluster
	Deleted  []string
	// Touched has the last event of each bundle and set that had one. That of a cluster itself has no Bundle.
	Touched map[Scope]int64
}

// FleetSince reads only the clusters that the events after a sequence number have touched. After 0, very many,
// or a number that the log has lost, it reads all.
func (s *Store) FleetSince(ctx context.Context, after int64) (FleetNews, error) {
	return read(ctx, s, func(v view) (FleetNews, error) {
		head, err := v.reader.Head()
		if err != nil {
			return FleetNews{}, err
		}
		if after > 0 && after <= head && head-after <= followedEvents {
			if news, err := v.touchedClusters(after, head); !errors.Is(err, errRebuilt) {
				return news, err
			}
		}
		return v.allClusters(head)
	})
}

func (v view) allClusters(head int64) (FleetNews, error) {
	news, summaries := FleetNews{Head: head, Whole: true}, map[string]Summary{}
	rows, err := v.reader.Scan(summariesTable, "") // One scan costs a fraction of a query for each.
	for i := 0; err == nil && i < len(rows); i++ {
		var s Summary
		err = decodeRow(summariesTable, rows[i], &s)
		summaries[rows[i].Key] = s
	}
	if err != nil {
		return news, err
	}
	clusters, err := loadAll[*cluster](v, clustersTable, "")
	for i := 0; err == nil && i < len(clusters); i++ {
		err = news.add(v, clusters[i], summaries[clusters[i].Name])
	}
	return news, err
}

func (v view) touchedClusters(after, head int64) (FleetNews, error) {
	news, names := FleetNews{Head: head, Touched: map[Scope]int64{}}, sets.New[string]()
	for after < head {
		events, err := v.reader.Headlines(after, eventsPerRead)
		if err != nil {
			return news, err
		} else if len(events) == 0 {
			break
		}
		for _, e := range events {
			if after = e.Seq; e.Type == HubRebuilt {
				return news, errRebuilt
			} else if scope := scopeOf(e.Stream); scope.Cluster != "" {
				news.Touched[scope] = e.Seq
				names.Insert(scope.Cluster)
			} else if scope.Set != "" {
				news.Touched[scope] = e.Seq
			}
		}
	}
	for name := range names {
		c, err := v.cluster(name)
		s, summaryErr := v.summary(name)
		if err = errors.Join(err, summaryErr); err == nil {
			err = news.add(v, c, s)
		}
		if err != nil {
			return news, err
		}
	}
	return news, nil
}

func (n *FleetNews) add(v view, c *cluster, s Summary) error {
	if !c.Exists {
		n.Deleted = append(n.Deleted, c.Name)
		return nil
	}
	c.abridge()
	rendered, err := v.renderClusterWith(c, s)
	n.Clusters = append(n.Clusters, rendered)
	return err
}

// scopeOf is empty for the hub's own stream.
func scopeOf(stream string) (scope Scope) {
	if key, isBundle := strings.CutPrefix(stream, bundleStream); isBundle {
		scope.Cluster, scope.Bundle = splitKey(key)
	} else if name, isCluster := strings.CutPrefix(stream, clusterStream); isCluster {
		scope.Cluster = name
	} else if name, isSet := strings.CutPrefix(stream, setStream); isSet {
		scope.Set = name
	}
	return scope
}
