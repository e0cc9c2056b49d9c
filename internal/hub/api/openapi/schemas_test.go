package openapi

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/kube-openapi/pkg/validation/spec"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// A field that the schema lacks could be created, but not applied server-side.
func TestTheSchemasDescribeEveryFieldOfTheGoTypes(t *testing.T) {
	kinds, err := schemas()
	require.NoError(t, err)
	goTypes := map[string]reflect.Type{
		schemaName(v1alpha1.BundleKind):                       reflect.TypeFor[workv1.ManifestWork](),
		schemaName(v1alpha1.GroupVersion.WithKind("Cluster")): reflect.TypeFor[v1alpha1.Cluster](),
		schemaName(v1alpha1.SetKind):                          reflect.TypeFor[v1alpha1.BundleSet](),
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(goTypes)), slices.Collect(maps.Keys(kinds)))
	for name, goType := range goTypes {
		compare(t, name, goType, *kinds[name])
	}
}

var schemaTypes = map[reflect.Kind]string{
	reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int32: "integer", reflect.Int64: "integer",
	reflect.Slice: "array", reflect.Map: "object", reflect.Struct: "object",
}

func compare(t *testing.T, path string, goType reflect.Type, schema spec.Schema) {
	t.Helper()
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	switch goType {
	case reflect.TypeFor[metav1.Time]():
		goType = reflect.TypeFor[string]()
	case reflect.TypeFor[intstr.IntOrString](), reflect.TypeFor[json.RawMessage]():
		assert.Empty(t, schema.Type, path)
		assert.Len(t, schema.Extensions, 1, path)
		return
	}
	require.Equal(t, spec.StringOrArray{schemaTypes[goType.Kind()]}, schema.Type, path)
	switch isOpen, _ := schema.Extensions.GetBool("x-kubernetes-preserve-unknown-fields"); {
	case goType.Kind() == reflect.Slice:
		compare(t, path+"[]", goType.Elem(), *schema.Items.Schema)
	case goType.Kind() == reflect.Map:
		compare(t, path+"{}", goType.Elem(), *schema.AdditionalProperties.Schema)
	case goType.Kind() == reflect.Struct && !isOpen:
		var names []string
		for _, field := range reflect.VisibleFields(goType) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if parent := goType.Field(field.Index[0]); name == "" || (len(field.Index) > 1 && parent.Name == "ObjectMeta") {
				continue
			}
			names = append(names, name)
			assert.NotEmpty(t, schema.Properties[name].Description, path+"."+name)
			compare(t, path+"."+name, field.Type, schema.Properties[name])
		}
		assert.ElementsMatch(t, names, slices.Collect(maps.Keys(schema.Properties)), path)
		assert.Subset(t, names, schema.Required, path)
	}
}
