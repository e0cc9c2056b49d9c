package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Roll is a set with its members, by name.
type Roll struct {
	Set     *Set
	Members []*Member
	// Fault is why the members cannot be read, if that is so.
	Fault error
	// Changed is raised by each update that touches the roll.
	Changed bool
	roster  *roster
}

// Rolls is a copy of every set and its members, which follows the log.
type Rolls struct {
	ByName map[string]*Roll
	head   int64
}

// ReadRoll returns one set with its members.
func (s *Store) ReadRoll(ctx context.Context, name string) (*Roll, error) {
	return read(ctx, s, func(v view) (*Roll, error) {
		set, err := v.existingSet(name, Preconditions{})
		if err != nil {
			return nil, err
		}
		roll, clusters := newRoll(set), &clusterCache{view: v}
		return roll, roll.readAll(clusters)
	})
}

func newRoll(set *Set) *Roll { return &Roll{Set: set, Changed: true, roster: newRoster(set)} }

// UpdateRolls brings the copy up to date. It reads the members that the new events have touched, and all of an edited set.
func (s *Store) UpdateRolls(ctx context.Context, rolls *Rolls) error {
	head, err := read(ctx, s, func(v view) (int64, error) {
		head, err := v.reader.Head()
		if err != nil {
			return 0, err
		}
		news := errRebuilt // Without sets, nothing but a new one matters.
		var touched touchedRolls
		if len(rolls.ByName) > 0 {
			touched, news = v.touchedRolls(rolls, head)
		}
		if errors.Is(news, errRebuilt) {
			var names []string
			names, news = v.reader.Keys(setsTable)
			rolls.ByName, touched = map[string]*Roll{}, touchedRolls{sets: sets.New(names...)}
		}
		if news != nil {
			return 0, news
		}
		return head, rolls.update(v, touched)
	})
	if err == nil {
		rolls.head = head
	}
	return err
}

type touchedRolls struct {
	sets, clusters sets.Set[string]
	// bundles has clusters by the name of a set.
	bundles map[string]sets.Set[string]
}

func (v view) touchedRolls(rolls *Rolls, head int64) (touchedRolls, error) {
	t := touchedRolls{sets.New[string](), sets.New[string](), map[string]sets.Set[string]{}}
	for after := rolls.head; after < head; {
		events, err := v.reader.Headlines(after, eventsPerRead)
		if err != nil || len(events) == 0 {
			return t, err
		}
		for _, e := range events {
			switch scope := scopeOf(e.Stream); {
			case e.Type == HubRebuilt:
				return t, errRebuilt
			case scope.Set != "":
				t.sets.Insert(scope.Set)
			case scope.Cluster != "" && scope.Bundle == "":
				t.clusters.Insert(scope.Cluster)
			case rolls.ByName[scope.Bundle] != nil && e.Type != BundleSent:
				if t.bundles[scope.Bundle] == nil {
					t.bundles[scope.Bundle] = sets.New[string]()
				}
				t.bundles[scope.Bundle].Insert(scope.Cluster)
			}
			after = e.Seq
		}
	}
	return t, nil
}

// update leaves what goes wrong with one set's members to that set, which reads them all again the next time.
func (rolls *Rolls) update(v view, touched touchedRolls) error {
	clusters, fresh := &clusterCache{view: v}, sets.New[string]()
	for name := range touched.sets {
		set, err := v.set(name)
		switch roll := rolls.ByName[name]; {
		case err != nil:
			return err
		case !set.Exists:
			delete(rolls.ByName, name)
		case roll == nil || roll.Set.Generation != set.Generation:
			rolls.ByName[name] = newRoll(set)
			fresh.Insert(name)
		default:
			roll.Changed = roll.Changed || roll.Set.Decided != set.Decided
			roll.Set, roll.roster.set = set, set
		}
	}
	for _, name := range slices.Sorted(maps.Keys(rolls.ByName)) {
		if roll := rolls.ByName[name]; fresh.Has(name) || roll.Fault != nil {
			roll.Fault = roll.readAll(clusters)
		} else {
			roll.Fault = roll.readSome(clusters, touched.clusters, touched.bundles[name])
		}
	}
	return nil
}

func (r *Roll) readAll(clusters *clusterCache) error {
	all, err := clusters.every()
	r.Members, r.Changed = nil, true
	for i := 0; err == nil && i < len(all); i++ {
		var m *Member
		if m, _, err = r.roster.member(clusters.view, all[i]); m != nil {
			r.Members = append(r.Members, m)
		}
	}
	return err
}

func (r *Roll) readSome(clusters *clusterCache, ofCluster, ofBundle sets.Set[string]) (err error) {
	for name := range ofCluster.Union(ofBundle) {
		var c *cluster
		i, known := slices.BinarySearchFunc(r.Members, name, func(m *Member, name string) int { return strings.Compare(m.Cluster, name) })
		if known && !ofCluster.Has(name) {
			c = r.Members[i].cluster
		} else if c, err = clusters.one(name); err != nil {
			return err
		}
		m, _, err := r.roster.member(clusters.view, c)
		switch {
		case err != nil:
			return err
		case m == nil && !known:
			continue
		case m == nil:
			r.Members = slices.Delete(r.Members, i, i+1)
		case known:
			before := r.Members[i]
			m.WasHealthy = (before.Healthy || before.WasHealthy) && before.Origin.Template == m.Origin.Template
			r.Members[i] = m
		default:
			r.Members = slices.Insert(r.Members, i, m)
		}
		r.Changed = true
	}
	return nil
}

// clusterCache reads each cluster once for all sets.
type clusterCache struct {
	view
	all  []*cluster
	some map[string]*cluster
}

func (c *clusterCache) every() (_ []*cluster, err error) {
	if c.all == nil {
		if c.all, err = loadAll[*cluster](c.view, clustersTable, ""); err != nil {
			c.all = nil
		}
	}
	return c.all, err
}

func (c *clusterCache) one(name string) (*cluster, error) {
	if known := c.some[name]; known != nil {
		return known, nil
	}
	found, err := c.cluster(name)
	if c.some == nil {
		c.some = map[string]*cluster{}
	}
	if err == nil {
		c.some[name] = found
	}
	return found, err
}
