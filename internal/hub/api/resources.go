package api

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/bundle/rules"
)

// object is what the API's types have in common.
type object interface {
	metav1.Object
	GetObjectKind() schema.ObjectKind
}

type writeFunc func(context.Context, store.Request, object) (object, error)

// resource ties a kind to its commands in the store.
type resource struct {
	gvk        schema.GroupVersionKind
	plural     string
	shortNames []string
	namespaced bool
	kind       store.Kind

	empty          func() object
	warnings       func(object) []string
	get            func(ctx context.Context, namespace, name string) (object, error)
	create, update writeFunc
	delete         func(c call, r store.Request, p store.Preconditions) (object, error)
	// refresh adds soft state to an object that is read.
	refresh func(metav1.Object)
}

func writing[T object](command func(context.Context, store.Request, T) (T, error)) writeFunc {
	return func(ctx context.Context, r store.Request, o object) (object, error) { return command(ctx, r, o.(T)) }
}

func (s *server) bundles() resource {
	return resource{
		gvk:    v1alpha1.BundleKind,
		plural: "manifestworks", shortNames: []string{"mw"}, namespaced: true, kind: store.Bundles,
		empty: func() object { return &workv1.ManifestWork{} },
		warnings: func(o object) []string {
			return append(metadataWarnings(o), specWarnings(o.(*workv1.ManifestWork).Spec)...)
		},
		create: writing(s.Store.CreateBundle),
		update: writing(s.Store.UpdateBundle),
		get: func(ctx context.Context, cluster, name string) (object, error) {
			return s.Store.GetBundle(ctx, cluster, name)
		},
		delete: func(c call, r store.Request, p store.Preconditions) (object, error) {
			return s.Store.DeleteBundle(c.Context(), r, c.PathValue("namespace"), c.PathValue("name"), p)
		},
		refresh: func(metav1.Object) {},
	}
}

func (s *server) clusters() resource {
	return resource{
		gvk: v1alpha1.GroupVersion.WithKind("Cluster"), plural: "clusters", kind: store.Clusters,
		empty:    func() object { return &v1alpha1.Cluster{} },
		warnings: metadataWarnings,
		create:   writing(s.Store.CreateCluster),
		update:   writing(s.Store.UpdateCluster),
		get:      func(ctx context.Context, _, name string) (object, error) { return s.Store.GetCluster(ctx, name) },
		delete: func(c call, r store.Request, p store.Preconditions) (object, error) {
			return s.Store.DeleteCluster(c.Context(), r, c.PathValue("name"), v1alpha1.Removal(c.URL.Query().Get(v1alpha1.RemovalParameter)), p)
		},
		refresh: func(o metav1.Object) {
			if seen := s.LastSeen(o.GetName()); !seen.IsZero() {
				o.(*v1alpha1.Cluster).Status.LastSeen = new(metav1.NewTime(seen))
			}
		},
	}
}

func metadataWarnings(o object) (warnings []string) {
	// Files exported from OCM carry its finalizer, whose job the delete handshake does.
	if slices.ContainsFunc(o.GetFinalizers(), func(f string) bool { return f != workv1.ManifestWorkFinalizer }) {
		warnings = append(warnings, "metadata.finalizers: the hub does not keep finalizers")
	}
	if len(o.GetOwnerReferences()) > 0 {
		warnings = append(warnings, "metadata.ownerReferences: the hub does not keep owner references")
	}
	return warnings
}

// specWarnings names what is valid, and delivered, but does not do what its author may expect.
func specWarnings(work workv1.ManifestWorkSpec) (warnings []string) {
	if work.DeleteOption != nil {
		warnings = append(warnings, deleteWarnings(*work.DeleteOption)...)
	}
	if work.DeleteOption != nil && work.DeleteOption.TTLSecondsAfterFinished != nil && !slices.ContainsFunc(work.ManifestConfigs, bundle.CanComplete) {
		warnings = append(warnings, "spec.deleteOption.ttlSecondsAfterFinished: no condition rule sets Complete, so the bundle never finishes")
	}
	for _, config := range work.ManifestConfigs {
		warnings = append(warnings, ruleWarnings(config.ConditionRules)...)
		if strategy := config.UpdateStrategy; strategy != nil && strategy.ServerSideApply != nil {
			warnings = append(warnings, ignoreWarnings(*strategy)...)
		}
	}
	return warnings
}

func ruleWarnings(conditionRules []workv1.ConditionRule) (warnings []string) {
	for _, rule := range conditionRules {
		switch {
		case rule.Type == workv1.WellKnownConditionsType && rule.Condition != workv1.ManifestComplete:
			warnings = append(warnings, "conditionRules: WellKnownConditions knows only the condition Complete")
		case rule.Type == workv1.CelConditionExpressionsType && len(rule.CelExpressions) == 0:
			warnings = append(warnings, "conditionRules: a CEL rule without celExpressions is always True")
		}
	}
	return warnings
}

// ignoreWarnings refuses nothing: OCM has a condition for a malformed expression, which fails its manifests alone.
func ignoreWarnings(strategy workv1.UpdateStrategy) (warnings []string) {
	for _, ignored := range strategy.ServerSideApply.IgnoreFields {
		if strategy.Type != workv1.UpdateStrategyTypeServerSideApply {
			return []string{"ignoreFields: they count only under the strategy ServerSideApply"}
		}
		if _, err := rules.CompileSelector(ignored.JSONPaths, ignored.JSONPointers, ignored.JQPathExpressions); err != nil {
			warnings = append(warnings, "ignoreFields: the agent will not apply the manifests that they are for: "+err.Error())
		}
	}
	return warnings
}

func deleteWarnings(option workv1.DeleteOption) (warnings []string) {
	orphaning := ptr.Deref(option.SelectivelyOrphan, workv1.SelectivelyOrphan{}).OrphaningRules
	switch {
	case option.PropagationPolicy == workv1.DeletePropagationPolicyTypeForeground && len(orphaning) > 0:
		warnings = append(warnings, "orphaningRules: they count only under SelectivelyOrphan, so every object goes with the bundle")
	case option.PropagationPolicy != workv1.DeletePropagationPolicyTypeSelectivelyOrphan:
	case len(orphaning) == 0:
		warnings = append(warnings, "orphaningRules: there are none, so every object goes with the bundle")
	case slices.ContainsFunc(orphaning, func(rule workv1.OrphaningRule) bool { return strings.Contains(rule.Namespace+rule.Name, "*") }):
		warnings = append(warnings, "orphaningRules: * is no wildcard here; name each object that is to stay")
	}
	return warnings
}
