package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/kinds"
)

// PlainOptions say for plain manifests what a ManifestWork says itself.
type PlainOptions struct {
	// Namespace is for the objects that need one and have none.
	Namespace string
	// CreateNamespace adds it to the bundle, which leaves it behind.
	CreateNamespace bool
	// Strategy is server-side apply if empty.
	Strategy workv1.UpdateStrategyType
	Force    bool
}

func (p PlainOptions) refuseForWorks() error {
	switch {
	case p.Namespace != "" || p.CreateNamespace:
		return errors.New("--namespace and --create-namespace are for plain manifests; a ManifestWork's own namespace is its cluster, which --cluster gives")
	case p.Strategy != "":
		return errors.New("--strategy is for plain manifests; in a ManifestWork, set updateStrategy.type")
	case p.Force:
		return errors.New("--force-conflicts is for plain manifests; in a ManifestWork, set updateStrategy.serverSideApply.force")
	}
	return nil
}

func (p PlainOptions) updateStrategy() (*workv1.UpdateStrategy, error) {
	strategy := &workv1.UpdateStrategy{Type: cmp.Or(p.Strategy, workv1.UpdateStrategyTypeServerSideApply)}
	switch {
	case p.CreateNamespace && strategy.Type == workv1.UpdateStrategyTypeReadOnly:
		return nil, errors.New("--strategy ReadOnly creates nothing; leave out --create-namespace")
	case p.Force && strategy.Type != workv1.UpdateStrategyTypeServerSideApply:
		return nil, fmt.Errorf("--force-conflicts is for server-side apply; leave it out with --strategy %s", strategy.Type)
	case p.Force:
		strategy.ServerSideApply = &workv1.ServerSideApplyConfig{Force: true}
	}
	return strategy, nil
}

// wellKnownKinds have feedback that needs no paths.
var wellKnownKinds = []schema.GroupKind{{Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "DaemonSet"}, {Group: "batch", Kind: "Job"}, {Kind: "Pod"}}

// wrap makes one bundle that applies the documents and reports what is well known of them.
func (o Options) wrap(documents []document) (b Bundle, _ error) {
	strategy, err := o.Plain.updateStrategy()
	if err != nil {
		return b, err
	}
	catalog := catalogOf(documents)
	if err := o.fillNamespaces(documents, catalog); err != nil {
		return b, err
	}
	o.warnOfExports(documents)
	b.ManifestWork = &workv1.ManifestWork{}
	b.SetGroupVersionKind(v1alpha1.BundleKind)
	b.Namespace, b.Name, b.title = o.Cluster, o.Name, "bundle "+o.Name
	for _, d := range documents {
		b.manifests = append(b.manifests, d.place)
	}

	documents = append(documents, o.Plain.missingNamespace(documents)...)
	configured := map[schema.GroupKind]bool{}
	for _, d := range documents {
		unstructured.RemoveNestedField(d.Object, "metadata", "managedFields")
		var m workv1.Manifest
		if m.Raw, err = json.Marshal(d.Object); err != nil {
			return b, fmt.Errorf("%s: %w", d.place, err)
		}
		b.Spec.Workload.Manifests = append(b.Spec.Workload.Manifests, m)
		if kind := d.groupKind(); !configured[kind] {
			configured[kind] = true
			b.Spec.ManifestConfigs = append(b.Spec.ManifestConfigs, configFor(kind, catalog, strategy))
		}
	}
	b.Spec.DeleteOption = orphaning(documents, catalog)
	o.warnOfGuesses(documents, catalog)
	return b, nil
}

func catalogOf(documents []document) kinds.Catalog {
	catalog := kinds.Catalog{}
	for _, d := range documents {
		if d.groupKind() == kinds.CRD {
			crd, _ := json.Marshal(d.Object) // A failure shows when it is wrapped.
			catalog.Define(crd)
		}
	}
	return catalog
}

func configFor(kind schema.GroupKind, catalog kinds.Catalog, strategy *workv1.UpdateStrategy) workv1.ManifestConfigOption {
	config := workv1.ManifestConfigOption{
		ResourceIdentifier: workv1.ResourceIdentifier{Group: kind.Group, Resource: catalog.Lookup(kind).Resource, Namespace: "*", Name: "*"},
		UpdateStrategy:     strategy.DeepCopy(),
	}
	if slices.Contains(wellKnownKinds, kind) {
		config.FeedbackRules = []workv1.FeedbackRule{{Type: workv1.WellKnownStatusType}}
	}
	return config
}

// warnOfGuesses speaks up only where a wrong plural would have an object overwritten or deleted.
func (o Options) warnOfGuesses(documents []document, catalog kinds.Catalog) {
	spares := o.Plain.Strategy == workv1.UpdateStrategyTypeReadOnly || o.Plain.Strategy == workv1.UpdateStrategyTypeCreateOnly
	warned := map[schema.GroupKind]bool{}
	for _, d := range documents {
		kind := d.groupKind()
		if info := catalog.Lookup(kind); info.Scope == kinds.Unknown && (spares || d.isKept()) && !warned[kind] {
			warned[kind] = true
			o.warnf("%s: the input has no CRD for %s, so its plural is taken to be %q; if it is another, its objects are updated and deleted like any other: write a ManifestWork",
				d.place, kind, info.Resource)
		}
	}
}
