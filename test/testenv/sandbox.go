package testenv

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/spokewire/spokewire/test/fixture"
)

// Resources that tests read and write.
var (
	ConfigMaps          = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	Secrets             = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	Services            = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	Namespaces          = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	Pods                = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	Deployments         = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	ReplicaSets         = Deployments.GroupVersion().WithResource("replicasets")
	Nodes               = Pods.GroupVersion().WithResource("nodes")
	ClusterRoleBindings = Roles.GroupVersion().WithResource("clusterrolebindings")
	Records             = schema.GroupVersionResource{Group: "work.open-cluster-management.io", Version: "v1", Resource: "appliedmanifestworks"}
	CRDs                = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	Jobs                = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}
	Roles               = schema.GroupVersionResource{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "roles"}
	RoleBindings        = Roles.GroupVersion().WithResource("rolebindings")
	ClusterRoles        = Roles.GroupVersion().WithResource("clusterroles")
	StorageClasses      = schema.GroupVersionResource{Group: "storage.k8s.io", Version: "v1", Resource: "storageclasses"}
	Webhooks            = schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingwebhookconfigurations"}
	APIServices         = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
)

var sandboxes atomic.Int32

// Sandbox is one test's part of a shared control plane: a namespace, and a user for the
// code under test. Its methods act as the admin.
type Sandbox struct {
	// Name is that of the namespace and the user, and fit for anything else that must be unique.
	Name string
	User User

	tb      testing.TB
	cluster *ControlPlane
	admin   dynamic.Interface
}

// Sandbox makes a new one.
func (c *ControlPlane) Sandbox(tb testing.TB) *Sandbox {
	tb.Helper()
	s := &Sandbox{Name: fmt.Sprint("test-", sandboxes.Add(1)), tb: tb, cluster: c, admin: dynamic.NewForConfigOrDie(c.Admin.Config)}
	var err error
	s.User, err = c.NewUser(s.Name)
	require.NoError(tb, err)
	s.Create(Namespaces, `{apiVersion: v1, kind: Namespace, metadata: {name: `+s.Name+`}}`)
	return s
}

// Client reaches a resource in the sandbox's namespace, if it has one.
func (s *Sandbox) Client(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	if slices.Contains([]schema.GroupVersionResource{Namespaces, Nodes, Records, CRDs, ClusterRoles, ClusterRoleBindings, StorageClasses, Webhooks, APIServices}, resource) {
		return s.admin.Resource(resource)
	}
	return s.admin.Resource(resource).Namespace(s.Name)
}

// ConfigMap returns a manifest in the sandbox's namespace.
func (s *Sandbox) ConfigMap(name, value string) string { return fixture.ConfigMap(s.Name, name, value) }

// Create makes an object from YAML.
func (s *Sandbox) Create(resource schema.GroupVersionResource, manifest string) *unstructured.Unstructured {
	s.tb.Helper()
	created, err := s.Client(resource).Create(context.Background(), fixture.Object(manifest), metav1.CreateOptions{FieldManager: adminUser})
	require.NoError(s.tb, err)
	return created
}

// CreateWhenPossible is Create for when a CRD is on its way in or out.
func (s *Sandbox) CreateWhenPossible(resource schema.GroupVersionResource, manifest string) {
	s.tb.Helper()
	Eventually(s.tb, func(c *assert.CollectT) {
		_, err := s.Client(resource).Create(context.Background(), fixture.Object(manifest), metav1.CreateOptions{FieldManager: adminUser})
		assert.NoError(c, err)
	})
}

// Patch sends a merge patch.
func (s *Sandbox) Patch(resource schema.GroupVersionResource, name, patch string, subresources ...string) {
	s.tb.Helper()
	s.PatchAs(adminUser, resource, name, patch, subresources...)
}

