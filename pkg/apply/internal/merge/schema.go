// Package merge compares and merges Kubernetes objects as decoded from JSON.
//
// A schema says which lists have keys and which objects are maps. Any part of it may be
// missing: a list is then one value, and an object is merged field by field. Results may
// share parts with arguments, which only Set and Remove change.
package merge

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v4/value"
)

// Schema is the little of OpenAPI that merging needs. Nil is the schema that knows nothing.
type Schema struct {
	fields map[string]*Schema
	// elements describes the items of a list or the values of a map.
	elements *Schema
	isMap    bool
	// keys identify the items of a list, and isSet means that their values do.
	keys  []string
	isSet bool
	// isUnion means that a change leaves only the manifest's fields: kubectl's retainKeys.
	isUnion bool
	// isAtomic means that a server-side apply sets the map whole.
	isAtomic   bool
	isQuantity bool
	isNullable bool
	byDefault  any
}

var objectMeta = &Schema{fields: map[string]*Schema{
	"labels": {isMap: true}, "annotations": {isMap: true}, "finalizers": {isSet: true}, "ownerReferences": {keys: []string{"uid"}},
}}

type openAPISchema struct {
	Ref        string                    `json:"$ref"`
	AllOf      []*openAPISchema          `json:"allOf"`
	Properties map[string]*openAPISchema `json:"properties"`
	Values     mapValues                 `json:"additionalProperties"`
	Items      *openAPISchema            `json:"items"`
	Default    any                       `json:"default"`
	Nullable   bool                      `json:"nullable"`

	ListType      string   `json:"x-kubernetes-list-type"`
	MapType       string   `json:"x-kubernetes-map-type"`
	ListKeys      []string `json:"x-kubernetes-list-map-keys"`
	PatchStrategy string   `json:"x-kubernetes-patch-strategy"`
	Kinds         []struct {
		Kind string `json:"kind"`
	} `json:"x-kubernetes-group-version-kind"`
}

// mapValues is a schema, or a boolean, which says nothing of use.
type mapValues struct{ schema *openAPISchema }

func (v *mapValues) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return nil
	}
	return kjson.UnmarshalCaseSensitivePreserveInts(data, &v.schema)
}

// ParseOpenAPI returns the schemas in one API version's OpenAPI 3 document, by kind.
func ParseOpenAPI(document []byte) (map[string]*Schema, error) {
	var parsed struct {
		Components struct {
			Schemas map[string]*openAPISchema `json:"schemas"`
		} `json:"components"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(document, &parsed); err != nil {
		return nil, err
	}
	// Definitions refer to each other, so their maps exist before any is filled.
	named := definitions{}
	for name, definition := range parsed.Components.Schemas {
		named[name] = &Schema{fields: map[string]*Schema{}, isAtomic: definition != nil && definition.MapType == "atomic"}
	}
	kinds := map[string]*Schema{}
	for name, definition := range parsed.Components.Schemas {
		if definition == nil {
			continue
		}
		for field, property := range definition.Properties {
			named[name].fields[field] = named.convert(property)
		}
		if len(definition.Kinds) == 1 && definition.Properties["metadata"] != nil {
			kinds[definition.Kinds[0].Kind] = named[name]
		}
	}
	return kinds, nil
}

// definitions has the schemas that others refer to, by name.
type definitions map[string]*Schema

func (d definitions) convert(from *openAPISchema) *Schema {
	if from == nil {
		return nil
	}
	ref := from.Ref
	if len(from.AllOf) == 1 && from.AllOf[0] != nil {
		ref = cmp.Or(ref, from.AllOf[0].Ref)
	}
	s := &Schema{
		isAtomic: from.MapType == "atomic", elements: d.convert(from.Items), byDefault: from.Default, isNullable: from.Nullable,
		keys: slices.Sorted(slices.Values(from.ListKeys)), isSet: from.ListType == "set",
		isUnion: strings.Contains(from.PatchStrategy, "retainKeys"), isQuantity: strings.HasSuffix(ref, "api.resource.Quantity"),
	}
	if definition := d[path.Base(ref)]; definition != nil {
		s.fields, s.isAtomic = definition.fields, s.isAtomic || (definition.isAtomic && from.MapType == "")
	}
	if s.elements != nil {
		s.elements.isUnion = s.isUnion
	}
	if from.Values.schema != nil {
		s.isMap, s.elements = true, d.convert(from.Values.schema)
	}
	if from.Properties != nil {
		s.fields = map[string]*Schema{}
		for field, property := range from.Properties {
			s.fields[field] = d.convert(property)
		}
	}
	return s
}

func (s *Schema) field(name string) *Schema {
	switch {
	case s != nil && s.isMap:
		return s.elements
	case name == "metadata": // It is the same everywhere, and a CRD need not describe it.
		return objectMeta
	case s == nil:
		return nil
	}
	return s.fields[name]
}

func (s *Schema) item() *Schema {
	if s == nil {
		return nil
	}
	return s.elements
}

func (s *Schema) isKeyedList() bool { return s != nil && (s.isSet || len(s.keys) > 0) }

// isCollection reports whether several writers may each have entries of their own in a value.
func (s *Schema) isCollection() bool { return s.isKeyedList() || (s != nil && s.isMap) }

// element names an item of a keyed list as managedFields does.
func (s *Schema) element(item any) fieldpath.PathElement {
	if s.isSet {
		return fieldpath.PathElement{Value: new(value.NewValueInterface(item))}
	}
	key := make(value.FieldList, len(s.keys))
	for i, name := range s.keys {
		key[i] = value.Field{Name: name, Value: value.NewValueInterface(s.keyOf(item, name))}
	}
	return fieldpath.PathElement{Key: &key}
}

// keyOf fills in a key that the server would, such as a port's protocol.
func (s *Schema) keyOf(item any, name string) any {
	fields, _ := item.(map[string]any)
	if field := s.item().field(name); field != nil && field.byDefault != nil && (fields[name] == nil || fields[name] == "") {
		return field.byDefault
	}
	return fields[name]
}

// keyedList is a list whose items have distinct IDs.
type keyedList struct {
	ids   []string
	items map[string]any
}

// byKey fails for a list that has no keys, or has one twice, as kubectl lets env have.
func (s *Schema) byKey(node any) (keyedList, bool) {
	items, isList := node.([]any)
	if !s.isKeyedList() || (!isList && node != nil) {
		return keyedList{}, false
	}
	list := keyedList{items: make(map[string]any, len(items))}
	for _, item := range items {
		id := s.element(item).String()
		list.ids, list.items[id] = append(list.ids, id), item
	}
	return list, len(list.items) == len(items)
}

func (l keyedList) has(id string) bool {
	_, found := l.items[id]
	return found
}

// Equal takes 1 and 1.0 for the same.
func Equal(a, b any) bool {
	return value.Equals(value.NewValueInterface(a), value.NewValueInterface(b))
}

// same also takes 0.5 and "500m" for the same, where they are quantities.
func (s *Schema) same(a, b any) bool {
	if s != nil && s.isQuantity {
		x, errX := resource.ParseQuantity(fmt.Sprint(a))
		y, errY := resource.ParseQuantity(fmt.Sprint(b))
		if errX == nil && errY == nil {
			return x.Equal(y)
		}
	}
	return Equal(a, b)
}
