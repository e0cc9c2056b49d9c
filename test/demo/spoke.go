package main

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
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

	resource := testenv.Pods
	if noControllers == nil {
		fmt.Println("etcd, kube-apiserver and kube-controller-manager are up.")
		fmt.Println("There is no kubelet, so nothing runs: the demo marks Pods ready itself.")
	} else {
		resource = testenv.Deployments
		fmt.Println("etcd and kube-apiserver are up. kube-controller-manager was not found, so no Pods are made and")
		fmt.Println("no Namespace finishes deleting. There is no kubelet either: the demo marks Deployments ready itself.")
	}
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- testenv.MarkReady(ctx, client.Resource(resource), metav1.NamespaceAll) }()
	d.undo = append(d.undo, func() error {
		cancel()
		if err := <-ended; !errors.Is(err, context.Cause(ctx)) {
			return err
		}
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
