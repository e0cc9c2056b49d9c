package api

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// root is the path of a group and version. Kubernetes' core group has one of its own.
func root(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.String()
}

// paths returns where a resource's objects are. Everywhere is empty unless they have namespaces.
func (r resource) paths() (everywhere, collection, item string) {
	base := root(r.gvk.GroupVersion())
	collection = base + "/" + r.plural
	if r.namespaced {
		everywhere, collection = collection, base+"/namespaces/{namespace}/"+r.plural
	}
	return everywhere, collection, collection + "/{name}"
}

func (s *server) routeResource(mux *http.ServeMux, r resource) {
	route := func(pattern string, allowed audience, verb func(call, resource) error) {
		mux.Handle(pattern, s.handleFor(allowed, func(c call) error { return verb(c, r) }))
	}
	everywhere, collection, item := r.paths()
	if r.namespaced {
		route("GET "+everywhere, anyRole, s.list)
		route(everywhere, anyRole, refuseMethod)
	}
	route("GET "+collection, r.access.list, s.list)
	route(collection, anyRole, refuseMethod)
	route("GET "+item, r.access.get, s.get)
	route(item, anyRole, refuseMethod)
	if r.commands != nil {
		route("POST "+collection, r.access.write, s.create)
		route("PUT "+item, r.access.write, s.update)
		route("PATCH "+item, r.access.write, s.patch)
		route("DELETE "+item, r.access.write, s.delete)
	}
}

func refuseMethod(c call, r resource) error {
	refusal := apierrors.NewMethodNotSupported(r.groupResource(), c.Method)
	if r.commands == nil {
		refusal.ErrStatus.Message += `; a namespace here stands for a cluster, so create, change or delete the Cluster`
	}
	return refusal
}
