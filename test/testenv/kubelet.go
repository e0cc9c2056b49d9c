package testenv

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"github.com/spokewire/spokewire/test/fixture"
)

// MarkReady stands in for a kubelet until ctx ends: it writes a ready status to every Pod that
// the client reaches. Given Deployments, it stands in for their controllers too.
func MarkReady(ctx context.Context, all dynamic.NamespaceableResourceInterface, namespace string) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	mark := func(item any) {
		object := item.(*unstructured.Unstructured)
		patch := fixture.PodReady
		if replicas, _, _ := unstructured.NestedInt64(object.Object, "spec", "replicas"); object.GetKind() == "Deployment" {
			patch = fixture.DeploymentStatus(object.GetGeneration(), replicas, replicas)
		}
		_, err := all.Namespace(object.GetNamespace()).Patch(ctx, object.GetName(), types.MergePatchType, fixture.JSON(patch), metav1.PatchOptions{}, "status")
		if err != nil && !apierrors.IsNotFound(err) {
			fail(fmt.Errorf("mark %s ready: %w", object.GetName(), err))
		}
	}
	client := all.Namespace(namespace)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return client.List(ctx, options)
			},
			WatchFuncWithContext: client.Watch,
		},
		ObjectType: &unstructured.Unstructured{},
		Handler:    cache.ResourceEventHandlerFuncs{AddFunc: mark, UpdateFunc: func(_, item any) { mark(item) }},
	})
	informer.RunWithContext(ctx)
	return context.Cause(ctx)
}

// PlayKubelet marks the sandbox's Pods ready until the test ends, or until stop is called.
func (s *Sandbox) PlayKubelet() (stop func()) {
	s.tb.Helper()
	return Background(s.tb, func(ctx context.Context) error { return MarkReady(ctx, s.admin.Resource(Pods), s.Name) })
}

// SetStatus merges a patch, given as YAML, into an object's status.
func (s *Sandbox) SetStatus(resource schema.GroupVersionResource, name, patch string) {
	s.tb.Helper()
	s.Patch(resource, name, patch, "status")
}
