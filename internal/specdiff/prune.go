package specdiff

import (
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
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

// Versions reads an earlier version of a bundle.
type Versions func(version int32) (*workv1.ManifestWork, error)

// Prunes returns the objects that the agent deletes when after replaces before, in the order of before.
// It takes the status of before, if there is one, for what the cluster knows of a kind. An object that
// another bundle keeps is among them, since that bundle may go at any time.
func Prunes(before, after *workv1.ManifestWork, earlier Versions) ([]Pruned, error) {
	old, err := partsOf(before.Spec)
	if err != nil {
		return nil, err
	}
	now, err := partsOf(after.Spec)
	if err != nil {
		return nil, err
	}
	var containers []part
	if vacates(old, now) {
		if containers, err = unsettledContainers(before, earlier); err != nil {
			return nil, err
		}
	}
	reported := before.Status.ResourceStatus.Manifests
	catalog := catalogOf(slices.Concat(containers, old, now), reported)
	had, has := inventoryOf(old, catalog), inventoryOf(now, catalog)

	candidates := had.objects
	held := inventoryOf(containers, catalog).objects
	for _, m := range reported {
		held = append(held, place(identityOf(m), catalog))
	}
	for _, o := range held {
		// An agent that skips before still owns the Namespace or the CRD that before has dropped and spares.
		if !had.lists[o.ResourceIdentifier] && had.needs(o) {
			candidates, had.lists[o.ResourceIdentifier] = append(candidates, o), true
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

// vacates reports whether an edit takes the last object out of a namespace, or the last of a kind.
func vacates(old, now []part) bool {
	inUse := sets.New[identity]()
	for _, p := range now {
		inUse.Insert(identity{kind: p.kind}, identity{namespace: p.namespace})
	}
	return slices.ContainsFunc(old, func(p part) bool { return !inUse.HasAll(identity{kind: p.kind}, identity{namespace: p.namespace}) })
}

// unsettledContainers returns the Namespaces and CRDs of the earlier versions that the cluster may be running unknown to the hub.
func unsettledContainers(work *workv1.ManifestWork, earlier Versions) (containers []part, _ error) {
	oldest := int64(1)
	if applied := meta.FindStatusCondition(work.Status.Conditions, workv1.WorkApplied); applied != nil && applied.Reason != v1alpha1.ReasonUndeliverable {
		oldest = max(oldest, applied.ObservedGeneration)
	}
	for number := work.Generation - 1; number >= oldest; number-- {
		version, err := earlier(int32(number))                                             //nolint:gosec // A generation is a version.
		if apierrors.IsNotFound(err) || (err == nil && version.DeletionTimestamp != nil) { // An overrule, or another use of the name.
			break
		} else if err != nil {
			return nil, err
		}
		parts, err := partsOf(version.Spec)
		if err != nil {
			return nil, err
		}
		for _, p := range parts {
			if (p.kind == kinds.Namespace || p.kind == kinds.CRD) && !bundle.Protects(version.Spec, place(p.identity, nil).ResourceIdentifier) {
				containers = append(containers, p)
			}
		}
	}
	return containers, nil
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
