package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// place is where a value is written.
type place struct {
	file string
	// template is the file of a chart that it was rendered from. The lines of a pipe are hard to look up.
	template string
	node     *yaml.Node
}

// templateAbove reads the comment that Helm puts before a document.
func templateAbove(lines []string, root *yaml.Node) string {
	for _, line := range slices.Backward(lines[:min(root.Line-1, len(lines))]) {
		if template, found := strings.CutPrefix(line, "# Source: "); found {
			return template
		} else if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			break
		}
	}
	return ""
}

// String returns "FILE:LINE".
func (p place) String() string { return p.of("") }

// of returns "FILE:LINE" of a field such as "spec.ports[0].name", or of as much of it as is written.
func (p place) of(path string) string {
	_, line := descend(p.node, path)
	if p.template != "" {
		return fmt.Sprintf("%s:%d (%s)", p.file, line, p.template)
	}
	return fmt.Sprintf("%s:%d", p.file, line)
}

func (p place) within(path string) place {
	p.node, _ = descend(p.node, path)
	return p
}

// descend returns the last node on a path, and the line of its key.
func descend(n *yaml.Node, path string) (_ *yaml.Node, line int) {
	for line = n.Line; path != ""; {
		key, value, rest := step(n, strings.TrimPrefix(path, "."))
		if key == nil {
			break
		}
		n, line, path = value, key.Line, rest
	}
	return n, line
}

// step takes the first part of a path. Key is nil if the node lacks it, and of a list is the item.
func step(n *yaml.Node, path string) (key, value *yaml.Node, rest string) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Kind == yaml.SequenceNode {
		index, rest, _ := strings.Cut(strings.TrimPrefix(path, "["), "]")
		if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(n.Content) {
			return n.Content[i], n.Content[i], rest
		}
		return nil, nil, ""
	}
	var merged []*yaml.Node
	for i := 0; i < len(n.Content); i += 2 {
		name := n.Content[i].Value
		for _, spelling := range []string{name, "[" + name + "]"} {
			// A key may have dots, so the longest one wins.
			after, starts := strings.CutPrefix(path, spelling)
			if starts && (after == "" || after[0] == '.' || after[0] == '[') && (key == nil || len(after) < len(rest)) {
				key, value, rest = n.Content[i], n.Content[i+1], after
			}
		}
		if source := n.Content[i+1]; n.Content[i].Tag == mergeTag && source.Kind == yaml.SequenceNode {
			merged = source.Content
		} else if n.Content[i].Tag == mergeTag {
			merged = []*yaml.Node{source}
		}
	}
	for i := 0; key == nil && i < len(merged); i++ {
		key, value, rest = step(merged[i], path)
	}
	return key, value, rest
}

// pathTo returns the path of the last value that starts on or before a line.
func pathTo(n *yaml.Node, line int) string {
	i := len(n.Content) - 1
	for i >= 0 && n.Content[i].Line > line {
		i--
	}
	switch {
	case i < 0:
		return ""
	case n.Kind == yaml.SequenceNode:
		return fmt.Sprintf("[%d]%s", i, pathTo(n.Content[i], line))
	}
	return "." + n.Content[i-i%2].Value + pathTo(n.Content[i], line)
}
