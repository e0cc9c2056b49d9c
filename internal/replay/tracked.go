package replay

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// cluster has the bundles of one agent by resource ID, which two sources may share.
type cluster struct {
	bundles     map[string][]*tracked
	hasSelected bool
}

// tracked is all that a replay remembers of a bundle.
type tracked struct {
	cluster, source, id, name string

	// entry is what the agent holds, or nil.
	entry *inbox.Entry
	// line and part are where the held spec came. isOmitted means that it came without its data.
	line, part     int
	isOmitted      bool
	sends          int
	isAcknowledged bool

	// status is the latest, or nil, and highestReported the highest version of any.
	status          *bundle.Status
	statusLine      int
	highestReported int32

	// hubState is set, with its version, while a hub's log knows better than the specs.
	hubState   string
	hubVersion int32
}

func (p *player) cluster(name string) *cluster {
	if p.clusters[name] == nil {
		p.clusters[name] = &cluster{bundles: map[string][]*tracked{}, hasSelected: p.Cluster == name && p.Bundle == ""}
	}
	return p.clusters[name]
}

func (c *cluster) find(h bundle.Header) *tracked {
	if i := slices.IndexFunc(c.bundles[h.ID], func(t *tracked) bool { return t.source == h.Source }); i >= 0 {
		return c.bundles[h.ID][i]
	}
	return nil
}

func (c *cluster) holds(id string) bool {
	return slices.ContainsFunc(c.bundles[id], func(t *tracked) bool { return t.entry != nil })
}

func (p *player) track(clusterName string, h bundle.Header) *tracked {
	c := p.cluster(clusterName)
	t := c.find(h)
	if t == nil {
		t = &tracked{cluster: clusterName, source: h.Source, id: h.ID}
		c.bundles[h.ID] = append(c.bundles[h.ID], t)
	}
	t.name = cmp.Or(t.name, h.Name)
	c.hasSelected = c.hasSelected || p.isSelected(t)
	return t
}

func (p *player) isSelected(t *tracked) bool { return p.selects(t.cluster, t.name, t.id) }

func (t *tracked) nameOrID() string { return cmp.Or(t.name, t.id) }

// acknowledges reports whether a status shows that the agent has got a spec, or has gone past it.
func acknowledges(s bundle.Status, spec bundle.Spec) bool {
	if _, isLost := heartbeat.Lost(s.Header); isLost || s.Version != spec.Version {
		return !isLost && s.Version > spec.Version
	}
	// During a delete, OCM's agent goes on echoing the digest before it.
	isOfDelete := s.IsDeleted() || meta.IsStatusConditionTrue(s.Work.Conditions, workv1.WorkDeleting)
	return spec.Digest() == "" || s.Digest() == spec.Digest() || (spec.IsDelete() && isOfDelete)
}
