package merge

import (
	"maps"
	"slices"
)

// ThreeWay returns live with desired merged in. A desired value wins, a null removes its
// field, and so does leaving out what last had. What only live has stays.
func (s *Schema) ThreeWay(last, desired, live map[string]any) map[string]any {
	merged := make(map[string]any, len(live))
	maps.Copy(merged, live)
	for key, before := range last {
		if desired[key] == nil && before != nil {
			setOrDelete(merged, key, s.field(key).withdraw(before, live[key]))
		}
	}
	for key, wanted := range desired {
		if wanted != nil {
			merged[key] = s.field(key).merge(last[key], wanted, live[key])
		} else if live[key] != nil && !s.field(key).isCollection() { // Templates write null for "no entries of mine".
			delete(merged, key)
		}
	}
	if s != nil && s.isUnion && len(desired) > 0 && !Equal(merged, live) {
		maps.DeleteFunc(merged, func(key string, _ any) bool { return desired[key] == nil })
	}
	return merged
}

func setOrDelete(fields map[string]any, key string, value any) {
	if fields[key] = value; value == nil {
		delete(fields, key)
	}
}

func (s *Schema) merge(last, desired, live any) any {
	switch desired := desired.(type) {
	case map[string]any:
		lastFields, _ := last.(map[string]any)
		liveFields, _ := live.(map[string]any)
		return s.ThreeWay(lastFields, desired, liveFields)
	case []any:
		if merged, isKeyed := s.mergeKeyed(last, desired, live); isKeyed {
			return merged
		}
	}
	if s.same(desired, live) {
		return live
	}
	return withoutNulls(desired)
}

// withdraw returns what stays of a value that the manifest no longer has: others' entries
// in a collection. Anything else goes whole, since its defaults alone may not be valid.
func (s *Schema) withdraw(last, live any) any {
	if !s.isCollection() {
		return nil
	}
	if s.isMap {
		if rest := s.merge(last, map[string]any{}, live).(map[string]any); len(rest) > 0 {
			return rest
		}
	} else if rest, _ := s.mergeKeyed(last, []any{}, live); len(rest) > 0 {
		return rest
	}
	return nil
}

// mergeKeyed puts the manifest's items in its order, and keeps each other item behind the one that it followed.
func (s *Schema) mergeKeyed(lastItems, desiredItems, liveItems any) ([]any, bool) {
	last, _ := s.byKey(lastItems)
	desired, desiredIsKeyed := s.byKey(desiredItems)
	live, liveIsKeyed := s.byKey(liveItems)
	if !desiredIsKeyed || !liveIsKeyed {
		return nil, false
	}
	missing := slices.DeleteFunc(slices.Clone(desired.ids), live.has)
	others, previous := map[string][]any{}, ""
	for _, id := range live.ids {
		// An item whose key was edited is still ours. Beside the original, it would repeat a name.
		edited := func(ours string) bool { return last.has(ours) && s.namesakes(desired.items[ours], live.items[id]) }
		if desired.has(id) {
			previous = id
		} else if !last.has(id) && !slices.ContainsFunc(missing, edited) {
			others[previous] = append(others[previous], live.items[id])
		}
	}
	merged := append([]any{}, others[""]...)
	for _, id := range desired.ids {
		merged = append(append(merged, s.item().merge(last.items[id], desired.items[id], live.items[id])), others[id]...)
	}
	return merged, true
}

func (s *Schema) namesakes(a, b any) bool {
	return s.item().field("name") != nil && Equal(s.keyOf(a, "name"), s.keyOf(b, "name"))
}

// Patch returns the JSON merge patch that turns one object into another. Unlike
// the libraries for that, it does not pass integers through float64.
func Patch(from, to map[string]any) map[string]any {
	patch := map[string]any{}
	for key := range from {
		if _, stays := to[key]; !stays {
			patch[key] = nil
		}
	}
	for key, after := range to {
		oldFields, wasMap := from[key].(map[string]any)
		newFields, isMap := after.(map[string]any)
		if !wasMap || !isMap {
			if !Equal(from[key], after) {
				patch[key] = after
			}
		} else if inner := Patch(oldFields, newFields); len(inner) > 0 {
			patch[key] = inner
		}
	}
	return patch
}
