package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

var namespaceKind = corev1.SchemeGroupVersion.WithKind("Namespace")

// object is what the API's types have in common.
type object interface {
	metav1.Object
	GetObjectKind() schema.ObjectKind
}

// resource ties a kind of the API to one of the store.
type resource struct {
	gvk        schema.GroupVersionKind
	plural     string
	shortNames []string
	namespaced bool
	kind       store.Kind
	table      table
	access     audiences
	// workPath leads to the spec of a ManifestWork within an object. It is nil for a kind without one.
	workPath []string

	empty func() object
	get   func(ctx context.Context, namespace, name string) (object, error)
	// show turns what the store has into what the API answers.
	show func(metav1.Object) object
	// commands is nil if the resource is read-only.
	*commands
}

type commands struct {
	create, update writeFunc
	delete         func(c call, r store.Request, p store.Preconditions) (object, error)
	warnings       func(object) []string
}

type writeFunc func(call, store.Request, object) (object, error)

func writing[T object](command func(context.Context, store.Request, T) (T, error)) writeFunc {
	return func(c call, r store.Request, o object) (object, error) { return command(c.Context(), r, o.(T)) }
}

func (r resource) inWork(path ...string) []string { return slices.Concat(r.workPath, path) }

// workOf returns a spec of its own for a kind that has none, and for nil.
func workOf(o object) *workv1.ManifestWorkSpec {
	switch o := o.(type) {
	case *workv1.ManifestWork:
		return &o.Spec
	case *v1alpha1.BundleSet:
		return &o.Spec.Template.Spec
	}
	return &workv1.ManifestWorkSpec{}
}

func manifestsOf(o object) *[]workv1.Manifest { return &workOf(o).Workload.Manifests }

func (r resource) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.gvk.Group, Resource: r.plural}
}

func (s *server) bundles() resource {
	return resource{
		gvk:    v1alpha1.BundleKind,
		plural: "manifestworks", shortNames: []string{"mw", "bundle", "bundles"}, namespaced: true, kind: store.Bundles, table: bundleTable, access: ofBundles,
		workPath: []string{"spec"},
		empty:    func() object { return &workv1.ManifestWork{} },
		get: func(ctx context.Context, cluster, name string) (object, error) {
			return s.Store.GetBundle(ctx, cluster, name)
		},
		show: func(o metav1.Object) object { return o.(object) },
		commands: &commands{
			create: writing(s.Store.CreateBundle),
			update: writing(s.Store.UpdateBundle),
			delete: func(c call, r store.Request, p store.Preconditions) (object, error) {
				return s.Store.DeleteBundle(c.Context(), r, c.PathValue("namespace"), c.PathValue("name"), p)
			},
			warnings: func(o object) []string {
				return append(metadataWarnings(o), specWarnings(o.(*workv1.ManifestWork).Spec)...)
			},
		},
	}
}

func (s *server) clusters() resource {
	return resource{
		gvk: v1alpha1.GroupVersion.WithKind("Cluster"), plural: "clusters", kind: store.Clusters, table: clusterTable, access: ofClusters,
		empty: func() object { return &v1alpha1.Cluster{} },
		get:   func(ctx context.Context, _, name string) (object, error) { return s.Store.GetCluster(ctx, name) },
		show: func(o metav1.Object) object {
			cluster := o.(*v1alpha1.Cluster)
			if seen := s.LastSeen(cluster.Name); !seen.IsZero() {
				cluster.Status.LastSeen = new(metav1.NewTime(seen))
			}
			return cluster
		},
		commands: &commands{
			create: s.createCluster,
			update: writing(s.Store.UpdateCluster),
			delete: func(c call, r store.Request, p store.Preconditions) (object, error) {
				return s.Store.DeleteCluster(c.Context(), r, c.PathValue("name"), v1alpha1.Removal(c.URL.Query().Get(v1alpha1.RemovalParameter)), p)
			},
			warnings: metadataWarnings,
		},
	}
}

// namespaces shows each cluster as one. kubectl needs them to read a List, to complete -n and to word a "not found".
func (s *server) namespaces() resource {
	return resource{
		gvk: namespaceKind, plural: "namespaces", shortNames: []string{"ns"}, kind: store.Clusters, table: namespaceTable, access: ofClusters,
		empty: func() object { return &corev1.Namespace{} },
		get: func(ctx context.Context, _, name string) (object, error) {
			cluster, err := s.Store.GetCluster(ctx, name)
			if apierrors.IsNotFound(err) {
				err = failure(http.StatusNotFound, metav1.StatusReasonNotFound, noCluster(name))
			}
			return cluster, err
		},
		show: func(o metav1.Object) object {
			namespace := &corev1.Namespace{ObjectMeta: o.(*v1alpha1.Cluster).ObjectMeta, Status: corev1.NamespaceStatus{Phase: corev1.NamespaceActive}}
			namespace.SetGroupVersionKind(namespaceKind)
			if namespace.Annotations, namespace.ManagedFields = nil, nil; namespace.DeletionTimestamp != nil {
				namespace.Status.Phase = corev1.NamespaceTerminating
			}
			return namespace
		},
	}
}

func noCluster(name string) string {
	return fmt.Sprintf(`there is no cluster %.64q; a bundle's namespace is its cluster, and "kubectl get clusters" lists them`, name)
}
