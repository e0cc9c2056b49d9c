package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes is several times the largest bundle, since YAML is roomier than JSON.
const maxFileBytes = 64 << 20

// errorAt returns a message that is to follow the file's name and a colon.
func errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("%d: %s", line, fmt.Sprintf(format, args...))
}

var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (o Options) parse(file string, r io.Reader) ([]document, error) {
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	} else if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s: the size limit of a file is %d MiB; split it into several", file, maxFileBytes>>20)
	}
	// As with kubectl, a block of text ends in a newline even if the file does not.
	text := strings.TrimSuffix(lineBreaks.Replace(string(content)), "\n") + "\n"
	text = strings.ReplaceAll(text, "\n\ufeff", "\n") // Of files that were joined, each may have had a byte order mark.
	roots, err := parseText(text)
	var values []any
	if err == nil {
		values, err = valuesOf(roots, func(line int, message string) { o.warnf("%s:%d: %s", file, line, message) })
	}
	if err != nil {
		return nil, fmt.Errorf("%s:%w", file, err)
	}

	var documents []document
	lines := strings.Split(text, "\n")
	for i, root := range roots {
		found, err := flatten(place{file, templateAbove(lines, root), root}, values[i])
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

// ToJSON reads the one object in a text as a file's would be read.
func ToJSON(name string, text []byte, warn func(string)) ([]byte, error) {
	documents, err := Options{Warn: warn}.parse(name, bytes.NewReader(text))
	if err != nil {
		return nil, err
	} else if len(documents) != 1 {
		return nil, fmt.Errorf("%s: it must hold one object, not %d", name, len(documents))
	}
	return documents[0].MarshalJSON()
}

// startsAsJSON may be true of YAML too.
var startsAsJSON = regexp.MustCompile(`^\s*\{\s*"`)

// parseText returns the root of each document.
func parseText(text string) ([]*yaml.Node, error) {
	number := 0
	for line := range strings.Lines(text) {
		if number++; !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return nil, errorAt(number, "not UTF-8, or UTF-16 with a byte order mark; save it as UTF-8")
		}
	}
	roots, jsonErr := parseJSON(text)
	if jsonErr == nil {
		return roots, nil
	}
	roots, err := parseYAML(text)
	switch {
	case err == nil:
		return roots, nil
	case startsAsJSON.MatchString(text) && !strings.Contains(text, "\n---"):
		return nil, jsonErr
	}
	return nil, explainSyntax(text, err)
}

func parseYAML(text string) (roots []*yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, doc.Content...)
	}
}
