package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"
)

// serverMetadata is in an exported file, which says what is wanted and not which state it replaces.
var serverMetadata = []string{
	"uid", "resourceVersion", "generation", "selfLink", "managedFields", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
}

// decode reads one of the hub's kinds. Name is that of --name.
func (d document) decode(kind schema.GroupVersionKind, name string, into metav1.Object) error {
	for _, field := range [][2]string{{"apiVersion", kind.GroupVersion().String()}, {"kind", kind.Kind}} {
		if key, want := field[0], field[1]; d.text(key) != want {
			return fmt.Errorf("%s: %s is %q; write %s", d.of(key), key, d.text(key), want)
		}
	}
	delete(d.Object, "status")
	for _, field := range serverMetadata {
		unstructured.RemoveNestedField(d.Object, "metadata", field)
	}
	data, err := json.Marshal(d.Object)
	if err != nil {
		return fmt.Errorf("%s: %w", d.place, err)
	}
	unknown, err := kjson.UnmarshalStrict(data, into)
	if err != nil {
		return d.explainType(data, into, err)
	} else if len(unknown) > 0 {
		return d.explainUnknown(unknown)
	}

	switch into.SetName(cmp.Or(into.GetName(), name)); {
	case into.GetName() == "":
		return fmt.Errorf("%s: no name: set metadata.name, or give --name", d.of("metadata"))
	case into.GetName() != cmp.Or(name, into.GetName()):
		return fmt.Errorf("%s: metadata.name is %q, but --name is %q; leave one out", d.of("metadata.name"), into.GetName(), name)
	}
	return nil
}

var indexes = regexp.MustCompile(`\[\d+\]`)

func (d document) explainUnknown(faults []error) error {
	for i, fault := range faults {
		path := ""
		if field, ok := errors.AsType[kjson.FieldError](fault); ok {
			path = field.FieldPath()
		}
		parent := strings.ToLower(d.GetKind()) + "." + indexes.ReplaceAllString(path, "")
		faults[i] = fmt.Errorf(`%s: %w; check its spelling and indentation against "kubectl explain %s"`, d.of(path), fault, parent[:strings.LastIndex(parent, ".")])
	}
	return errors.Join(faults...)
}

var typeAdvice = map[reflect.Kind]string{
	reflect.String: "a string; put it in quotes",
	reflect.Bool:   "true or false, without quotes",
	reflect.Slice:  `a list; start each item with "- "`,
	reflect.Map:    "a map of keys and values",
	reflect.Struct: "a map of keys and values",
	reflect.Int32:  "a whole number of 32 bits, without quotes",
	reflect.Int64:  "a whole number of 64 bits, without quotes",
}

// explainType finds the field by its offset, since the decoder's own path has no indexes.
func (d document) explainType(data []byte, into any, fault error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](fault)
	if !ok || typeAdvice[mismatch.Type.Kind()] == "" {
		return fmt.Errorf("%s: %w", d.place, fault)
	}
	var spread bytes.Buffer
	_ = json.Indent(&spread, data, "", "") // It is valid, and now has one value a line.
	errors.As(kjson.UnmarshalCaseSensitivePreserveInts(spread.Bytes(), into), &mismatch)
	roots, err := parseJSON(spread.String() + "\n")
	if err != nil {
		return fmt.Errorf("%s: %w", d.place, fault)
	}
	path := strings.TrimPrefix(pathTo(roots[0], 1+bytes.Count(spread.Bytes()[:mismatch.Offset], []byte("\n"))), ".")
	return fmt.Errorf("%s: %s must be %s", d.of(path), path, typeAdvice[mismatch.Type.Kind()])
}
