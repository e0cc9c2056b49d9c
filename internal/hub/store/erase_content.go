package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spokewire/spokewire/internal/placeholder"
	"github.com/spokewire/spokewire/internal/redact"
)

// This file knows where each kind of blob has the values of a Secret.

type blobKind int

const (
	manifestBlob blobKind = iota
	bindingsBlob
	valuesBlob
	templateBlob
	lastAppliedBlob
	statusBlob
)

type blobRef struct {
	hash string
	kind blobKind
}

// settingPaths lead to the maps of values that placeholders take.
var settingPaths = map[blobKind][][]string{
	bindingsBlob: {{}}, valuesBlob: {{}}, templateBlob: {{"defaults"}}, lastAppliedBlob: {{"spec", "values"}, {"spec", "template", "defaults"}},
}

// eachSetting replaces the values in a document with what visit returns for their keys and texts.
func eachSetting(document []byte, kind blobKind, visit func(key, text string) string) ([]byte, error) {
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(document))
	if decoder.UseNumber(); len(settingPaths[kind]) == 0 || decoder.Decode(&tree) != nil { // Anyone may write anything into kubectl's annotation.
		return document, nil
	}
	changed := false
	for _, path := range settingPaths[kind] {
		settings, _ := tree.(map[string]any)
		for _, field := range path {
			settings, _ = settings[field].(map[string]any)
		}
		for name, value := range settings {
			key, isValue := name, true
			if kind == bindingsBlob {
				key, isValue = strings.CutPrefix(name, "values.")
			}
			if text := fmt.Sprint(value); isValue {
				if next := visit(key, text); next != text {
					settings[name], changed = next, true
				}
			}
		}
	}
	if !changed {
		return document, nil
	}
	return json.Marshal(tree)
}

// content is what a blob has that may be a value of one Secret.
type content struct {
	// secrets has those that bear its name, or may once their placeholders are filled in.
	secrets  map[redact.Name]*redact.Eraser
	settings map[string]string
}

func contentOf(ref blobRef, document []byte, secret redact.Name) (content, error) {
	c := content{map[redact.Name]*redact.Eraser{}, map[string]string{}}
	var names []redact.Name
	if ref.kind == manifestBlob || ref.kind == lastAppliedBlob {
		names = redact.Names(document)
	}
	for _, name := range names {
		if name == secret || placeholder.IsIn(name.String()) {
			c.secrets[name] = eraserOf(ref, name)
			c.secrets[name].JSON(document)
		}
	}
	_, err := eachSetting(document, ref.kind, func(key, text string) string {
		if !redact.HasMark([]byte(text)) {
			c.settings[key] = text
		}
		return text
	})
	return c, err
}

func eraserOf(ref blobRef, names ...redact.Name) *redact.Eraser {
	return redact.NewEraser(redact.Mark(ref.hash), func(name redact.Name) bool { return slices.Contains(names, name) })
}

// cut is what to erase of a blob.
type cut struct {
	names []redact.Name
	keys  []string
}

func (c cut) apply(ref blobRef, document []byte) ([]byte, error) {
	if ref.kind == statusBlob {
		erased, _, err := eraseStatus(ref, document, c.names...)
		return erased, err
	} else if len(c.names) > 0 {
		document = eraserOf(ref, c.names...).JSON(document)
	}
	return eachSetting(document, ref.kind, func(key, text string) string {
		if slices.Contains(c.keys, key) {
			return redact.Mark(ref.hash)
		}
		return text
	})
}

// eraseStatus also returns what the status has told of the Secrets, unless that was erased before.
func eraseStatus(ref blobRef, document []byte, names ...redact.Name) (erased []byte, quotes []string, err error) {
	var whole wholeStatus
	if err := json.Unmarshal(document, &whole); err != nil {
		return nil, nil, err
	}
	eraser := eraserOf(ref, names...)
	whole.Status = eraser.Status(whole.Status)
	if erased, err = json.Marshal(whole); err != nil || bytes.Equal(erased, document) {
		return document, nil, err
	}
	return erased, eraser.Values, nil
}

// fillName returns the name that a Secret of a template has on a cluster.
func fillName(name redact.Name, bindings placeholder.Bindings) (filled redact.Name, err error) {
	text, err := json.Marshal(name)
	if err == nil {
		text, err = bindings.Fill(text)
	}
	if err == nil {
		err = json.Unmarshal(text, &filled)
	}
	return filled, err
}
