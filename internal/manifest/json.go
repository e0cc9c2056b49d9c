package manifest

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// jsonParser gives JSON the nodes, and so the lines, that YAML has. The YAML parser
// itself refuses some JSON, such as an escaped emoji or several objects in a row.
type jsonParser struct {
	*json.Decoder
	text string
	// line is that of the byte at offset.
	line, offset int
}

func parseJSON(text string) (roots []*yaml.Node, _ error) {
	p := jsonParser{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	for p.UseNumber(); strings.TrimSpace(text[p.InputOffset():]) != ""; {
		root, err := p.node(0)
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
	return roots, nil
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.Token()
	end := min(int(p.InputOffset()), len(p.text)-1)
	p.line, p.offset = p.line+strings.Count(p.text[p.offset:end], "\n"), end
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errorAt(p.line, "not valid JSON: it ends too soon; is the file whole?")
	} else if err != nil {
		return nil, errorAt(p.line, "not valid JSON: %v; check the commas, quotes and brackets here", err)
	}
	return token, nil
}

func (p *jsonParser) node(depth int) (*yaml.Node, error) {
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case nil:
		n.Tag = nullTag
	case bool:
		n.Tag, n.Value = boolTag, strconv.FormatBool(token)
	case string:
		n.Tag, n.Value, n.Style = stringTag, token, yaml.DoubleQuotedStyle
	case json.Number:
		n.Tag, n.Value = jsonNumberTag, token.String()
	case json.Delim:
		if n.Kind = yaml.SequenceNode; token == '{' {
			n.Kind = yaml.MappingNode
		}
		return n, p.content(n, depth+1)
	}
	return n, nil
}

func (p *jsonParser) content(n *yaml.Node, depth int) error {
	if depth > maxDepth {
		return tooDeep(n.Line)
	}
	for p.More() {
		child, err := p.node(depth)
		if err != nil {
			return err
		}
		n.Content = append(n.Content, child)
	}
	_, err := p.token()
	return err
}