// PatchAs sends a merge patch, given as YAML, under a field manager.
func (s *Sandbox) PatchAs(manager string, resource schema.GroupVersionResource, name, patch string, subresources ...string) {
	s.tb.Helper()
	_, err := s.Client(resource).Patch(context.Background(), name, types.MergePatchType, fixture.JSON(patch),
		metav1.PatchOptions{FieldManager: manager}, subresources...)
	require.NoError(s.tb, err)
}

// Edit changes an object with a JSON patch, given as YAML.
func (s *Sandbox) Edit(resource schema.GroupVersionResource, name, operations string) {
	s.tb.Helper()
	_, err := s.Client(resource).Patch(context.Background(), name, types.JSONPatchType, fixture.JSON(operations), metav1.PatchOptions{FieldManager: adminUser})
	require.NoError(s.tb, err)
}

// ApplyAs sends a forced server-side apply.
func (s *Sandbox) ApplyAs(manager string, resource schema.GroupVersionResource, manifest string) {
	s.tb.Helper()
	object := fixture.Object(manifest)
	_, err := s.Client(resource).Apply(context.Background(), object.GetName(), object, metav1.ApplyOptions{FieldManager: manager, Force: true})
	require.NoError(s.tb, err)
}

// Manifest returns an object of a kind, such as "apps/v1 Deployment", in the sandbox's namespace. Body has its other fields.
func (s *Sandbox) Manifest(kind, name, body string) string {
	apiVersion, kind, _ := strings.Cut(kind, " ")
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, %s}", apiVersion, kind, s.Name, name, body)
}

// Delete removes an object.
func (s *Sandbox) Delete(resource schema.GroupVersionResource, name string) {
	s.tb.Helper()
	require.NoError(s.tb, s.Client(resource).Delete(context.Background(), name, metav1.DeleteOptions{}))
}

// Get returns nil if the object does not exist.
func (s *Sandbox) Get(resource schema.GroupVersionResource, name string) *unstructured.Unstructured {
	s.tb.Helper()
	object, err := s.Client(resource).Get(context.Background(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(s.tb, err)
	return object
}

// Field returns the value at a dotted path, such as "spec.ports.0.port", of an object that must exist, or nil.
func (s *Sandbox) Field(resource schema.GroupVersionResource, name, path string) any {
	s.tb.Helper()
	object := s.Get(resource, name)
	require.NotNil(s.tb, object, "%s %s", resource.Resource, name)
	var value any = object.Object
	for step := range strings.SplitSeq(path, ".") {
		fields, _ := value.(map[string]any)
		items, _ := value.([]any)
		value = fields[step]
		if i, err := strconv.Atoi(step); err == nil && i < len(items) {
			value = items[i]
		}
	}
	return value
}

// Values returns the value of each of the namespace's ConfigMaps, by name.
func (s *Sandbox) Values() map[string]string {
	s.tb.Helper()
	list, err := s.Client(ConfigMaps).List(context.Background(), metav1.ListOptions{})
	require.NoError(s.tb, err)
	values := map[string]string{}
	for _, item := range list.Items {
		values[item.GetName()], _, _ = unstructured.NestedString(item.Object, "data", "value")
	}
	return values
}

// Writes returns every request of the sandbox's user that was not a read, whether or not it changed anything.
func (s *Sandbox) Writes() []string { return s.Requests("get", "list", "watch") }

// Watches returns the path of each watch that the sandbox's user has asked for.
func (s *Sandbox) Watches() (paths []string) {
	s.tb.Helper()
	for _, request := range s.Requests() {
		if uri, isWatch := strings.CutPrefix(request, "watch "); isWatch {
			path, _, _ := strings.Cut(uri, "?")
			paths = append(paths, path)
		}
	}
	return paths
}

// Requests returns every request of the sandbox's user, but for those with the given verbs.
func (s *Sandbox) Requests(except ...string) []string {
	s.tb.Helper()
	requests, err := s.cluster.requests(s.User, except...)
	require.NoError(s.tb, err)
	return requests
}
