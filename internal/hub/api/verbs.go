package api

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

func (s *server) routeResource(mux *http.ServeMux, r resource) {
	route := func(pattern string, verb func(call, resource) error) {
		mux.Handle(pattern, s.handle(func(c call) error { return verb(c, r) }))
	}
	base := "/apis/" + r.gvk.GroupVersion().String()
	collection := base + "/" + r.plural
	if r.namespaced {
		route("GET "+collection, s.list)
		route(collection, refuseMethod)
		collection = base + "/namespaces/{namespace}/" + r.plural
	}
	route("GET "+collection, s.list)
	route("POST "+collection, s.create)
	route(collection, refuseMethod)

	item := collection + "/{name}"
	route("GET "+item, s.get)
	route("PUT "+item, s.update)
	route("DELETE "+item, s.delete)
	route(item, refuseMethod)
}

func refuseMethod(c call, r resource) error {
	return apierrors.NewMethodNotSupported(schema.GroupResource{Group: r.gvk.Group, Resource: r.plural}, c.Method)
}

func (s *server) get(c call, r resource) error {
	if c.URL.Query().Has(atParameter) {
		return s.getAt(c, r)
	}
	o, err := r.get(c.Context(), c.PathValue("namespace"), c.PathValue("name"))
	if err != nil {
		return err
	}
	r.refresh(o)
	return c.reply(http.StatusOK, o)
}

// list ignores limit, as the API conventions allow: the answer is always whole.
func (s *server) list(c call, r resource) error {
	options, query, err := c.listOptions(r.kind)
	if err != nil {
		return err
	}
	if c.URL.Query().Has(atParameter) {
		return s.listAt(c, r, options, query)
	} else if options.Watch {
		return s.watch(c, r, options, query)
	}
	items, head, err := s.Store.List(c.Context(), query)
	if err != nil {
		return err
	}
	for _, o := range items {
		r.refresh(o)
	}
	if options.ResourceVersionMatch == metav1.ResourceVersionMatchExact && options.ResourceVersion != strconv.FormatInt(head, 10) {
		return apierrors.NewResourceExpired("the hub lists only its newest state, or bundles with the parameter at")
	}
	return c.replyList(r, items, head)
}

func (c call) replyList(r resource, items []metav1.Object, seq int64) error {
	return c.reply(http.StatusOK, v1alpha1.List[metav1.Object]{
		TypeMeta: metav1.TypeMeta{APIVersion: r.gvk.GroupVersion().String(), Kind: r.gvk.Kind + "List"},
		ListMeta: metav1.ListMeta{ResourceVersion: strconv.FormatInt(seq, 10)},
		Items:    items,
	})
}

func (s *server) create(c call, r resource) error { return s.write(c, r, r.create, http.StatusCreated) }
func (s *server) update(c call, r resource) error { return s.write(c, r, r.update, http.StatusOK) }

func (s *server) write(c call, r resource, command writeFunc, code int) error {
	request, err := c.storeRequest(nil)
	if err != nil {
		return err
	}
	want := r.empty()
	if err := c.decode(want); err != nil {
		return err
	}
	if err := matchURL(c, r, want); err != nil {
		return err
	}
	stored, err := command(c.Context(), request, want)
	if err != nil {
		return err
	}
	for _, warning := range r.warnings(want) {
		c.warn(warning)
	}
	if request.DryRun { // The number that the write took was given back.
		stored.SetResourceVersion(want.GetResourceVersion())
	}
	s.logChange(c, r, request, stored)
	return c.reply(code, stored)
}

// matchURL checks that the body is of the object that the URL names, and fills in its namespace.
func matchURL(c call, r resource, o object) error {
	if gvk := o.GetObjectKind().GroupVersionKind(); !gvk.Empty() && gvk != r.gvk {
		return apierrors.NewBadRequest(fmt.Sprintf("the body has apiVersion %q and kind %q; this URL takes %q and %q",
			gvk.GroupVersion(), gvk.Kind, r.gvk.GroupVersion(), r.gvk.Kind))
	}
	namespace := c.PathValue("namespace")
	if r.namespaced && cmp.Or(o.GetNamespace(), namespace) != namespace {
		return apierrors.NewBadRequest(fmt.Sprintf("metadata.namespace is %q, but the URL has %q", o.GetNamespace(), namespace))
	}
	o.SetNamespace(namespace)
	if name := c.PathValue("name"); name != "" && o.GetName() != name {
		return apierrors.NewBadRequest(fmt.Sprintf("metadata.name is %q, but the URL has %q", o.GetName(), name))
	}
	return nil
}

func (s *server) delete(c call, r resource) error {
	var options metav1.DeleteOptions
	if err := c.decode(&options); err != nil {
		return err
	}
	if r.namespaced && !cascades(options, c.URL.Query()) {
		return apierrors.NewBadRequest("a delete takes no propagation policy but Foreground or Background; " +
			"to keep a bundle's objects, set its spec.deleteOption.propagationPolicy to Orphan and then delete it")
	}
	request, err := c.storeRequest(options.DryRun)
	if err != nil {
		return err
	}
	deleted, err := r.delete(c, request, ptr.Deref(options.Preconditions, store.Preconditions{}))
	if err != nil {
		return err
	}
	s.logChange(c, r, request, deleted)
	return c.reply(http.StatusOK, deleted)
}

// overrule takes preconditions for its body.
func (s *server) overrule(c call) error {
	var preconditions store.Preconditions
	if err := c.decode(&preconditions); err != nil {
		return err
	}
	request, err := c.storeRequest(nil)
	if err != nil {
		return err
	}
	work, err := s.Store.Overrule(c.Context(), request, c.PathValue("namespace"), c.PathValue("name"), preconditions)
	if err != nil {
		return err
	}
	s.logChange(c, s.bundles(), request, work)
	return c.reply(http.StatusOK, work)
}

// cascades is false for any way to ask that objects be kept, which must not be ignored.
func cascades(options metav1.DeleteOptions, query url.Values) bool {
	policies := []string{string(ptr.Deref(options.PropagationPolicy, "")), query.Get("propagationPolicy")}
	unknown := func(policy string) bool { return policy != "" && policy != "Foreground" && policy != "Background" }
	orphan := ptr.Deref(options.OrphanDependents, false) || cmp.Or(query.Get("orphanDependents"), "false") != "false" //nolint:staticcheck // Old clients send it.
	return !orphan && !slices.ContainsFunc(policies, unknown)
}

func (s *server) logChange(c call, r resource, request store.Request, o object) {
	if request.DryRun {
		return
	}
	log := s.Logger.With("method", c.Method, "actor", c.actor)
	if r.namespaced {
		log.Info("bundle written", "cluster", o.GetNamespace(), "bundle", o.GetName(), "version", o.GetGeneration())
	} else {
		log.Info("cluster written", "cluster", o.GetName())
	}
}
