package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spokewire/spokewire/internal/kinds"
)

// fillNamespaces also gives one to an object of an unknown kind: the agent drops it if the kind has none.
// As with Helm, an object keeps its own. As with kubectl, that is refused if --namespace would then mean nothing.
func (o Options) fillNamespaces(documents []document, catalog kinds.Catalog) error {
	namespace := o.Plain.Namespace
	if namespace == "" && o.Plain.CreateNamespace {
		return errors.New("--create-namespace needs --namespace")
	} else if namespace == "" {
		return nil
	} else if faults := validation.IsDNS1123Label(namespace); len(faults) > 0 {
		return fmt.Errorf("--namespace %q: %s", namespace, strings.Join(faults, "; "))
	}

	var elsewhere []document
	used := false
	for _, d := range documents {
		switch own, _, _ := unstructured.NestedFieldNoCopy(d.Object, "metadata", "namespace"); {
		case catalog.Lookup(d.groupKind()).Scope == kinds.Cluster:
		case own == nil || own == "" || own == namespace:
			d.SetNamespace(namespace)
			used = true
		case d.GetNamespace() != "": // One that is no string is the hub's to refuse.
			elsewhere = append(elsewhere, d)
		}
	}
	if len(elsewhere) > 0 && !used {
		return fmt.Errorf("%s: %s has a namespace of its own, and no object is in that of --namespace %s; the flag moves nothing, so leave it out or change the manifests",
			elsewhere[0].of("metadata.namespace"), elsewhere[0].title(), namespace)
	} else if len(elsewhere) > 0 {
		o.warnf("these keep their own namespace, and are not in %s: %s", namespace, titlesOf(elsewhere))
	}
	return nil
}

// missingNamespace returns the Namespace that is to be created, unless the input has it. Helm's outlives its release too.
func (p PlainOptions) missingNamespace(documents []document) []document {
	if !p.CreateNamespace || slices.ContainsFunc(documents, func(d document) bool { return d.groupKind() == kinds.Namespace && d.GetName() == p.Namespace }) {
		return nil
	}
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(kinds.Namespace.WithVersion("v1"))
	namespace.SetName(p.Namespace)
	return []document{{Unstructured: namespace}}
}
