package specdiff

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/kinds"
	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// Pruned is an object that an edit deletes from the cluster.
type Pruned struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Precious is true of a Namespace, a CRD and a PersistentVolumeClaim: to apply
	// the manifest again does not bring back what went with it.
	Precious bool `json:"precious"`
}

// String returns a title such as "PersistentVolumeClaim shop/data".
func (p Pruned) String() string {
	return resourcemeta.Title(workv1.ManifestResourceMeta{Kind: p.Kind, Namespace: p.Namespace, Name: p.Name})
}

var preciousKinds = []schema.GroupKind{kinds.Namespace, kinds.CRD, kinds.PersistentVolumeClaim}

// Prunes returns the objects that the agent deletes when after replaces before, in the order of before.
// It takes the status of before, if there is one, for what the cluster knows of a kind. An object that
// another bundle keeps is among them, since that bundle may go at any time.
func Prunes(before, after *workv1.ManifestWork) ([]Pruned, error) {
	old, err := partsOf(before.Spec)
	if err != nil {
		return nil, err
	}
	now, err := partsOf(after.Spec)
	if err != nil {
		return nil, err
	}
	reported := before.Status.ResourceStatus.Manifests
	catalog := catalogOf(slices.Concat(old, now), reported)
	had, has := inventoryOf(old, catalog), inventoryOf(now, catalog)

	candidates := had.objects
	for _, m := range reported {
		// An agent that skips before still owns the Namespace or the CRD that before has dropped and spares.
		if o := place(identityOf(m), catalog); !had.lists[o.ResourceIdentifier] && had.needs(o) {
			candidates = append(candidates, o)
		}
	}
	var pruned []Pruned
	for _, o := range candidates {
		id := o.ResourceIdentifier
		if !has.lists[id] && !has.needs(o) && !bundle.Protects(before.Spec, id) && !bundle.Protects(after.Spec, id) {
			pruned = append(pruned, Pruned{o.Group, o.kind.Kind, o.Namespace, o.Name, slices.Contains(preciousKinds, o.kind)})
		}
	}
	return pruned, nil
}

func identityOf(m workv1.ManifestCondition) identity {
	return identity{schema.GroupKind{Group: m.ResourceMeta.Group, Kind: m.ResourceMeta.Kind}, m.ResourceMeta.Namespace, m.ResourceMeta.Name}
}

func catalogOf(parts []part, reported []workv1.ManifestCondition) kinds.Catalog {
	catalog := kinds.Catalog{}
	for _, m := range reported {
		info := kinds.Info{Resource: m.ResourceMeta.Resource, Scope: kinds.Namespaced}
		if m.ResourceMeta.Namespace == "" {
			info.Scope = kinds.Cluster
		}
		if kind := identityOf(m).kind; info.Resource != "" && catalog.Lookup(kind).Scope == kinds.Unknown {
			catalog[kind] = info
		}
	}
	for _, p := range parts {
		if p.kind == kinds.CRD {
			catalog.Define(p.content)
		}
	}
	return catalog
}
