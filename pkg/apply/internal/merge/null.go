package merge

import "slices"

// HasNull reports whether a null is anywhere in a value.
func HasNull(node any) bool {
	switch node := node.(type) {
	case map[string]any:
		for _, child := range node {
			if HasNull(child) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(node, HasNull)
	}
	return node == nil
}

// WithoutNulls returns a copy whose maps have no null values.
func WithoutNulls(object map[string]any) map[string]any { return withoutNulls(object).(map[string]any) }

func withoutNulls(node any) any {
	return (*Schema)(nil).prune(node, func(*Schema, string) bool { return false })
}

// WithoutVoidNulls returns a copy that keeps a null only where the server would store it:
// in a nullable field, or in one that the schema does not describe.
func (s *Schema) WithoutVoidNulls(object map[string]any) map[string]any {
	return s.prune(object, func(parent *Schema, key string) bool {
		if field := parent.field(key); field != nil {
			return field.isNullable
		}
		return parent == nil || (!parent.isMap && parent != objectMeta)
	}).(map[string]any)
}

func (s *Schema) prune(node any, keepsNull func(parent *Schema, key string) bool) any {
	switch node := node.(type) {
	case map[string]any:
		fields := make(map[string]any, len(node))
		for key, child := range node {
			if child != nil || keepsNull(s, key) {
				fields[key] = s.field(key).prune(child, keepsNull)
			}
		}
		return fields
	case []any:
		items := make([]any, len(node))
		for i, item := range node {
			items[i] = s.item().prune(item, keepsNull)
		}
		return items
	}
	return node
}
