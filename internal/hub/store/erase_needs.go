package store

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// need is a reason why some blobs must stay whole: the hub may yet send them, or make something of them that it sends.
type need struct {
	stream, reason string
	blobs          []string
}

// presentState is what the objects have now.
type presentState struct {
	needs []need
	// values has the Secret's in the current version of each object, by stream.
	values map[string]sets.Set[string]
	// statuses has the blobs of those that speak of a bundle's current version.
	statuses sets.Set[string]
}

type stocktaker struct {
	view
	presentState
	search *search
}

func (s *search) present(v view) (presentState, error) {
	t := stocktaker{v, presentState{values: map[string]sets.Set[string]{}, statuses: sets.New[string]()}, s}
	all, err := loadAll[*Set](v, setsTable, "")
	courses := map[string]Course{}
	for i := 0; err == nil && i < len(all); i++ {
		if all[i].Exists {
			courses[all[i].Name], err = all[i].Course, t.takeSet(all[i])
		}
	}
	if err != nil {
		return t.presentState, err
	}
	clusters, err := loadAll[*cluster](v, clustersTable, "")
	for i := 0; err == nil && i < len(clusters); i++ {
		err = t.takeCluster(clusters[i], courses)
	}
	return t.presentState, err
}

func (t *stocktaker) setCurrent(stream string, held []holding, err error) error {
	t.values[stream] = sets.New[string]()
	for i := 0; err == nil && i < len(held); i++ {
		err = t.search.values(t.view, held[i], func(value string, _ cut) { t.values[stream].Insert(value) })
	}
	return err
}

func (t *stocktaker) takeSet(set *Set) error {
	stream := setStream + set.Name
	roles := map[Origin]string{set.Stable: "the stable one, until a later rollout completes"}
	roles[set.Target] = "the current one"
	for o, role := range roles {
		manifests, err := t.search.manifestsOf(t.view, o.Template)
		if err != nil {
			return err
		}
		t.needs = append(t.needs, need{stream, fmt.Sprintf("revision %d is %s", o.Revision, role), append(slices.Clip(manifests), o.Template)})
	}
	held, err := t.search.inBlob(t.view, stream, set.Target.Template)
	return t.setCurrent(stream, held, err)
}

func (t *stocktaker) takeCluster(c *cluster, courses map[string]Course) error {
	if !c.Exists {
		return nil
	}
	stream := clusterStream + c.Name
	t.needs = append(t.needs, need{stream, "it is among its current values", []string{c.Values}})
	held, err := t.search.inBlob(t.view, stream, c.Values)
	if err := t.setCurrent(stream, held, err); err != nil {
		return err
	}
	bundles, err := t.Bundles(c.Name)
	for i := 0; err == nil && i < len(bundles); i++ {
		err = t.takeBundle(bundles[i], courses[bundles[i].Name])
	}
	return err
}

func (t *stocktaker) takeBundle(b *Bundle, ofSet Course) error {
	stream := bundleStream + bundleKey(b.Cluster, b.Name)
	keep := func(r Revision, why string) {
		t.needs = append(t.needs, need{stream, fmt.Sprintf("version %d %s", r.Version, why), append(slices.Clip(r.Manifests), r.Values, r.Origin.Template)})
	}
	for _, r := range b.Earlier {
		keep(r, "has yet to reach the cluster, before a later one may")
	}
	if b.Current.Delete { // That is sent without its manifests.
		return nil
	}
	keep(b.Current, "is the current one")
	if b.isOwned() && !b.Received && b.Held.Version != 0 && (ofSet.Stable == Origin{} || ofSet.Stable.Revision < b.Held.Origin.Revision) {
		r, err := t.revision(b, b.Held.Version)
		if err != nil {
			return err
		}
		keep(r, "is what a halt goes back to, until the cluster has received a later one")
	}
	if b.Report.Version == b.Current.Version {
		t.statuses.Insert(b.Report.Whole)
	}
	held, err := t.search.inRevision(t.view, b.Current)
	return t.setCurrent(stream, held, err)
}
