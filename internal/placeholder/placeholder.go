// Package placeholder fills a cluster's name, labels and values into a set's template.
//
// It works on parsed values, and the template alone decides each one's type, so no value can
// add a field or a list item. Only text that begins with "${spokewire:" is touched, and what
// a value brings in is not looked at again.
//
// The log keeps templates and bindings, not their result, so [Fill] must give the same for ever.
package placeholder

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const marker = "${spokewire:"

// The references of placeholders. The last two are followed by a key.
const (
	nameRef   = "name"
	labelsRef = "labels."
	valuesRef = "values."
)

// pattern matches at every marker. Its groups are the escape, the reference and the filter; without the first two, it is malformed.
var pattern = regexp.MustCompile(`\$(\$)\{spokewire:|\$\{spokewire:(?: *(name|(?:labels|values)\.[\w./-]+) *(?:\| *(int|bool|base64|json) *)?\})?`)

type placeholder struct{ ref, filter string }

func (p placeholder) String() string {
	if p.filter == "" {
		return marker + p.ref + "}"
	}
	return marker + p.ref + "|" + p.filter + "}"
}

// isTyped reports whether it stands for something other than text.
func (p placeholder) isTyped() bool { return p.filter == "int" || p.filter == "bool" }

// convert applies the filter. Its error does not quote the value, which may be a Secret's.
func (p placeholder) convert(text string) (any, error) {
	switch p.filter {
	case "int":
		// Kubernetes would take 010 for 8.
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(n, 10) == text {
			return n, nil
		}
		return nil, fmt.Errorf("%s is not a whole number such as 3, which %s needs", p.ref, p)
	case "bool":
		if text == "true" || text == "false" {
			return text == "true", nil
		}
		return nil, fmt.Errorf("%s is neither true nor false, which %s needs", p.ref, p)
	case "base64":
		return base64.StdEncoding.EncodeToString([]byte(text)), nil
	case "json":
		quoted, err := json.Marshal(text)
		return string(quoted), err
	}
	return text, nil
}

// Bindings has the text of each reference.
type Bindings map[string]string

// fill returns a string, unless the whole text is one typed placeholder. One without a binding stays.
func (b Bindings) fill(text string) (filled any) {
	if !IsIn(text) {
		return text
	}
	replaced := pattern.ReplaceAllStringFunc(text, func(found string) string {
		match := pattern.FindStringSubmatch(found)
		if match[1] != "" {
			return marker
		}
		bound, isBound := b[match[2]]
		value, err := placeholder{match[2], match[3]}.convert(bound)
		if !isBound || err != nil {
			return found
		} else if found == text {
			filled = value
		}
		return fmt.Sprint(value)
	})
	if filled == nil {
		return replaced
	}
	return filled
}

// IsIn reports whether a text has a placeholder, or an escaped or malformed one.
func IsIn(text string) bool { return strings.Contains(text, marker) }
