package store

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// canonicalJSON sorts keys and drops spacing. Numbers keep every digit. Stored hashes are of
// what [reencode] returns, and for most manifests this gets the same bytes without building a tree.
func canonicalJSON(data []byte) ([]byte, error) {
	if !mayHaveSurrogates(data) {
		text := jsontext.Value(bytes.Clone(data))
		if text.Format(jsontext.ReorderRawObjects(true), jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true)) == nil {
			return text, nil
		}
	}
	return reencode(data)
}

// mayHaveSurrogates finds the characters that jsontext, which compares keys as UTF-16, sorts in another place.
func mayHaveSurrogates(data []byte) bool {
	const startsFourBytes = 0xF0
	return slices.ContainsFunc(data, func(b byte) bool { return b >= startsFourBytes }) ||
		bytes.Contains(data, []byte(`\ud`)) || bytes.Contains(data, []byte(`\uD`))
}

func reencode(data []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	return json.Marshal(tree)
}
