package merge

import (
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"
)

// Differences returns the places where live is not as desired says. It passes over what
// only live has. A missing item of a keyed list is one place, and so is a list out of order.
func (s *Schema) Differences(desired, live map[string]any) []fieldpath.Path {
	var found []fieldpath.Path
	s.compare(desired, live, nil, func(path fieldpath.Path) { found = append(found, path.Copy()) })
	return found
}

func (s *Schema) compare(desired, live any, at fieldpath.Path, report func(fieldpath.Path)) {
	switch desired := desired.(type) {
	case nil:
		if s.isCollection() {
			return
		}
	case map[string]any:
		if fields, isMap := live.(map[string]any); isMap || (live == nil && len(desired) > 0) {
			for _, key := range slices.Sorted(maps.Keys(desired)) {
				s.field(key).compare(desired[key], fields[key], append(at, fieldpath.PathElement{FieldName: &key}), report)
			}
			return
		}
	case []any:
		if s.compareKeyed(desired, live, at, report) {
			return
		}
	}
	if !s.same(desired, live) && !Equal(withoutNulls(desired), live) {
		report(at)
	}
}

func (s *Schema) compareKeyed(desiredItems, liveItems any, at fieldpath.Path, report func(fieldpath.Path)) (isKeyed bool) {
	desired, desiredIsKeyed := s.byKey(desiredItems)
	live, liveIsKeyed := s.byKey(liveItems)
	if !desiredIsKeyed || !liveIsKeyed {
		return false
	}
	var shared []string
	for _, id := range desired.ids {
		place := append(at, s.element(desired.items[id])) //nolint:gocritic // Report copies it.
		if live.has(id) {
			shared = append(shared, id)
			s.item().compare(desired.items[id], live.items[id], place, report)
		} else {
			report(place)
		}
	}
	if !s.isSet && !slices.Equal(shared, slices.DeleteFunc(live.ids, func(id string) bool { return !desired.has(id) })) {
		report(at)
	}
	return true
}

// Contradictions returns the places where two manifests of one object cannot both hold.
// With wholeMaps, that is also so of any difference in a map that an apply sets whole.
func (s *Schema) Contradictions(ours, theirs map[string]any, wholeMaps bool) []fieldpath.Path {
	found := slices.DeleteFunc(s.Differences(ours, theirs), func(path fieldpath.Path) bool {
		return s.Get(theirs, path) == nil && !s.repeatsPortName(ours, theirs, path)
	})
	if wholeMaps {
		s.eachAtomicMap(ours, nil, func(path fieldpath.Path, value any) {
			if other := s.Get(theirs, path); other != nil && !Equal(value, other) {
				isInside := func(inner fieldpath.Path) bool { return len(inner) >= len(path) && inner[:len(path)].Equals(path) }
				found = append(slices.DeleteFunc(found, isInside), path)
			}
		})
	}
	return found
}

// repeatsPortName reports whether the item at a path is a port whose name theirs gives to another.
func (s *Schema) repeatsPortName(ours, theirs map[string]any, path fieldpath.Path) bool {
	list := path[:len(path)-1]
	if path[len(list)].Key == nil || !list[len(list)-1].Equals(fieldpath.PathElement{FieldName: new("ports")}) {
		return false
	}
	port, _ := s.Get(ours, path).(map[string]any)
	others, _ := s.Get(theirs, list).([]any)
	// Only a container may have several ports without a name.
	return (port["name"] != nil || port["port"] != nil) && slices.ContainsFunc(others, func(other any) bool {
		return Equal(port["name"], byName.keyOf(other, "name"))
	})
}

func (s *Schema) eachAtomicMap(node any, at fieldpath.Path, visit func(fieldpath.Path, any)) {
	if fields, isMap := node.(map[string]any); isMap && s != nil && s.isAtomic && len(at) > 0 {
		visit(at, node)
	} else if isMap {
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			s.field(key).eachAtomicMap(fields[key], append(at.Copy(), fieldpath.PathElement{FieldName: &key}), visit)
		}
	} else if list, isKeyed := s.byKey(node); isKeyed {
		for _, id := range list.ids {
			s.item().eachAtomicMap(list.items[id], append(at.Copy(), s.element(list.items[id])), visit)
		}
	}
}

// Project returns the part of live that lies under the keys of shape. Lists stay whole, so it needs no schema.
func Project(live, shape map[string]any) map[string]any {
	part := make(map[string]any, len(shape))
	for key, inner := range shape {
		liveFields, liveIsMap := live[key].(map[string]any)
		if innerShape, isMap := inner.(map[string]any); isMap && liveIsMap {
			part[key] = Project(liveFields, innerShape)
		} else {
			setOrDelete(part, key, live[key])
		}
	}
	return part
}
