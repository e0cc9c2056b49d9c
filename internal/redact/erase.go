package redact

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// erasedPrefix has 18 bytes, so its base64 is the same whatever follows.
const erasedPrefix = "ERASED-BY-THE-HUB-"

var (
	erasedMark     = regexp.MustCompile(erasedPrefix + `[0-9a-f]{8}`)
	encodedPrefix  = base64.StdEncoding.AppendEncode(nil, []byte(erasedPrefix))
	anyPlaceholder = regexp.MustCompile(`\$\{spokewire: *(?:name|(?:labels|values)\.[\w./-]+) *(?:\| *\w+ *)?\}`)
)

// Mark returns what stands for the erased values of the content with a hexadecimal hash. Two erased versions thus still differ.
func Mark(hash string) string { return erasedPrefix + hash[:8] }

// HasMark reports whether a document was read from a version that is erased.
func HasMark(document []byte) bool {
	return erasedMark.Match(document) || bytes.Contains(document, encodedPrefix)
}

// Name is that of a Secret. In a template, it may have placeholders.
type Name struct{ Namespace, Name string }

func (n Name) String() string { return n.Namespace + "/" + n.Name }

func newName(namespace, name string) Name {
	return Name{cmp.Or(namespace, metav1.NamespaceDefault), name}
}

func nameOf(secret map[string]any) Name {
	metadata, _ := secret["metadata"].(map[string]any)
	namespace, _ := metadata["namespace"].(string)
	name, _ := metadata["name"].(string)
	return newName(namespace, name)
}

// Eraser is a redactor that puts a mark in place of the values of some Secrets, and notes what it has met.
type Eraser struct {
	Redactor
	// Values has what it has replaced, decoded where that was base64.
	Values []string
	// Keys has those of the values that placeholders take from a cluster. Placeholders stay, for a later erasure to go by.
	Keys []string
}

// NewEraser returns one for the Secrets that picks reports true of.
func NewEraser(mark string, picks func(Name) bool) *Eraser {
	e := &Eraser{}
	e.Redactor = Redactor{picks: picks, newToken: func(value []byte) string {
		for _, use := range valuePlaceholder.FindAllSubmatch(value, -1) {
			e.Keys = append(e.Keys, string(use[1]))
		}
		placeholders := strings.Join(anyPlaceholder.FindAllString(string(value), -1), "")
		if rest := anyPlaceholder.ReplaceAllString(string(value), ""); rest == erasedMark.FindString(rest) {
			return string(value)
		}
		e.Values = append(e.Values, string(value))
		return mark + placeholders
	}}
	return e
}

// Names returns those of the Secrets in a document, at any depth.
func Names(document []byte) (names []Name) {
	NewEraser("", func(n Name) bool {
		if !slices.Contains(names, n) {
			names = append(names, n)
		}
		return false
	}).JSON(document)
	return names
}

// isQuotedIn reports whether an annotation is a copy of a Secret that is one to redact.
func (r *Redactor) isQuotedIn(text string) bool {
	if quoted := quotedSecret.MatchString(text); !quoted || r.picks == nil {
		return quoted
	}
	var tree any
	document, err := yaml.YAMLToJSON([]byte(text))
	return err == nil && json.Unmarshal(document, &tree) == nil && r.walk(tree)
}
