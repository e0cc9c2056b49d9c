// Package managed reads an object's managedFields: who set which field.
package managed

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"

	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
)

// Ancient is the name under which the server folds old updates together, once for each API version.
const Ancient = "ancient-changes"

// Entry is one owner. Several may share a name, and differ in operation, API version or subresource.
type Entry struct {
	metav1.ManagedFieldsEntry
	Fields *fieldpath.Set
}

// Is reports whether the entry is a manager's writes of one sort to the object itself.
func (e Entry) Is(manager string, operation metav1.ManagedFieldsOperationType) bool {
	return e.Manager == manager && e.Operation == operation && e.Subresource == ""
}

// Entries are the owners of one object.
type Entries []Entry

// Read takes an entry that cannot be decoded for one that owns nothing.
func Read(raw []metav1.ManagedFieldsEntry) Entries {
	entries := make(Entries, len(raw))
	for i, entry := range raw {
		entries[i] = Entry{entry, fieldpath.NewSet()}
		if entry.FieldsV1 != nil && entries[i].Fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
			entries[i].Fields = fieldpath.NewSet()
		}
	}
	return entries
}

// Applied returns the fields of a manager's server-side applies.
func (entries Entries) Applied(manager string) *fieldpath.Set {
	for _, entry := range entries {
		if entry.Is(manager, metav1.ManagedFieldsOperationApply) {
			return entry.Fields
		}
	}
	return fieldpath.NewSet()
}

// Owners returns the entries that own what is at a path, or a part of it, or the indivisible value that holds it.
func (entries Entries) Owners(path fieldpath.Path) Entries {
	path = entries.Unit(path)
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !e.Fields.Has(path) && below(e.Fields, path).Empty() })
}

// Unit cuts a path short if it leads into a value, such as a list without keys, that is only owned whole.
func (entries Entries) Unit(path fieldpath.Path) fieldpath.Path {
	for n := 1; n < len(path); n++ {
		if entries.IsIndivisible(path[:n]) {
			return path[:n]
		}
	}
	return path
}

// IsIndivisible reports whether the value at a path has an owner, and no part of it has one.
func (entries Entries) IsIndivisible(path fieldpath.Path) bool {
	return slices.ContainsFunc(entries, func(e Entry) bool { return e.Fields.Has(path) }) &&
		!slices.ContainsFunc(entries, func(e Entry) bool { return !below(e.Fields, path).Empty() })
}

func below(set *fieldpath.Set, path fieldpath.Path) *fieldpath.Set {
	for _, e := range path {
		set = set.WithPrefix(e)
	}
	return set
}

// Share returns the part of the value at a path that a manager has applied, or nil. To
// apply it again changes neither the value nor who owns it.
func (entries Entries) Share(manager string, path fieldpath.Path, value any) any {
	if len(entries.Unit(path)) < len(path) {
		return value
	}
	owned := entries.Applied(manager)
	inner := below(owned, path)
	if inner.Empty() && (!owned.Has(path) || !entries.IsIndivisible(path)) {
		return nil
	} else if inner.Empty() {
		return value
	}

	child := func(e fieldpath.PathElement, value any) any {
		return entries.Share(manager, append(path.Copy(), e), value)
	}
	switch value := value.(type) {
	case map[string]any:
		share := map[string]any{}
		if key := path[len(path)-1].Key; key != nil { // An item needs its key, whoever set it.
			for _, field := range *key {
				share[field.Name] = field.Value.Unstructured()
			}
		}
		for name, field := range value {
			if part := child(fieldpath.PathElement{FieldName: &name}, field); part != nil {
				share[name] = part
			}
		}
		return share
	case []any:
		var elements []fieldpath.PathElement
		collect := func(e fieldpath.PathElement) { elements = append(elements, e) }
		inner.Members.Iterate(collect)
		inner.Children.Iterate(collect)
		share := []any{}
		for _, item := range value {
			var unknown *merge.Schema // Stored items have all their keys.
			if i := slices.IndexFunc(elements, func(e fieldpath.PathElement) bool { return unknown.Matches(item, e) }); i >= 0 {
				if part := child(elements[i], item); part != nil {
					share = append(share, part)
				}
			}
		}
		return share
	}
	return value
}

// Field is one that has owners.
type Field struct {
	Path   fieldpath.Path
	Owners Entries
}

// ByField returns each field by its path as the server writes it in a conflict.
func (entries Entries) ByField() map[string]Field {
	fields := map[string]Field{}
	for _, entry := range entries {
		entry.Fields.Iterate(func(path fieldpath.Path) {
			fields[path.String()] = Field{path.Copy(), append(fields[path.String()].Owners, entry)}
		})
	}
	return fields
}

// HandOver returns managedFields in which a manager has applied the given parts of these entries.
func (entries Entries) HandOver(parts Entries, manager, apiVersion string) ([]metav1.ManagedFieldsEntry, error) {
	heir := Entry{metav1.ManagedFieldsEntry{Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: apiVersion}, fieldpath.NewSet()}
	var rest Entries
	for _, e := range entries {
		if e.Is(manager, metav1.ManagedFieldsOperationApply) {
			heir.APIVersion, heir.Time, heir.Fields = e.APIVersion, e.Time, heir.Fields.Union(e.Fields)
			continue
		}
		for _, part := range parts {
			if e.Is(part.Manager, part.Operation) && e.APIVersion == part.APIVersion {
				heir.Fields, e.Fields = heir.Fields.Union(part.Fields), e.Fields.Difference(part.Fields)
			}
		}
		if !e.Fields.Empty() {
			rest = append(rest, e)
		}
	}

	var raw []metav1.ManagedFieldsEntry
	for _, e := range append(rest, heir) {
		fields, err := e.Fields.ToJSON()
		if err != nil {
			return nil, err
		}
		e.FieldsType, e.FieldsV1 = "FieldsV1", metav1.NewFieldsV1(string(fields))
		raw = append(raw, e.ManagedFieldsEntry)
	}
	return raw, nil
}
