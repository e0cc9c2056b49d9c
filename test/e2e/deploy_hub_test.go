package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// hubInstallation is one of the hub's bases under an overlay like that of docs/install.md, in a namespace of the test's own.
type hubInstallation struct {
	*site
	kube            installer
	base, namespace string
	// service has an address for the name of each port of the Service.
	service map[string]string
}

func (s *site) installHub(base string) hubInstallation {
	s.t.Helper()
	h := hubInstallation{s, newInstaller(s.t, cluster), base, s.Name + "-hub", map[string]string{"api": testenv.FreeAddress(), "broker": testenv.FreeAddress()}}
	h.configure()
	return h
}

// configure applies the overlay, with more variables.
func (h hubInstallation) configure(variables ...string) {
	h.t.Helper()
	base, err := filepath.Abs(deployDir + "hub/" + h.base)
	require.NoError(h.t, err)
	base, err = filepath.Rel(h.dir, base)
	require.NoError(h.t, err)
	settings := map[string]string{"SPOKEWIRE_ADVERTISE": h.service["api"], "SPOKEWIRE_BROKER_ADVERTISE": h.service["broker"]}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		settings[name] = value
	}
	var literals string
	for name, value := range settings {
		literals += fmt.Sprintf("  - %s=%s\n", name, value)
	}
	h.file("kustomization.yaml", fmt.Sprintf(`namespace: %s
resources: [%q]
images: [{name: spokewire, newName: example.com/spokewire, newTag: v1.0.0}]
configMapGenerator:
- name: spokewire-hub
  namespace: spokewire-hub
  behavior: merge
  literals:
%s`, h.namespace, base, literals))
	h.kube.run(strictApply+" -k", h.dir)
}

// serve plays the Service. Each port's first connections go to the pods that were started last, which do not lead.
func (h hubInstallation) serve(pods ...*pod) {
	h.t.Helper()
	service := fixture.Parse[corev1.Service](h.kube.run("get service spokewire-hub -o json -n", h.namespace))
	require.Len(h.t, service.Spec.Ports, len(h.service))
	for _, port := range service.Spec.Ports {
		var targets []string
		for _, p := range slices.Backward(pods) {
			assert.Subset(h.t, p.Labels, service.Spec.Selector)
			targets = append(targets, p.ports[port.TargetPort.StrVal])
		}
		testenv.Balance(h.t, h.service[port.Name], targets)
	}
}

// logIn takes the admin's kubeconfig out of a pod.
func (h hubInstallation) logIn(p *pod) {
	h.t.Helper()
	kubeconfig, err := p.exec("", "hub", "kubeconfig")
	require.NoError(h.t, err)
	h.hub = &testenv.Hub{Process: p.Process, Kubeconfig: h.file("admin.kubeconfig", kubeconfig)}
}

func (h hubInstallation) shipABundle() {
	h.t.Helper()
	h.bin = quickBinDir
	h.run("cluster", "add", fixture.Cluster, "--out", filepath.Dir(h.agentConfig()))
	h.startAgent().applyAndWait(h.ConfigMap("a", "1"))
	assert.Equal(h.t, map[string]string{"a": "1"}, h.Values())
}

func TestTheShippedSingleHubServesAndTakesABackup(t *testing.T) {
	t.Parallel()
	h := newSite(t).installHub("single")
	p := h.newPod(h.kube.plan(h.namespace, "statefulset/spokewire-hub"))
	assert.Equal(t, "example.com/spokewire:v1.0.0", p.container.Image)
	_, err := p.exec("", "hub", "kubeconfig")
	require.ErrorContains(t, err, "has no admin.kubeconfig")
	h.serve(p)
	h.manage(p.Process)
	h.logIn(p)
	h.shipABundle()

	const restored = "/var/lib/spokewire/restored"
	_, err = p.exec(h.run("backup", "-o", "-"), "hub", "restore", "-", "--data-dir="+restored)
	require.NoError(t, err)
	require.NoError(t, p.Stop())
	h.configure("SPOKEWIRE_DATA_DIR=" + restored)
	p.Env = append(p.Env, "SPOKEWIRE_DATA_DIR="+p.outside(h.kube.plan(h.namespace, "statefulset/spokewire-hub").variables["SPOKEWIRE_DATA_DIR"]))
	h.start(p.Process)
	assert.FileExists(t, p.outside(restored+"/admin.kubeconfig"))
	h.applyAndWait(h.ConfigMap("a", "2"))
}

func TestTheShippedHubTakesAnExternalBroker(t *testing.T) {
	t.Parallel()
	h := newSite(t).installHub("single")
	h.kube.run("create secret generic spokewire-hub-broker -n", h.namespace, "--from-file", h.startMosquitto())
	h.configure("SPOKEWIRE_BROKER_CONFIG=/etc/spokewire/broker/mqtt.yaml", "SPOKEWIRE_BROKER_LISTEN=", "SPOKEWIRE_BROKER_ADVERTISE=")
	p := h.newPod(h.kube.plan(h.namespace, "statefulset/spokewire-hub"))
	h.manage(p.Process)
	assert.Contains(t, p.Log(), "broker="+h.mosquitto.Address)
}

func TestTheShippedReplicas(t *testing.T) {
	t.Parallel()
	r := newReplicated(t)
	r.bin = quickBinDir
	first := r.addReplica("") // It makes the keys.
	r.start(first.Process)
	require.NoError(t, first.Stop())

	h := r.installHub("replicated")
	h.kube.run("create secret generic spokewire-hub-keys -n", h.namespace, "--from-file", r.keysDir())
	h.kube.run("create secret generic spokewire-hub-database -n", h.namespace, "--from-literal=PGPASSWORD="+testenv.PostgresPassword,
		"--from-literal=SPOKEWIRE_DATABASE_URL="+strings.Replace(r.url, ":"+testenv.PostgresPassword, "", 1))
	plan := h.kube.plan(h.namespace, "deployment/spokewire-hub")
	pods := []*pod{h.newPod(plan), h.newPod(plan), h.newPod(plan)}
	h.serve(pods...)
	for _, p := range pods {
		h.manage(p.Process)
	}
	h.logIn(pods[1])
	h.shipABundle()

	t.Run("serve every metric that the alerts name", func(t *testing.T) {
		var served string
		for _, program := range []server{pods[0], pods[1], pods[2], h.agent} {
			metrics, err := program.Get(t.Context(), "/metrics")
			require.NoError(t, err)
			served += metrics
		}
		names := regexp.MustCompile(`spokewire_\w+`).FindAllString(readText(t, deployDir+"prometheus/alerts.yaml"), -1)
		require.NotEmpty(t, names)
		assert.Empty(t, slices.DeleteFunc(names, func(name string) bool { return strings.Contains(served, "# TYPE "+name+" ") }), "nothing serves these")
	})
}
