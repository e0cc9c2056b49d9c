package printable

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v2"
)

// YAML spells JSON as kubectl does. Unlike kubectl's converter, it keeps every digit
// of an integer, and escapes the control characters that JSON may hold as they are.
func YAML(document []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	// The encoder has no integers past 64 bits, so they pass it as words.
	mark := "integer" + rand.Text()
	text, err := yaml.Marshal(markIntegers(tree, mark))
	return bytes.ReplaceAll(text, []byte(mark), nil), err
}

func markIntegers(node any, mark string) any {
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			node[key] = markIntegers(child, mark)
		}
	case []any:
		for i, child := range node {
			node[i] = markIntegers(child, mark)
		}
	case json.Number:
		if _, err := node.Int64(); err != nil && !strings.ContainsAny(node.String(), ".eE") {
			return mark + node.String()
		}
	}
	return node
}
