package openapi

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/spokewire/spokewire/internal/process"
)

const jsonType = "application/json"

// Index lists the documents of version 3, by the path of their group and version.
type Index struct {
	Paths map[string]Location `json:"paths"`
}

// Location says where a document is.
type Location struct {
	ServerRelativeURL string `json:"serverRelativeURL"`
}

// Resource is a kind and its paths. Everywhere is empty unless it has namespaces.
type Resource struct {
	Kind                         schema.GroupVersionKind
	Everywhere, Collection, Item string
}

func info() *spec.Info {
	return &spec.Info{InfoProps: spec.InfoProps{Title: "Spokewire hub", Version: process.Version()}}
}

// V2 returns a document that describes nothing. kubectl reads no List without one, and then leaves the checks to the hub.
func V2(protobuf bool) (contentType string, document []byte, err error) {
	document, err = json.Marshal(spec.Swagger{SwaggerProps: spec.SwaggerProps{Swagger: "2.0", Info: info(), Paths: &spec.Paths{}}})
	if err != nil || !protobuf {
		return jsonType, document, err
	}
	parsed, err := openapiv2.ParseDocument(document)
	if err == nil {
		document, err = proto.Marshal(parsed)
	}
	return "application/com.github.proto-openapi.spec.v2.v1.0+protobuf", document, err
}

// V3 returns the document of the resources of one group and version.
func V3(resources []Resource) (*spec3.OpenAPI, error) {
	kinds, err := schemas()
	if err != nil {
		return nil, err
	}
	paths, described := map[string]*spec3.Path{}, map[string]*spec.Schema{}
	for _, r := range resources {
		described[schemaName(r.Kind)] = kinds[schemaName(r.Kind)]
		r.addPaths(paths)
	}
	return &spec3.OpenAPI{Version: "3.0.0", Info: info(), Paths: &spec3.Paths{Paths: paths}, Components: &spec3.Components{Schemas: described}}, nil
}

func (r Resource) addPaths(paths map[string]*spec3.Path) {
	object := spec.RefSchema("#/components/schemas/" + schemaName(r.Kind))
	collection := new(spec.Schema).Typed("object", "").SetProperty("items", *spec.ArrayProperty(object))
	operation := func(action string, code int, answer *spec.Schema, body map[string]*spec3.MediaType, query ...string) *spec3.Operation {
		o := &spec3.Operation{OperationProps: spec3.OperationProps{
			Parameters: parameters("query", query...),
			Responses: &spec3.Responses{ResponsesProps: spec3.ResponsesProps{StatusCodeResponses: map[int]*spec3.Response{
				code: {ResponseProps: spec3.ResponseProps{Description: http.StatusText(code), Content: content(answer, jsonType)}},
			}}},
		}}
		if body != nil {
			o.RequestBody = &spec3.RequestBody{RequestBodyProps: spec3.RequestBodyProps{Content: body, Required: true}}
		}
		o.AddExtension("x-kubernetes-action", action)
		o.AddExtension("x-kubernetes-group-version-kind", metav1.GroupVersionKind(r.Kind))
		return o
	}

	writing := []string{"dryRun", "fieldManager", "fieldValidation"}
	// Told of strategic patches, kubectl would use them for a client-side apply.
	patches := content(&spec.Schema{}, string(types.MergePatchType), string(types.JSONPatchType), string(types.ApplyYAMLPatchType))
	list := operation("list", http.StatusOK, collection, nil, "labelSelector", "fieldSelector", "limit", "continue",
		"resourceVersion", "resourceVersionMatch", "watch", "allowWatchBookmarks", "sendInitialEvents", "timeoutSeconds")
	routes := map[string]spec3.PathProps{
		r.Everywhere: {Get: list},
		r.Collection: {Get: list, Post: operation("post", http.StatusCreated, object, content(object, jsonType), writing...)},
		r.Item: {
			Get:    operation("get", http.StatusOK, object, nil),
			Put:    operation("put", http.StatusOK, object, content(object, jsonType), writing...),
			Patch:  operation("patch", http.StatusOK, object, patches, append(writing, "force")...),
			Delete: operation("delete", http.StatusOK, object, nil, "dryRun"),
		},
	}
	delete(routes, "")

	for path, route := range routes {
		for _, variable := range []string{"namespace", "name"} {
			if strings.Contains(path, "{"+variable+"}") {
				route.Parameters = append(route.Parameters, parameters("path", variable)...)
			}
		}
		paths[path] = &spec3.Path{PathProps: route}
	}
}

// schemaName follows Kubernetes, as in io.spokewire.v1alpha1.Cluster.
func schemaName(kind schema.GroupVersionKind) string {
	parts := strings.Split(kind.Group, ".")
	slices.Reverse(parts)
	return strings.Join(append(parts, kind.Version, kind.Kind), ".")
}

func parameters(in string, names ...string) (all []*spec3.Parameter) {
	for _, name := range names {
		all = append(all, &spec3.Parameter{ParameterProps: spec3.ParameterProps{Name: name, In: in, Required: in == "path", Schema: spec.StringProperty()}})
	}
	return all
}

func content(s *spec.Schema, mediaTypes ...string) map[string]*spec3.MediaType {
	byType := map[string]*spec3.MediaType{}
	for _, mediaType := range mediaTypes {
		byType[mediaType] = &spec3.MediaType{MediaTypeProps: spec3.MediaTypeProps{Schema: s}}
	}
	return byType
}
