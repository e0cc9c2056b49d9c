package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/test/testenv"
)

func (d *demo) startSpoke(ctx context.Context) error {
	if d.usersCluster = d.spokeKubeconfig != ""; d.usersCluster {
		return d.checkUsersCluster(ctx)
	}
	heading("Starting a real control plane on loopback")
	_, noControllers := testenv.Find(testenv.ControllerManager)
	spoke, err := testenv.StartControlPlane(ctx, testenv.Options{Controllers: noControllers == nil})
	if err != nil {
		return err
	}
	d.undo = append(d.undo, spoke.Stop)
	d.spokeKubeconfig = spoke.Admin.Kubeconfig
	client, err := dynamic.NewForConfig(spoke.Admin.Config)
	if err != nil {
		return err
	}

	resource, status := testenv.Pods, readyPod
	if noControllers == nil {
		fmt.Println("etcd, kube-apiserver and kube-controller-manager are up.")
		fmt.Println("There is no kubelet, so nothing runs: the demo marks Pods ready itself.")
	} else {
		resource, status = testenv.Deployments, readyDeployment
		fmt.Println("etcd and kube-apiserver are up. kube-controller-manager was not found, so no Pods are made and")
		fmt.Println("no Namespace finishes deleting. There is no kubelet either: the demo marks Deployments ready itself.")
	}
	ctx, cancel := context.WithCancel(ctx)
	var marking sync.WaitGroup
	marking.Go(func() { markReady(ctx, client.Resource(resource), status) })
	d.undo = append(d.undo, func() error {
		cancel()
		marking.Wait()
		return nil
	})
	return nil
}

// checkUsersCluster refuses a namespace that exists: the demo would adopt it, and delete it at the end.
func (d *demo) checkUsersCluster(ctx context.Context) error {
	config, err := process.LoadKubeconfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: d.spokeKubeconfig})
	if err != nil {
		return fmt.Errorf("SPOKE_KUBECONFIG: %w", err)
	}
	heading("Using your cluster at " + config.Host)
	config.Timeout = testenv.Patience
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	switch _, err := client.Resource(testenv.Namespaces).Get(ctx, namespace, metav1.GetOptions{}); {
	case err == nil:
		return fmt.Errorf("your cluster has a namespace %s, which the demo would take over and delete; nothing was changed", namespace)
	case !apierrors.IsNotFound(err):
		return fmt.Errorf("SPOKE_KUBECONFIG: %w", err)
	}
	fmt.Printf("The demo makes the namespace %s there, and removes it at the end.\n", namespace)
	return nil
}

// readyStatus has the fields that make a Pod or a Deployment count as ready.
type readyStatus struct {
	Phase              string      `json:"phase,omitempty"`
	Conditions         []condition `json:"conditions,omitempty"`
	ObservedGeneration int64       `json:"observedGeneration,omitempty"`
	Replicas           *int64      `json:"replicas,omitempty"`
	ReadyReplicas      *int64      `json:"readyReplicas,omitempty"`
	AvailableReplicas  *int64      `json:"availableReplicas,omitempty"`
}

type condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

func readyPod(*unstructured.Unstructured) readyStatus {
	return readyStatus{Phase: "Running", Conditions: []condition{{"Ready", "True"}}}
}

func readyDeployment(deployment *unstructured.Unstructured) readyStatus {
	replicas, _, _ := unstructured.NestedInt64(deployment.Object, "spec", "replicas")
	return readyStatus{ObservedGeneration: deployment.GetGeneration(), Replicas: &replicas, ReadyReplicas: &replicas, AvailableReplicas: &replicas}
}

// markReady writes the status of every object of a resource until ctx ends.
func markReady(ctx context.Context, client dynamic.NamespaceableResourceInterface, status func(*unstructured.Unstructured) readyStatus) {
	mark := func(item any) {
		object := item.(*unstructured.Unstructured)
		patch, err := json.Marshal(map[string]readyStatus{"status": status(object)})
		if err == nil {
			_, err = client.Namespace(object.GetNamespace()).Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		}
		if err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) {
			fmt.Fprintf(os.Stderr, "cannot mark %s ready: %v\n", object.GetName(), err)
		}
	}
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
}
