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

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	kjson "sigs.k8s.io/json"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// serverMetadata is in an exported file, which says what is wanted and not which state it replaces.
var serverMetadata = []string{
	"uid", "resourceVersion", "generation", "selfLink", "managedFields", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
}

// isWork is loose, so that a typo is refused: wrapped as a plain manifest, it would replace the whole bundle.
func (d document) isWork() bool {
	_, hasWorkload, _ := unstructured.NestedFieldNoCopy(d.Object, "spec", "workload")
	return strings.EqualFold(d.GetKind(), v1alpha1.BundleKind.Kind) || (hasWorkload && d.groupKind().Group == workv1.GroupName)
}

func (o Options) decodeWork(d document) (*workv1.ManifestWork, error) {
	apiVersion, kind := v1alpha1.BundleKind.ToAPIVersionAndKind()
	for _, field := range [][2]string{{"apiVersion", apiVersion}, {"kind", kind}} {
		if name, want := field[0], field[1]; d.text(name) != want {
			return nil, fmt.Errorf("%s: %s is %q; write %s", d.of(name), name, d.text(name), want)
		}
	}
	delete(d.Object, "status")
	for _, field := range serverMetadata {
		unstructured.RemoveNestedField(d.Object, "metadata", field)
	}
	data, err := json.Marshal(d.Object)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.place, err)
	}
	work := &workv1.ManifestWork{}
	unknown, err := kjson.UnmarshalStrict(data, work)
	if err != nil {
		return nil, d.explainType(data, err)
	} else if len(unknown) > 0 {
		return nil, d.explainUnknown(unknown)
	}

	work.Namespace, work.Name = cmp.Or(work.Namespace, o.Cluster), cmp.Or(work.Name, o.Name)
	switch {
	case work.Namespace == "":
		return nil, fmt.Errorf("%s: no cluster: set metadata.namespace, or give --cluster", d.of("metadata"))
	case work.Name == "":
		return nil, fmt.Errorf("%s: no name: set metadata.name, or give --name", d.of("metadata"))
	case work.Namespace != cmp.Or(o.Cluster, work.Namespace):
		return nil, fmt.Errorf("%s: metadata.namespace is %q, but --cluster is %q; leave one out", d.of("metadata.namespace"), work.Namespace, o.Cluster)
	case work.Name != cmp.Or(o.Name, work.Name):
		return nil, fmt.Errorf("%s: metadata.name is %q, but --name is %q; leave one out", d.of("metadata.name"), work.Name, o.Name)
	}
	return work, nil
}

var indexes = regexp.MustCompile(`\[\d+\]`)

func (d document) explainUnknown(faults []error) error {
	for i, fault := range faults {
		path := ""
		if field, ok := errors.AsType[kjson.FieldError](fault); ok {
			path = field.FieldPath()
		}
		parent := "manifestwork." + indexes.ReplaceAllString(path, "")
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
func (d document) explainType(data []byte, fault error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](fault)
	if !ok || typeAdvice[mismatch.Type.Kind()] == "" {
		return fmt.Errorf("%s: %w", d.place, fault)
	}
	var spread bytes.Buffer
	_ = json.Indent(&spread, data, "", "") // It is valid, and now has one value a line.
	errors.As(kjson.UnmarshalCaseSensitivePreserveInts(spread.Bytes(), &workv1.ManifestWork{}), &mismatch)
	roots, err := parseJSON(spread.String() + "\n")
	if err != nil {
		return fmt.Errorf("%s: %w", d.place, fault)
	}
	path := strings.TrimPrefix(pathTo(roots[0], 1+bytes.Count(spread.Bytes()[:mismatch.Offset], []byte("\n"))), ".")
	return fmt.Errorf("%s: %s must be %s", d.of(path), path, typeAdvice[mismatch.Type.Kind()])
}
