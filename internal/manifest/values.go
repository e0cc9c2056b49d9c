package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// checkValues refuses a value that would not reach a manifest as it is written, such as 1.10, 010 or no.
// It quotes none, since one may be a password.
func (d document) checkValues(fields ...string) error {
	found, _, _ := unstructured.NestedFieldNoCopy(d.Object, fields...)
	values, _ := found.(map[string]any)
	path := strings.Join(fields, ".")
	written := d.within(path).node
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(values)) {
		name, value, rest := step(written, key)
		if name == nil || rest != "" {
			faults = append(faults, fmt.Errorf("%s: %s has a key that YAML reads as %s; put it in quotes", d.of(path), path, key))
		} else if fault := faultOfValue(values[key], value); fault != "" {
			faults = append(faults, fmt.Errorf("%s: %s.%s %s", d.of(path+"."+key), path, key, fault))
		}
	}
	return errors.Join(faults...)
}

func faultOfValue(value any, written *yaml.Node) string {
	if written.Kind == yaml.AliasNode {
		written = written.Alias
	}
	asWritten := fmt.Sprint(value) == written.Value
	switch value.(type) {
	case string:
		return ""
	case nil:
		return `has no value; for an empty one write "", and put one that starts with # in quotes`
	case map[string]any, []any:
		return "must be a string, a whole number, true or false; put it in quotes"
	case float64:
		return "is a fraction to YAML, which may change its digits; put it in quotes"
	case bool:
		if !asWritten {
			return "is a boolean to YAML, which would change its spelling; put it in quotes, or write true or false"
		}
	default:
		if !asWritten {
			return "is a number to YAML, which would change its digits; put it in quotes"
		}
	}
	return ""
}
