package deploy_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/spokewire/spokewire/internal/deploy"
	"github.com/spokewire/spokewire/test/fixture"
)

func sample() deploy.Agent {
	return deploy.Agent{Cluster: "edge1", Driver: "mqtt", Files: map[string][]byte{"mqtt.yaml": []byte("brokerHost: hub:8883"), "client.key": {0, 0xff}}}
}

// render returns each document by its kind, namespace and name, and the pod's template.
func render(t *testing.T, a deploy.Agent) (map[string]string, corev1.PodTemplateSpec) {
	t.Helper()
	text, err := a.Manifests()
	require.NoError(t, err)
	documents := map[string]string{}
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		object := fixture.Object(document) // A name that is no string comes back empty.
		documents[object.GetKind()+" "+object.GetNamespace()+"/"+object.GetName()] = document
	}
	return documents, fixture.Parse[appsv1.Deployment](documents["Deployment spokewire-agent/spokewire-agent"]).Spec.Template
}

func TestValuesStayText(t *testing.T) {
	for _, value := range []string{"123", "no", "null", "1e3", "0x1f", "0o7", "2026-01-01", "y", "workloads", "spokewire"} {
		a := sample()
		a.Cluster, a.OnlyNamespace, a.Image = value, value, value
		documents, pod := render(t, a)
		assert.Equal(t, value, pod.Spec.Containers[0].Image)
		assert.Equal(t, value, string(fixture.Parse[corev1.Secret](documents["Secret spokewire-agent/spokewire-agent"]).Data["SPOKEWIRE_SPOKE_CLUSTER_NAME"]))
		for _, key := range []string{"Namespace /" + value, "Role " + value + "/spokewire-agent", "RoleBinding " + value + "/spokewire-agent"} {
			assert.Contains(t, documents, key)
		}
	}
}

func TestTheSecretsHoldTheFilesAndNameTheDriver(t *testing.T) {
	a := sample()
	a.Driver, a.Files["nats.yaml"] = "nats", []byte("brokerHost: hub:4222")
	documents, pod := render(t, a)
	assert.Equal(t, deploy.DefaultImage, pod.Spec.Containers[0].Image)
	assert.Equal(t, a.Files, fixture.Parse[corev1.Secret](documents["Secret spokewire-agent/spokewire-agent-credentials"]).Data)
	settings := fixture.Parse[corev1.Secret](documents["Secret spokewire-agent/spokewire-agent"]).Data
	assert.Equal(t, "nats", string(settings["SPOKEWIRE_WORKLOAD_SOURCE_DRIVER"]))
	assert.Equal(t, "/etc/spokewire/nats.yaml", string(settings["SPOKEWIRE_WORKLOAD_SOURCE_CONFIG"]))
}

func TestOnlyOtherCredentialsRestartThePod(t *testing.T) {
	_, before := render(t, sample())
	_, again := render(t, sample())
	assert.Equal(t, before, again)

	rekeyed, renamed := sample(), sample()
	rekeyed.Files["client.key"], renamed.Cluster = []byte("new"), "edge2"
	for _, a := range []deploy.Agent{rekeyed, renamed} {
		_, after := render(t, a)
		assert.NotEqual(t, before, after)
	}
}

func TestTheImageAndTheNamespaceAreCheckedWithoutFiles(t *testing.T) {
	for _, image := range []string{"", "12:30", "Example.com:5000/a/b_c__d--e:V1.0-rc_1", "[::1]:5000/a", "a:v1@sha256:" + strings.Repeat("0f", 32)} {
		text, err := deploy.Agent{Image: image, OnlyNamespace: "shop"}.Manifests()
		require.NoError(t, err, image)
		assert.Empty(t, text)
	}
	for _, image := range []string{" a", "a b", "a\n", "a\nkind: Pod", "Spokewire", "a:", "a/", "https://example.com/a", "a@sha256:0f", "{a}"} {
		_, err := deploy.Agent{Image: image}.Manifests()
		require.ErrorContains(t, err, "not the name of an image", image)
	}
	for namespace, want := range map[string]string{
		"Shop": "not the name of a namespace", "a/b": "not the name of a namespace", strings.Repeat("a", 64): "not the name of a namespace",
		"spokewire-agent": "holds the agent", "kube-system": "amount to the whole cluster",
	} {
		_, err := deploy.Agent{OnlyNamespace: namespace}.Manifests()
		assert.ErrorContains(t, err, want, namespace)
	}
}

func TestCredentialsThatNoAgentCouldUseAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*deploy.Agent){
		"not the name of a cluster": func(a *deploy.Agent) { a.Cluster = "a/b" },
		"must be mqtt or nats":      func(a *deploy.Agent) { a.Driver = "" },
		"lack nats.yaml":            func(a *deploy.Agent) { a.Driver = "nats" },
		"cannot hold a file":        func(a *deploy.Agent) { a.Files["../key"] = nil },
	} {
		a := sample()
		spoil(&a)
		text, err := a.Manifests()
		require.ErrorContains(t, err, want)
		assert.Empty(t, text)
	}
}

// Neither kustomize nor go:embed reaches outside its folder, so there are two.
func TestTheShippedCRDIsTheOneThatAnAgentInstalls(t *testing.T) {
	installed, err := os.ReadFile("../../pkg/apply/crd.yaml")
	require.NoError(t, err)
	shipped, err := os.ReadFile("../../deploy/agent/one-namespace/crd.yaml")
	require.NoError(t, err)
	assert.Equal(t, string(installed), string(shipped))
}
