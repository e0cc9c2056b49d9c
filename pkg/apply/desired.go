package apply

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// serverMetadata is what a manifest has if it was exported from a cluster.
var serverMetadata = []string{
	"uid", "resourceVersion", "generation", "selfLink", "managedFields",
	"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
}

func kindOf(obj *unstructured.Unstructured) schema.GroupKind {
	return obj.GroupVersionKind().GroupKind()
}

// desiredState returns a copy of a manifest that says what its author means, in a form that the strategy can send.
func desiredState(manifest *unstructured.Unstructured, namespace string, s strategy) (*unstructured.Unstructured, error) {
	desired := withoutServerMetadata(manifest)
	desired.SetNamespace(namespace)
	dropNullTimestamps(desired.Object)
	dropPlaceholders(desired)
	tidyPodSpecs(desired, s.isServerSide())
	if !s.isServerSide() {
		desired.SetOwnerReferences(nil) // As in OCM.
		nullDashedKeys(desired)
	}
	if isSecret(desired) {
		if err := foldStringData(desired); err != nil {
			return nil, manifestError{err}
		}
	}
	return desired, nil
}

// withoutServerMetadata returns a copy, which has no record among its owners either.
func withoutServerMetadata(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	for _, field := range serverMetadata {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	owners := slices.DeleteFunc(object.GetOwnerReferences(), isRecordReference)
	if object.SetOwnerReferences(nil); len(owners) > 0 {
		object.SetOwnerReferences(owners)
	}
	return object
}

// eachMap visits node and every map within it.
func eachMap(node any, visit func(map[string]any)) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			eachMap(item, visit)
		}
	case map[string]any:
		visit(node)
		for _, child := range node {
			eachMap(child, visit)
		}
	}
}

// mapsIn returns the items of a list that are maps.
func mapsIn(list any) (found []map[string]any) {
	items, _ := list.([]any)
	for _, item := range items {
		if fields, isMap := item.(map[string]any); isMap {
			found = append(found, fields)
		}
	}
	return found
}

// mapAt returns nil if there is no map at the path.
func mapAt(object map[string]any, path ...string) map[string]any {
	for _, key := range path {
		object, _ = object[key].(map[string]any)
	}
	return object
}

// dropNullTimestamps removes what generators write into templates, and which would
// raise the object's generation at every apply.
func dropNullTimestamps(object map[string]any) {
	eachMap(object, func(node map[string]any) {
		if metadata := mapAt(node, "metadata"); metadata["creationTimestamp"] == nil {
			delete(metadata, "creationTimestamp")
		}
	})
}

// nullDashedKeys turns OCM's "key-", which removes a label or an annotation, into a null.
func nullDashedKeys(desired *unstructured.Unstructured) {
	for _, field := range []string{"labels", "annotations"} {
		entries := mapAt(desired.Object, "metadata", field)
		for key := range entries {
			if bare, isDashed := strings.CutSuffix(key, "-"); isDashed {
				delete(entries, key)
				entries[bare] = nil
			}
		}
	}
}
