package apply

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
)

// tidyPodSpecs rewrites what kubectl's client-side apply takes, and a merge by key would
// refuse or miss, into what it means. Repeats matter only to a server-side apply.
func tidyPodSpecs(desired *unstructured.Unstructured, dropRepeats bool) {
	isBuiltIn := slices.Contains([]string{"", "apps", "batch"}, kindOf(desired).Group)
	eachMap(desired.Object["spec"], func(pod map[string]any) {
		containers := slices.Concat(mapsIn(pod["containers"]), mapsIn(pod["initContainers"]))
		if len(containers) == 0 {
			return
		}
		if isBuiltIn && pod["serviceAccount"] != nil && pod["serviceAccountName"] == nil {
			pod["serviceAccountName"] = pod["serviceAccount"] // The server copies it once, and then prefers the copy.
		}
		for _, container := range containers {
			for _, port := range mapsIn(container["ports"]) {
				dropEmpty(port, "protocol")
			}
			if dropRepeats {
				dropItems(container, "env", isShadowed)
				dropItems(container, "ports", isRepeated)
			}
		}
		if dropRepeats {
			dropItems(pod, "imagePullSecrets", isRepeated)
			dropItems(pod, "hostAliases", joinAliases)
		}
	})
}

// dropItems removes the items of a list that those after them make needless.
func dropItems(parent map[string]any, list string, isNeedless func(item map[string]any, later []map[string]any) bool) {
	all, _ := parent[list].([]any)
	items := mapsIn(all)
	var kept []any
	for i, item := range items {
		if !isNeedless(item, items[i+1:]) {
			kept = append(kept, item)
		}
	}
	if len(items) == len(all) && len(kept) < len(all) {
		parent[list] = kept
	}
}

func isRepeated(item map[string]any, later []map[string]any) bool {
	return slices.ContainsFunc(later, func(next map[string]any) bool { return merge.Equal(item, next) })
}

// isShadowed is false for a variable that is read before it is set again. The server's refusal then names it.
func isShadowed(variable map[string]any, later []map[string]any) bool {
	name, isNamed := variable["name"].(string)
	for _, next := range later {
		if value, _ := next["value"].(string); !isNamed || strings.Contains(value, "$("+name+")") {
			return false
		}
		if next["name"] == name {
			return true
		}
	}
	return false
}

// joinAliases moves an alias's names to the next one with its address, if there is one.
func joinAliases(alias map[string]any, later []map[string]any) bool {
	i := slices.IndexFunc(later, func(next map[string]any) bool { return merge.Equal(alias["ip"], next["ip"]) })
	if i >= 0 {
		first, _ := alias["hostnames"].([]any)
		second, _ := later[i]["hostnames"].([]any)
		later[i]["hostnames"] = slices.Concat(first, second)
	}
	return i >= 0
}
