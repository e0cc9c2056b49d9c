// Package manifest reads users' files, and turns what they hold into bundles.
//
// A file means what it means to kubectl. Where kubectl would silently pick one of
// two readings, as with a repeated key, it is refused.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
)

// maxFileBytes is several times the largest bundle, since YAML is roomier than JSON.
const maxFileBytes = 64 << 20

// Document is one Kubernetes object from a file.
type Document struct {
	// Origin says where it is, for messages.
	Origin string
	*unstructured.Unstructured
}

// Read returns the objects in a file, in a folder's YAML and JSON files, or, for "-", in stdin.
func Read(path string, recursive bool, stdin io.Reader) ([]Document, error) {
	if path == "-" {
		return parse("standard input", stdin)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return readFile(path)
	}

	var documents []Document
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case name == ".":
		case entry.IsDir() && (!recursive || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case !entry.IsDir() && isManifestFile(entry.Name()):
			found, err := readFile(filepath.Join(path, name))
			documents = append(documents, found...)
			return err
		}
		return nil
	})
	return documents, err
}

// isManifestFile leaves out hidden files, which editors and macOS put beside the real ones.
func isManifestFile(name string) bool {
	return !strings.HasPrefix(name, ".") && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

func readFile(path string) ([]Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return parse(path, file)
}

// lineBreaks gives kubectl's decoder, which splits documents at LF alone, what YAML means.
var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func parse(name string, r io.Reader) ([]Document, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	unread := 0
	switch {
	case err != nil:
	case len(text) > maxFileBytes:
		err = fmt.Errorf("the size limit of a file is %d MiB", maxFileBytes>>20)
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		err = errors.New("not UTF-8, or UTF-16 with a byte order mark; save it as UTF-8")
	case !isJSONStream(text):
		text = []byte(lineBreaks.Replace(string(text)))
		unread, err = checkYAML(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}

	var documents []Document
	decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text)+1)
	for number := 1; ; number++ {
		origin := name
		if number > 1 {
			origin = fmt.Sprintf("%s, document %d", name, number)
		}
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		if len(raw) == 0 || string(raw) == "null" {
			continue
		}
		found, err := decodeDocument(origin, raw)
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
		unread--
	}
	if unread > 0 { // To drop a document would be to prune its object.
		return nil, fmt.Errorf(`%s: a "---" is not on a line of its own, or follows an unusual line break`, name)
	}
	return documents, nil
}

// isJSONStream looks at all of the text, since YAML may start with a brace too.
func isJSONStream(text []byte) bool {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// checkYAML counts the documents that are not empty. It finds repeated keys, which kubectl's
// decoder lets pass, and gives syntax errors their line in the file rather than in the document.
func checkYAML(text []byte) (documents int, _ error) {
	for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
		var content any
		if err := decoder.Decode(&content); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return 0, err
		}
		if content != nil {
			documents++
		}
	}
}

func decodeDocument(origin string, raw json.RawMessage) ([]Document, error) {
	var content any
	duplicates, err := kjson.UnmarshalStrict(raw, &content, kjson.DisallowDuplicateFields)
	if err := errors.Join(append(duplicates, err)...); err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	return flatten(origin, content)
}

// flatten returns the object, or the items of a List.
func flatten(origin string, content any) ([]Document, error) {
	if content == nil {
		return nil, nil
	}
	fields, _ := content.(map[string]any)
	obj := &unstructured.Unstructured{Object: fields}
	if obj.GetAPIVersion() == "" || obj.GetKind() == "" {
		return nil, fmt.Errorf("%s: not a Kubernetes object: it needs apiVersion and kind", origin)
	}
	items, hasItems := fields["items"]
	if !hasItems || !strings.HasSuffix(obj.GetKind(), "List") {
		return []Document{{origin, obj}}, nil
	}

	list, isList := items.([]any)
	if !isList && items != nil {
		return nil, fmt.Errorf("%s: items must be a list", origin)
	}
	var documents []Document
	for i, item := range list {
		// The API server leaves the type off the items of a list of one kind.
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["apiVersion"], fields["kind"] = obj.GetAPIVersion(), strings.TrimSuffix(obj.GetKind(), "List")
		}
		found, err := flatten(fmt.Sprintf("%s, items[%d]", origin, i), item)
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}
