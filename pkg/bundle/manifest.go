package bundle

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	workv1 "open-cluster-management.io/api/work/v1"
	kjson "sigs.k8s.io/json"

	"github.com/spokewire/spokewire/internal/quickjson"
)

// ParseManifest decodes a manifest and checks that it names one object.
func ParseManifest(m workv1.Manifest) (*unstructured.Unstructured, error) {
	obj, errs := parseManifest(m, field.NewPath("manifest"))
	return obj, errs.ToAggregate()
}

func parseManifest(m workv1.Manifest, path *field.Path) (*unstructured.Unstructured, field.ErrorList) {
	decoded, duplicates, err := decodeManifest(m.Raw)
	if depthOf(decoded) > maxDepth {
		return nil, field.ErrorList{invalid(path, tooDeep)}
	}
	obj := &unstructured.Unstructured{}
	if obj.Object, _ = decoded.(map[string]any); err != nil || obj.Object == nil {
		return nil, field.ErrorList{invalid(path, "must be a Kubernetes object, with apiVersion, kind and metadata")}
	}
	if len(duplicates) > 0 {
		return nil, field.ErrorList{invalid(path, errors.Join(duplicates...).Error())}
	}
	if strings.HasSuffix(obj.GetKind(), "List") && obj.IsList() {
		return nil, field.ErrorList{invalid(path, "is a "+obj.GetKind()+"; give each of its items as a manifest")}
	}
	if errs := append(validateType(obj, path), validateMetadata(obj, path.Child("metadata"))...); len(errs) > 0 {
		return nil, errs
	}
	return obj, nil
}

// decodeManifest leaves what is odd to Kubernetes' slower decoder, which says more about it.
func decodeManifest(text []byte) (decoded any, duplicates []error, err error) {
	if object, err := quickjson.UnmarshalPlainObject(text); err == nil {
		return object, nil, nil
	}
	duplicates, err = kjson.UnmarshalStrict(text, &decoded, kjson.DisallowDuplicateFields)
	return decoded, duplicates, err
}

func depthOf(node any) int {
	deepest := 0
	switch node := node.(type) {
	case map[string]any:
		for _, child := range node {
			deepest = max(deepest, depthOf(child))
		}
	case []any:
		for _, child := range node {
			deepest = max(deepest, depthOf(child))
		}
	default:
		return 0
	}
	return deepest + 1
}

func validateType(obj *unstructured.Unstructured, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	gv, err := schema.ParseGroupVersion(obj.GetAPIVersion())
	switch {
	case obj.GetAPIVersion() == "":
		errs = append(errs, field.Required(path.Child("apiVersion"), `a string such as "v1" or "apps/v1"`))
	case err != nil, len(validation.IsDNS1035Label(gv.Version)) > 0,
		gv.Group != "" && len(validation.IsDNS1123Subdomain(gv.Group)) > 0:
		errs = append(errs, field.Invalid(path.Child("apiVersion"), obj.GetAPIVersion(), `must be VERSION or GROUP/VERSION, such as "apps/v1"`))
	}
	if kind := obj.GetKind(); kind == "" {
		errs = append(errs, field.Required(path.Child("kind"), `a string such as "ConfigMap"`))
	} else if len(validation.IsDNS1035Label(strings.ToLower(kind))) > 0 { // The rule for a CRD's kind.
		errs = append(errs, field.Invalid(path.Child("kind"), kind, `must be one word of ASCII letters and digits, such as "ConfigMap"`))
	}
	return errs
}

func validateMetadata(obj *unstructured.Unstructured, path *field.Path) field.ErrorList {
	metadata, _ := obj.Object["metadata"].(map[string]any)
	var errs field.ErrorList
	for _, key := range []string{"name", "namespace"} {
		errs = append(errs, requireString(metadata[key], path.Child(key))...)
	}
	for _, key := range []string{"labels", "annotations"} {
		entries, isMap := metadata[key].(map[string]any)
		if !isMap && metadata[key] != nil {
			errs = append(errs, invalid(path.Child(key), "must be a map of strings"))
		}
		for name, value := range entries {
			errs = append(errs, requireString(value, path.Child(key).Key(name))...)
		}
	}
	if len(errs) > 0 {
		return errs
	}

	if obj.GetGenerateName() != "" {
		errs = append(errs, field.Forbidden(path.Child("generateName"), "a manifest needs a fixed name"))
	} else if obj.GetName() == "" {
		errs = append(errs, field.Required(path.Child("name"), "every manifest needs a name"))
	}
	errs = append(errs, invalidEach(path.Child("name"), obj.GetName(), content.IsPathSegmentName(obj.GetName()))...)
	if namespace := obj.GetNamespace(); namespace != "" {
		errs = append(errs, invalidEach(path.Child("namespace"), namespace, validation.IsDNS1123Label(namespace))...)
	}
	return errs
}

func requireString(value any, path *field.Path) field.ErrorList {
	if _, isString := value.(string); isString || value == nil {
		return nil
	}
	return field.ErrorList{invalid(path, "must be a string; put the value in quotes")}
}

// objectName identifies an object without asking a cluster. As with kubectl, no
// namespace means "default", and the API version plays no part.
type objectName struct {
	kind            schema.GroupKind
	namespace, name string
}

func nameOf(obj *unstructured.Unstructured) objectName {
	n := objectName{obj.GroupVersionKind().GroupKind(), obj.GetNamespace(), obj.GetName()}
	if n.namespace == "" {
		n.namespace = metav1.NamespaceDefault
	}
	return n
}

func describe(obj *unstructured.Unstructured) string {
	if obj.GetNamespace() == "" {
		return obj.GetKind() + " " + obj.GetName()
	}
	return fmt.Sprintf("%s %s/%s", obj.GetKind(), obj.GetNamespace(), obj.GetName())
}
