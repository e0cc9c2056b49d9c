package redact

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

var valuePlaceholder = regexp.MustCompile(`\$\{spokewire:\s*values\.([^}|\s]+)`)

// SecretValues returns the keys of the values that a template puts into Secrets.
func SecretValues(template v1alpha1.Template) (keys []string) {
	for _, m := range template.Spec.Workload.Manifests {
		hidden := map[string]int{}
		for _, use := range valuePlaceholder.FindAllSubmatch(m.Raw, -1) {
			hidden[string(use[1])]++
		}
		for _, use := range valuePlaceholder.FindAllSubmatch(Numbered().JSON(m.Raw), -1) {
			hidden[string(use[1])]--
		}
		for key, uses := range hidden {
			if uses > 0 {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// Values returns a copy with a token for each value whose key is secret.
func (r *Redactor) Values(values v1alpha1.Values, isSecret func(key string) bool) v1alpha1.Values {
	values = maps.Clone(values)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if r != nil && isSecret(key) {
			values[key], _ = json.Marshal(r.token(values[key])) // A text cannot fail.
		}
	}
	return values
}
