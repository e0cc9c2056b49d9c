package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/spokewire/spokewire/internal/quickjson"
)

const (
	// A value shorter than this is in many an annotation by chance.
	tellingBytes = 4
	// A longer annotation may be a copy in an encoding of its own, such as gzip.
	plainBytes = 100
)

// JSON redacts every Secret in a document, at any depth. It returns the same bytes if there is none,
// and for text that is not JSON a token that is not JSON either.
func (r *Redactor) JSON(document []byte) []byte {
	switch {
	case r == nil || len(document) == 0:
		return document
	case !jsontext.Value(document).IsValid(quickjson.Lenient):
		return []byte(r.token(document))
	case !mayHoldObject(document) || !MayHoldSecret(document):
		return document
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return []byte(r.token(document))
	}
	if !r.walk(tree) {
		return document
	}
	redacted, _ := json.Marshal(tree) // It was JSON.
	return redacted
}

// MayHoldSecret is false of most documents that have none, which spares them a parse.
func MayHoldSecret(document []byte) bool {
	lower := bytes.ToLower(document)
	return bytes.Contains(lower, []byte(`secr`)) || bytes.Contains(lower, []byte(`"stringdata"`)) || bytes.Contains(lower, []byte(`\u00`))
}

// mayHoldObject is false of a document without any of the keys that walk goes by, such as a status.
func mayHoldObject(document []byte) bool {
	return slices.ContainsFunc([]string{`metadata"`, `"data"`, `stringData"`, `items"`, `\u00`}, func(key string) bool { return bytes.Contains(document, []byte(key)) })
}

// quotedSecret finds one in JSON or YAML that is itself a text.
var quotedSecret = regexp.MustCompile(`(?i)kind\W{1,8}secret\b`)

// walk reports whether it met a Secret.
func (r *Redactor) walk(node any) (met bool) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			met = r.walk(item) || met
		}
	case map[string]any:
		if isSecret(node) {
			return r.secret(node)
		}
		if items, isList := node["items"].([]any); isList && node["kind"] == "SecretList" { // Its items need no kind.
			for _, item := range items {
				if secret, isObject := item.(map[string]any); isObject {
					met = r.secret(secret) || met
				}
			}
			return met || r.picks == nil
		}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			met = r.walk(node[key]) || met
		}
		holds := met
		met = r.annotations(node, func(text string) bool { return r.isQuotedIn(text) || (holds && mayCopy(text, nil)) }) || met
	}
	return met
}

// isSecret is loose, since what is being debugged may be a typo.
func isSecret(object map[string]any) bool {
	kind, _ := object["kind"].(string)
	_, hasMetadata := object["metadata"]
	_, hasData := object["data"]
	_, hasStringData := object["stringData"]
	kind = strings.ToLower(kind)
	return (kind == "secret" && hasMetadata) || (strings.HasPrefix(kind, "secr") && (hasData || hasStringData)) || (hasMetadata && hasStringData)
}

// secret takes every field that it does not know for a misspelt place of values. It reports whether the Secret is one to redact.
func (r *Redactor) secret(secret map[string]any) bool {
	if r.picks != nil && !r.picks(nameOf(secret)) {
		return false
	}
	var values []string
	for _, field := range slices.Sorted(maps.Keys(secret)) {
		if slices.Contains([]string{"apiVersion", "kind", "metadata", "type", "immutable"}, field) {
			continue
		}
		entries, isMap := secret[field].(map[string]any)
		if !isMap {
			secret[field] = r.value(secret[field])
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			text, isText := entries[key].(string)
			if !isText {
				entries[key] = r.value(entries[key])
				continue
			}
			var plain string
			entries[key], plain = r.entry(key, text, field == "data")
			values = append(values, text, plain)
		}
	}
	r.annotations(secret, func(text string) bool { return mayCopy(text, values) })
	metadata, _ := secret["metadata"].(map[string]any)
	for _, field := range slices.Sorted(maps.Keys(metadata)) {
		if !slices.Contains(metadataFields, field) { // Indented too far.
			metadata[field] = r.value(metadata[field])
		}
	}
	return true
}

var metadataFields = []string{
	"name", "generateName", "namespace", "selfLink", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
	"deletionGracePeriodSeconds", "labels", "annotations", "ownerReferences", "finalizers", "managedFields",
}

// annotations reports whether it has redacted one.
func (r *Redactor) annotations(object map[string]any, isCopy func(string) bool) (changed bool) {
	metadata, _ := object["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if text, isText := annotations[key].(string); isText && isCopy(text) {
			annotations[key], changed = r.token([]byte(text)), true
		}
	}
	return changed
}

// mayCopy reports whether a tool may have copied values into an annotation, as kubectl does.
func mayCopy(annotation string, values []string) bool {
	return len(annotation) > plainBytes || strings.Contains(annotation, "{") ||
		slices.ContainsFunc(values, func(value string) bool { return len(value) >= tellingBytes && strings.Contains(annotation, value) })
}

// entry returns the token for a text in data or stringData, and the value that it stands for.
func (r *Redactor) entry(key, text string, encoded bool) (token, plain string) {
	if plain = text; encoded {
		decoded, err := base64.StdEncoding.DecodeString(text)
		switch {
		case err == nil:
		case r.picks != nil || erasedMark.MatchString(text):
			return r.token([]byte(text)), text
		case strings.Contains(text, "${spokewire:"): // A template's, which may well become base64.
			return r.token([]byte(text)) + " (with a placeholder)", text
		default:
			return r.token([]byte(text)) + " (not base64)", text
		}
		plain = string(decoded)
	}
	if plain == "" {
		return text, plain
	}
	token = r.token([]byte(plain))
	// The server parses these two.
	if (key == ".dockerconfigjson" || key == ".dockercfg") && r.picks == nil && json.Valid([]byte(plain)) {
		if token = `{"redacted":"` + token + `"}`; encoded {
			token = base64.StdEncoding.EncodeToString([]byte(token))
		}
	}
	return token, plain
}

// value keeps what is no text from becoming one.
func (r *Redactor) value(value any) any {
	switch value := value.(type) {
	case nil:
		return nil
	case string:
		return r.token([]byte(value))
	}
	text, _ := json.Marshal(value) // It was JSON.
	return []any{r.token(text)}
}
