package merge

import (
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v4/value"
)

// Locate turns the keys and indexes of a place that node has into a path that finds the
// same place in another version of it. An item goes by its key, else by its name, else by its index.
func (s *Schema) Locate(node any, steps []any) fieldpath.Path {
	path := make(fieldpath.Path, len(steps))
	for i, step := range steps {
		if key, isKey := step.(string); isKey {
			path[i] = fieldpath.PathElement{FieldName: &key}
			s, node = s.field(key), node.(map[string]any)[key]
			continue
		}
		items, index := node.([]any), step.(int)
		path[i] = fieldpath.PathElement{Index: &index}
		if _, isKeyed := s.byKey(items); isKeyed {
			path[i] = s.element(items[index])
		} else if named, areNamed := byName.byKey(items); areNamed && !named.has(byName.element(nil).String()) {
			path[i] = byName.element(items[index])
		}
		s, node = s.item(), items[index]
	}
	return path
}

// LocateField is Locate for a field as the server names it in a refusal, such as
// "spec.ports[0].name". It returns nil if the object has no such field.
func (s *Schema) LocateField(object map[string]any, field string) fieldpath.Path {
	var steps []any
	var node any = object
	for name := range strings.FieldsFuncSeq(field, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		fields, _ := node.(map[string]any)
		items, _ := node.([]any)
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(items) {
			steps, node = append(steps, i), items[i]
		} else if steps, node = append(steps, name), fields[name]; node == nil {
			return nil
		}
	}
	return s.Locate(object, steps)
}

var byName = &Schema{keys: []string{"name"}}

// indexOf returns -1 if the list has no such item.
func (s *Schema) indexOf(items []any, e fieldpath.PathElement) int {
	if e.Index != nil {
		if *e.Index >= len(items) {
			return -1
		}
		return *e.Index
	}
	return slices.IndexFunc(items, func(item any) bool { return s.Matches(item, e) })
}

// Matches reports whether an item of the list that s describes has the key or the value in e.
func (s *Schema) Matches(item any, e fieldpath.PathElement) bool {
	if e.Value != nil {
		return value.Equals(*e.Value, value.NewValueInterface(item))
	}
	return e.Key != nil && !slices.ContainsFunc(*e.Key, func(key value.Field) bool {
		return !Equal(key.Value.Unstructured(), s.keyOf(item, key.Name))
	})
}

// Get returns nil if node has nothing at the path.
func (s *Schema) Get(node any, path fieldpath.Path) any {
	for _, e := range path {
		if e.FieldName != nil {
			fields, _ := node.(map[string]any)
			s, node = s.field(*e.FieldName), fields[*e.FieldName]
			continue
		}
		items, _ := node.([]any)
		i := s.indexOf(items, e)
		if i < 0 {
			return nil
		}
		s, node = s.item(), items[i]
	}
	return node
}

// Set puts a value, which it does not copy, at a path that is not empty. Nil removes what
// is there. A path that ends in an index inserts. A new item goes where the object that
// it comes from has it. Set adds missing maps and keyed lists on the way, but no items.
func (s *Schema) Set(object map[string]any, path fieldpath.Path, value any, from map[string]any) {
	s.set(object, path, value, from)
}

// Remove takes away what is at a path that is not empty.
func (s *Schema) Remove(object map[string]any, path fieldpath.Path) { s.set(object, path, nil, nil) }

func (s *Schema) set(node any, path fieldpath.Path, value, from any) any {
	if len(path) == 0 {
		return value
	}
	e, rest := path[0], path[1:]
	if e.FieldName != nil {
		fields, isMap := node.(map[string]any)
		child := s.field(*e.FieldName).set(fields[*e.FieldName], rest, value, s.Get(from, path[:1]))
		if isMap {
			setOrDelete(fields, *e.FieldName, child)
		} else if node == nil && child != nil {
			return map[string]any{*e.FieldName: child}
		}
		return node
	}

	items, isList := node.([]any)
	i := s.indexOf(items, e)
	switch inserts := len(rest) == 0 && value != nil && (i < 0 || e.Index != nil); {
	case inserts && (isList || s.isKeyedList()):
		origin, _ := from.([]any)
		return slices.Insert(items, min(max(s.indexOf(origin, e), 0), len(items)), value)
	case i < 0:
		return node
	case len(rest) == 0 && value == nil:
		return slices.Delete(items, i, i+1)
	}
	items[i] = s.item().set(items[i], rest, value, s.Get(from, path[:1]))
	return items
}
