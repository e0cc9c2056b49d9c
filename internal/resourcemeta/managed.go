package resourcemeta

import "maps"

// WithoutManagedFields returns a copy of an unstructured object that shares the rest with it.
func WithoutManagedFields(object map[string]any) map[string]any {
	object = maps.Clone(object)
	if metadata, ok := object["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		delete(metadata, "managedFields")
		object["metadata"] = metadata
	}
	return object
}
