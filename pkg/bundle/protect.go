package bundle

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
)

// permanentNamespaces are those that the API server refuses to delete.
var permanentNamespaces = []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic}

// Protects reports whether an object must outlive the bundle: it is orphaned or only
// read, it [Contains] an orphan, or it cannot be deleted.
func Protects(work workv1.ManifestWorkSpec, id workv1.ResourceIdentifier) bool {
	p := protectionOf(work)
	orphans := func(rule workv1.OrphaningRule) bool {
		named := withDefaultNamespace(workv1.ResourceIdentifier(rule), id)
		return named == id || Contains(id, named)
	}
	return p.orphanAll || slices.ContainsFunc(p.orphans, orphans) ||
		(isNamespace(id) && slices.Contains(permanentNamespaces, id.Name)) ||
		ConfigFor(work, id).UpdateStrategy.Type == workv1.UpdateStrategyTypeReadOnly
}

// Contains reports whether to delete outer is to delete inner too, because outer is
// its Namespace or its CRD.
func Contains(outer, inner workv1.ResourceIdentifier) bool {
	if outer.Group == "apiextensions.k8s.io" && outer.Resource == "customresourcedefinitions" {
		return outer.Name == inner.Resource+"."+inner.Group
	}
	return isNamespace(outer) && outer.Name == inner.Namespace
}

func isNamespace(id workv1.ResourceIdentifier) bool {
	return id.Group == "" && id.Resource == "namespaces"
}

// CanSkip reports whether a cluster may go straight to next without acting on
// version. It may not if next could then delete an object that version protects.
func CanSkip(version, next Spec) bool {
	protection := protectionOf(version.Work)
	if !protection.orphanAll && len(protection.orphans) == 0 && len(protection.strategies) == 0 {
		return true
	}
	if next.IsDelete() || !reflect.DeepEqual(protection, protectionOf(next.Work)) {
		return false
	}
	kept := objectNames(next.Work)
	for name := range objectNames(version.Work) {
		if !kept[name] {
			return false
		}
	}
	return true
}

// protection is the part of a spec that decides which objects outlive it.
type protection struct {
	orphanAll bool
	orphans   []workv1.OrphaningRule
	// strategies is empty unless one is ReadOnly. It then lists them all, since
	// an earlier entry can shadow that one.
	strategies []strategyRule
}

type strategyRule struct {
	pattern  workv1.ResourceIdentifier
	readOnly bool
}

func protectionOf(work workv1.ManifestWorkSpec) protection {
	var p protection
	if option := work.DeleteOption; option != nil {
		p.orphanAll = option.PropagationPolicy == workv1.DeletePropagationPolicyTypeOrphan
		if option.PropagationPolicy == workv1.DeletePropagationPolicyTypeSelectivelyOrphan && option.SelectivelyOrphan != nil {
			p.orphans = option.SelectivelyOrphan.OrphaningRules
		}
	}
	for _, config := range work.ManifestConfigs {
		if strategy := config.UpdateStrategy; strategy != nil {
			p.strategies = append(p.strategies, strategyRule{config.ResourceIdentifier, strategy.Type == workv1.UpdateStrategyTypeReadOnly})
		}
	}
	if !slices.ContainsFunc(p.strategies, func(r strategyRule) bool { return r.readOnly }) {
		p.strategies = nil
	}
	return p
}

func objectNames(work workv1.ManifestWorkSpec) map[objectName]bool {
	names := make(map[objectName]bool, len(work.Workload.Manifests))
	for _, m := range work.Workload.Manifests {
		if obj, err := ParseManifest(m); err == nil {
			names[nameOf(obj)] = true
		}
	}
	return names
}
