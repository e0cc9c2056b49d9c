package specdiff

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

const (
	// A summary names so many objects, and fields of each, and counts the rest.
	namedObjects, namedFields = 4, 3
	longestValue              = 72
)

// Summary returns the changes in one line, such as `Deployment shop/web: .spec.replicas 2 -> 3; added Service shop/web`.
func Summary(changes []Change) string {
	var parts []string
	for _, c := range changes[:min(len(changes), namedObjects)] {
		switch {
		case c.Before == nil:
			parts = append(parts, "added "+c.Title)
		case c.After == nil:
			parts = append(parts, "removed "+c.Title)
		default:
			fields := differences("", treeOf(c.Before), treeOf(c.After))
			parts = append(parts, c.Title+": "+joinSome(fields[:min(len(fields), namedFields)], len(fields), ", "))
		}
	}
	return joinSome(parts, len(changes), "; ")
}

func joinSome(some []string, total int, separator string) string {
	if total > len(some) {
		return fmt.Sprintf("%s%sand %d more", strings.Join(some, separator), separator, total-len(some))
	}
	return strings.Join(some, separator)
}

func treeOf(content []byte) (tree any) {
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	_ = decoder.Decode(&tree) // Specs has read it.
	return tree
}

func differences(path string, before, after any) (fields []string) {
	oldMap, wasMap := before.(map[string]any)
	newMap, isMap := after.(map[string]any)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	switch {
	case wasMap && isMap:
		keys := slices.AppendSeq(slices.Collect(maps.Keys(oldMap)), maps.Keys(newMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			old, had := oldMap[key]
			switch now, has := newMap[key]; {
			case !had:
				fields = append(fields, path+"."+key+" added")
			case !has:
				fields = append(fields, path+"."+key+" removed")
			default:
				fields = append(fields, differences(path+"."+key, old, now)...)
			}
		}
	case wasList && isList && len(oldList) == len(newList):
		for i := range newList {
			fields = append(fields, differences(fmt.Sprintf("%s[%d]", path, i), oldList[i], newList[i])...)
		}
	case !reflect.DeepEqual(before, after):
		old, _ := json.Marshal(before) // Both were JSON.
		now, _ := json.Marshal(after)
		if max(len(old), len(now)) > longestValue {
			return []string{path + " changed"}
		}
		return []string{fmt.Sprintf("%s %s -> %s", path, old, now)}
	}
	return fields
}
