package deploy

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
)

// What the bases' Deployment expects.
const (
	settingsSecret    = "spokewire-agent"
	credentialsSecret = "spokewire-agent-credentials"
	mountPath         = "/etc/spokewire"
)

const checksumAnnotation = "spokewire.io/secrets-checksum"

// secrets returns the agent's variables and its files.
func (a Agent) secrets() ([]*unstructured.Unstructured, error) {
	config := a.Driver + ".yaml"
	switch faults := validation.IsDNS1123Label(a.Cluster); {
	case len(faults) > 0:
		return nil, fmt.Errorf("%q is not the name of a cluster: %s", a.Cluster, strings.Join(faults, "; "))
	case a.Driver != "mqtt" && a.Driver != "nats":
		return nil, fmt.Errorf("the driver is %q, and must be mqtt or nats", a.Driver)
	case len(a.Files[config]) == 0:
		return nil, fmt.Errorf("the agent's credentials lack %s", config)
	}
	for name := range a.Files {
		if faults := validation.IsConfigMapKey(name); len(faults) > 0 {
			return nil, fmt.Errorf("a Secret cannot hold a file named %q: %s", name, strings.Join(faults, "; "))
		}
	}
	settings := map[string][]byte{
		"SPOKEWIRE_SPOKE_CLUSTER_NAME":     []byte(a.Cluster),
		"SPOKEWIRE_WORKLOAD_SOURCE_DRIVER": []byte(a.Driver),
		"SPOKEWIRE_WORKLOAD_SOURCE_CONFIG": []byte(path.Join(mountPath, config)),
		// An apply keeps the keys that it does not name, such as the token of an earlier installation.
		"SPOKEWIRE_JOIN_TOKEN": nil,
	}
	return []*unstructured.Unstructured{secret(settingsSecret, settings), secret(credentialsSecret, a.Files)}, nil
}

func secret(name string, values map[string][]byte) *unstructured.Unstructured {
	data := map[string]any{}
	for key, value := range values {
		data[key] = base64.StdEncoding.EncodeToString(value)
	}
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "data": data}}
	object.SetNamespace(agentNamespace)
	object.SetName(name)
	return object
}

// restartOnChange ties the pod to the Secrets' content, since Kubernetes restarts nothing when a Secret changes.
func restartOnChange(deployment *unstructured.Unstructured, secrets []*unstructured.Unstructured) error {
	content, err := json.Marshal(secrets)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(content)
	return unstructured.SetNestedField(deployment.Object, hex.EncodeToString(sum[:]), "spec", "template", "metadata", "annotations", checksumAnnotation)
}
