package specdiff

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/kinds"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// placed is an object under the name that the agent and the bundle's rules have for it.
type placed struct {
	workv1.ResourceIdentifier
	kind  schema.GroupKind
	scope kinds.Scope
}

func place(id identity, catalog kinds.Catalog) placed {
	info := catalog.Lookup(id.kind)
	namespace := cmp.Or(id.namespace, metav1.NamespaceDefault)
	if info.Scope == kinds.Cluster {
		namespace = ""
	}
	return placed{workv1.ResourceIdentifier{Group: id.kind.Group, Resource: info.Resource, Namespace: namespace, Name: id.name}, id.kind, info.Scope}
}

// inventory is the objects of one version.
type inventory struct {
	objects []placed
	lists   map[workv1.ResourceIdentifier]bool
}

func inventoryOf(parts []part, catalog kinds.Catalog) inventory {
	v := inventory{lists: make(map[workv1.ResourceIdentifier]bool, len(parts))}
	for _, p := range parts {
		o := place(p.identity, catalog)
		v.objects, v.lists[o.ResourceIdentifier] = append(v.objects, o), true
	}
	return v
}

// needs reports whether outer is the Namespace or the CRD of one of the objects. One of
// an unknown kind does not count: the cluster may not serve it, or ignore its namespace.
func (v inventory) needs(outer placed) bool {
	return (outer.kind == kinds.Namespace || outer.kind == kinds.CRD) && slices.ContainsFunc(v.objects, func(inner placed) bool {
		return inner.scope != kinds.Unknown && bundle.Contains(outer.ResourceIdentifier, inner.ResourceIdentifier)
	})
}
