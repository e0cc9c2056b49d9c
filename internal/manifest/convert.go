package manifest

import (
	"fmt"
	"reflect"
	"strconv"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	// maxDepth leaves room for a ManifestWork and Lists around the deepest manifest that the hub takes.
	maxDepth = 1024
	// maxAliasBytes is twice the largest bundle.
	maxAliasBytes = 16 << 20
	// nodeBytes is about what JSON spends on a value beside its text.
	nodeBytes = 3
)

func tooDeep(line int) error {
	return errorAt(line, "the nesting limit of a file is %d levels; look for brackets that are not closed", maxDepth)
}

// converter turns the nodes of one file into the values of an unstructured object.
type converter struct {
	warn    func(line int, message string)
	anchors map[*yaml.Node]anchor
	// size counts the bytes so far, and aliased those that aliases have added.
	size, aliased int
	deepest       int
}

// anchor is measured once, so that a file is refused before any alias is expanded.
type anchor struct {
	value        any
	size, height int
}

// valuesOf returns values that share nothing, so that a change of one object changes no other.
func valuesOf(roots []*yaml.Node, warn func(line int, message string)) ([]any, error) {
	c := converter{warn: warn, anchors: map[*yaml.Node]anchor{}}
	values, err := c.sequence(roots, 0)
	if err == nil && c.aliased > 0 {
		values = runtime.DeepCopyJSONValue(values).([]any)
	}
	return values, err
}

func (c *converter) convert(n *yaml.Node, depth int) (value any, err error) {
	if depth > maxDepth {
		return nil, tooDeep(n.Line)
	}
	start, deepest := c.size, c.deepest
	c.size, c.deepest = c.size+nodeBytes+len(n.Value), depth
	switch n.Kind {
	case yaml.AliasNode:
		value, err = c.alias(n, depth)
	case yaml.MappingNode:
		value, err = c.mapping(n, depth)
	case yaml.SequenceNode:
		value, err = c.sequence(n.Content, depth+1)
	default:
		value, err = c.scalar(n)
	}
	if n.Anchor != "" {
		c.anchors[n] = anchor{value, c.size - start, c.deepest - depth}
	}
	c.deepest = max(c.deepest, deepest)
	return value, err
}

func (c *converter) alias(n *yaml.Node, depth int) (any, error) {
	target, converted := c.anchors[n.Alias]
	c.size, c.aliased, c.deepest = c.size+target.size, c.aliased+target.size, depth+target.height
	switch {
	case !converted:
		return nil, errorAt(n.Line, "the alias *%s is inside its own anchor; move it out", n.Value)
	case c.aliased > maxAliasBytes:
		return nil, errorAt(n.Line, "aliases may add %d MiB to a file, and *%s passes that limit; use fewer, or split the file", maxAliasBytes>>20, n.Value)
	case c.deepest > maxDepth:
		return nil, tooDeep(n.Line)
	}
	return target.value, nil
}

func (c *converter) sequence(nodes []*yaml.Node, depth int) (_ []any, err error) {
	items := make([]any, len(nodes))
	for i := 0; err == nil && i < len(items); i++ {
		items[i], err = c.convert(nodes[i], depth)
	}
	return items, err
}

func (c *converter) mapping(n *yaml.Node, depth int) (map[string]any, error) {
	fields, lines := make(map[string]any, len(n.Content)/2), make(map[string]int, len(n.Content)/2)
	for i := 0; i < len(n.Content); i += 2 {
		keyNode := n.Content[i]
		key, err := c.key(keyNode, depth+1)
		if err != nil {
			return nil, err
		}
		if first, repeated := lines[key]; repeated {
			return nil, errorAt(keyNode.Line, `key %q is already defined at line %d; remove one, or put "---" between two objects`, key, first)
		}
		lines[key] = keyNode.Line
		value, err := c.convert(n.Content[i+1], depth+1)
		if err == nil && keyNode.Tag == mergeTag {
			err = c.merge(fields, value, lines, keyNode.Line)
		} else {
			fields[key] = value
		}
		if err != nil {
			return nil, err
		}
	}
	return fields, nil
}

// merge adds what fields lacks. Own has the lines of the keys that came before the merge key.
func (c *converter) merge(fields map[string]any, from any, own map[string]int, line int) error {
	sources, isList := from.([]any)
	if !isList {
		sources = []any{from}
	}
	overridden := ""
	for _, source := range sources {
		entries, isMap := source.(map[string]any)
		if !isMap {
			return errorAt(line, `"<<" takes a map, or a list of maps`)
		}
		for key, value := range entries {
			if held, has := fields[key]; !has {
				fields[key] = value
			} else if own[key] > 0 && !reflect.DeepEqual(held, value) {
				overridden = max(overridden, key)
			}
		}
	}
	if overridden != "" {
		c.warn(own[overridden], fmt.Sprintf(`%q keeps this value, which kubectl would replace by that of the "<<" below; put the "<<" first`, overridden))
	}
	return nil
}

// key spells a key that is no string as kubectl does.
func (c *converter) key(n *yaml.Node, depth int) (string, error) {
	value, err := c.convert(n, depth)
	if err != nil {
		return "", err
	}
	switch value := value.(type) {
	case string:
		return value, nil
	case float64:
		return strconv.FormatFloat(value, 'g', -1, 32), nil
	case nil:
		return "", errorAt(n.Line, "a key is null; put it in quotes")
	case map[string]any, []any:
		return "", errorAt(n.Line, "a key is a map or a list; %s", templateAdvice)
	}
	return fmt.Sprint(value), nil
}
