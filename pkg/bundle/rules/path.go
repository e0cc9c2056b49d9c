// Package rules compiles the expressions in a bundle, so that the hub that
// validates one and the agent that evaluates it agree on what it means.
package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/util/jsonpath"
)

// Path is a compiled JSONPath. It is not safe for concurrent use.
type Path struct {
	query     *jsonpath.JSONPath
	unordered bool
}

// CompilePath compiles a Kubernetes JSONPath written without braces, such as
// ".status.replicas".
func CompilePath(expression string) (*Path, error) {
	template := "{" + expression + "}"
	parsed, err := jsonpath.Parse("", template)
	if err != nil {
		return nil, fmt.Errorf(`not a JSONPath such as ".status.replicas": %w`, err)
	}
	// The library reads templates, in which bare words and stray braces are legal.
	var steps []jsonpath.Node
	if root := parsed.Root.Nodes; len(root) == 1 {
		if list, ok := root[0].(*jsonpath.ListNode); ok {
			steps = list.Nodes
		}
	}
	if len(steps) == 0 || hasStep(steps, jsonpath.NodeIdentifier, jsonpath.NodeText, jsonpath.NodeInt, jsonpath.NodeFloat, jsonpath.NodeBool) {
		return nil, errors.New(`must be one JSONPath that starts with a dot and has no braces, such as ".status.replicas"`)
	}
	query := jsonpath.New("").AllowMissingKeys(true)
	if err := query.Parse(template); err != nil {
		return nil, err
	}
	return &Path{query: query, unordered: hasStep(steps, jsonpath.NodeWildcard, jsonpath.NodeRecursive)}, nil
}

func hasStep(steps []jsonpath.Node, types ...jsonpath.NodeType) bool {
	return slices.ContainsFunc(steps, func(n jsonpath.Node) bool { return slices.Contains(types, n.Type()) })
}

// Find returns what the path selects in an object, in a stable order. A missing
// or null field, or an index past the end of a list, selects nothing.
func (p *Path) Find(object map[string]any) ([]any, error) {
	results, err := p.query.FindResults(object)
	if err != nil {
		// The library has no error types, and quotes the object in some messages.
		if strings.HasPrefix(err.Error(), "array index out of bounds") {
			return nil, nil
		}
		return nil, errors.New("the path does not fit the object: it indexes or filters what is not a list, or compares values of different types")
	}
	var values []any
	for _, match := range slices.Concat(results...) {
		if match.IsValid() && match.Interface() != nil {
			values = append(values, match.Interface())
		}
	}
	if p.unordered { // The library walks maps in random order.
		slices.SortFunc(values, func(a, b any) int { return strings.Compare(fmt.Sprintf("%#v", a), fmt.Sprintf("%#v", b)) })
	}
	return values, nil
}
