package testenv

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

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
	ConfigMaps  = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	Secrets     = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	Services    = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	Namespaces  = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	Pods        = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	Deployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	Records     = schema.GroupVersionResource{Group: "work.open-cluster-management.io", Version: "v1", Resource: "appliedmanifestworks"}
	CRDs        = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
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
	if resource == Namespaces || resource == Records || resource == CRDs {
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

// Patch sends a merge patch.
func (s *Sandbox) Patch(resource schema.GroupVersionResource, name, patch string, subresources ...string) {
	s.tb.Helper()
	_, err := s.Client(resource).Patch(context.Background(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: adminUser}, subresources...)
	require.NoError(s.tb, err)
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

// Field returns the value at a dotted path of an object that must exist, or nil.
func (s *Sandbox) Field(resource schema.GroupVersionResource, name, path string) any {
	s.tb.Helper()
	object := s.Get(resource, name)
	require.NotNil(s.tb, object, "%s %s", resource.Resource, name)
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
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

// Writes returns every request of the sandbox's user that was not a read.
func (s *Sandbox) Writes() []string {
	s.tb.Helper()
	writes, err := s.cluster.writes(s.User)
	require.NoError(s.tb, err)
	return writes
}
