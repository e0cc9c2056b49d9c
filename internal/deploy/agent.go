// Package deploy renders the manifests that install an agent on its cluster, from the
// kustomize bases in the repository's deploy folder. It talks to no cluster.
package deploy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"
)

// DefaultImage is the name that the bases give the image. It names no registry.
const DefaultImage = "spokewire"

// What the bases call things.
const (
	wholeClusterBase = "agent/whole-cluster"
	oneNamespaceBase = "agent/one-namespace"
	agentNamespace   = "spokewire-agent"
	bundleNamespace  = "workloads"
)

// imageReference is [HOST[:PORT]/]PATH[:TAG][@DIGEST]. An API server takes any text, and only the kubelet would object.
var imageReference = regexp.MustCompile(`^(([a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?|\[[a-fA-F0-9:]+\])(:[0-9]+)?/)?` +
	`[a-z0-9]+(([._/]|__|-+)[a-z0-9]+)*(:\w[\w.-]{0,127})?(@[a-z0-9]+:[a-fA-F0-9]{32,})?$`)

// Agent is one cluster's installation.
type Agent struct {
	// An empty Image is DefaultImage.
	Cluster, Image string
	// OnlyNamespace is the one that bundles may use. If it is empty, they may use the whole cluster.
	OnlyNamespace string
	// Driver is "mqtt" or "nats".
	Driver string
	// Files is the folder of "hub cluster add --out", which has Driver+".yaml".
	Files map[string][]byte
}

// Manifests returns YAML for "kubectl apply -f -", with the agent's private key in it.
// Without Files it only checks Image and OnlyNamespace, and returns nothing.
func (a Agent) Manifests() ([]byte, error) {
	a.Image = cmp.Or(a.Image, DefaultImage)
	if err := errors.Join(a.checkImage(), a.checkNamespace()); err != nil || len(a.Files) == 0 {
		return nil, err
	}
	objects, err := a.objects()
	if err != nil {
		return nil, err
	}
	documents := make([][]byte, len(objects))
	for i, object := range objects {
		if documents[i], err = yaml.Marshal(object.Object); err != nil {
			return nil, err
		}
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

func (a Agent) checkImage() error {
	if !imageReference.MatchString(a.Image) {
		return fmt.Errorf("%q is not the name of an image; give [HOST[:PORT]/]PATH[:TAG][@DIGEST], with the path in lower case", a.Image)
	}
	return nil
}

func (a Agent) checkNamespace() error {
	switch faults := validation.IsDNS1123Label(a.OnlyNamespace); {
	case a.OnlyNamespace == "":
	case len(faults) > 0:
		return fmt.Errorf("%q is not the name of a namespace: %s", a.OnlyNamespace, strings.Join(faults, "; "))
	case a.OnlyNamespace == agentNamespace:
		return fmt.Errorf("namespace %q holds the agent and its keys; choose another for bundles", a.OnlyNamespace)
	case a.OnlyNamespace == "kube-system":
		return fmt.Errorf("rights in namespace %q amount to the whole cluster, and its Pods would be held to Pod Security; choose another, or none", a.OnlyNamespace)
	}
	return nil
}

// objects returns them in an order in which each can be created.
func (a Agent) objects() ([]*unstructured.Unstructured, error) {
	secrets, err := a.secrets()
	if err != nil {
		return nil, err
	}
	base := wholeClusterBase
	if a.OnlyNamespace != "" {
		base = oneNamespaceBase
	}
	objects, err := readBase(base)
	if err != nil {
		return nil, err
	}
	var deployment *unstructured.Unstructured
	for _, object := range objects {
		switch {
		case object.GetKind() == "Deployment":
			deployment = object
		case object.GetKind() == "Namespace" && object.GetName() == bundleNamespace:
			object.SetName(a.OnlyNamespace)
		case object.GetNamespace() == bundleNamespace:
			object.SetNamespace(a.OnlyNamespace)
		}
	}
	// The Deployment goes last, so that a new pod finds its rights and the new credentials.
	objects = slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool { return object == deployment })
	return append(append(objects, secrets...), deployment), errors.Join(setImage(deployment, a.Image), restartOnChange(deployment, secrets))
}

func setImage(deployment *unstructured.Unstructured, image string) error {
	path := []string{"spec", "template", "spec", "containers"}
	containers, _, err := unstructured.NestedSlice(deployment.Object, path...)
	if err != nil {
		return err
	}
	for _, item := range containers {
		if container, ok := item.(map[string]any); ok && container["image"] == DefaultImage {
			container["image"] = image
		}
	}
	return unstructured.SetNestedSlice(deployment.Object, containers, path...)
}
