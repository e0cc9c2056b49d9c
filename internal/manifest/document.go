package manifest

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/resourcemeta"
)

// document is one Kubernetes object from a file.
type document struct {
	place
	*unstructured.Unstructured
}

func (d document) groupKind() schema.GroupKind { return d.GroupVersionKind().GroupKind() }

func (d document) title() string {
	return resourcemeta.Title(workv1.ManifestResourceMeta{Kind: d.GetKind(), Namespace: d.GetNamespace(), Name: d.GetName()})
}

// text returns "" for a field that is no string.
func (d document) text(path ...string) string {
	value, _, _ := unstructured.NestedString(d.Object, path...)
	return value
}

func (d document) has(path ...string) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(d.Object, path...)
	return found
}

func titlesOf(documents []document) string {
	titles := make([]string, len(documents))
	for i, d := range documents {
		titles[i] = d.title()
	}
	return strings.Join(titles, ", ")
}

// flatten returns the object, or the items of a List.
func flatten(at place, content any) ([]document, error) {
	if content == nil {
		return nil, nil
	} else if _, isList := content.([]any); isList {
		return nil, fmt.Errorf(`%s: a list is not a Kubernetes object; put "---" between objects, or make them the items of a List`, at)
	}
	fields, _ := content.(map[string]any)
	d := document{at, &unstructured.Unstructured{Object: fields}}
	if err := d.refuseSource(); err != nil {
		return nil, err
	}
	for _, field := range []string{"apiVersion", "kind"} {
		if d.text(field) == "" {
			return nil, fmt.Errorf("%s: not a Kubernetes object: it has no %s; add that, or leave this out of the input", at, field)
		}
	}
	items, hasItems := fields["items"]
	list, isList := items.([]any)
	switch {
	case !strings.HasSuffix(d.GetKind(), "List"), !hasItems && d.GetName() != "": // A custom kind may end so too.
		return []document{d}, nil
	case !hasItems, !isList && items != nil:
		return nil, fmt.Errorf("%s: a %s needs a list of objects under items; check the spelling and the indentation", at.of("items"), d.GetKind())
	}

	var documents []document
	for i, item := range list {
		// The API server leaves the type off the items of a list of one kind.
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["apiVersion"], fields["kind"] = d.GetAPIVersion(), strings.TrimSuffix(d.GetKind(), "List")
		}
		found, err := flatten(at.within(fmt.Sprintf("items[%d]", i)), item)
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}
