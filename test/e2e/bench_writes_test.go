package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const (
	writingClients = 64
	// Each client's first writes are not timed. They open its connection, and have the server build what it builds at first use.
	warmUpWrites, timedWrites = 4 * writingClients, 32 * writingClients
)

// BenchmarkHubWrites compares the hub with what OCM's hub stores its bundles in.
func BenchmarkHubWrites(b *testing.B) {
	var ours, kube float64
	for b.Loop() {
		roundOurs, roundKube := hubWrites(b)
		ours, kube = ours+roundOurs, kube+roundKube
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours/float64(b.N), "hub-writes/s")
	b.ReportMetric(kube/float64(b.N), "kube-writes/s")
	b.ReportMetric(ours/kube, "x-kube")
}

// hubWrites returns how many bundles a second a new hub creates, and how many a new kube-apiserver with etcd does.
//
// Each runs alone, in the temporary folder, and syncs a write before it answers. Neither has an agent. The
// API server has no controllers and no webhook, and neither audits nor queues its admin's requests.
func hubWrites(b *testing.B) (ours, kube float64) {
	b.Helper()
	return writesAtHub(b), writesAtAPIServer(b)
}

func writesAtHub(b *testing.B) float64 {
	b.Helper()
	s := (&site{t: b, dir: b.TempDir(), bin: quickBinDir}).startHub("")
	defer func() { assert.NoError(b, s.hub.Stop()) }()
	config, err := s.hub.Config()
	require.NoError(b, err)
	return writeRate(b, config, fixture.Cluster)
}

func writesAtAPIServer(b *testing.B) float64 {
	b.Helper()
	controlPlane, err := testenv.StartControlPlane(b.Context(), testenv.Options{})
	require.NoError(b, err)
	defer func() { assert.NoError(b, controlPlane.Stop()) }()

	dir, err := exec.CommandContext(b.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "open-cluster-management.io/api").Output()
	require.NoError(b, err)
	crd, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "work/v1/0000_00_work.open-cluster-management.io_manifestworks.crd.yaml"))
	require.NoError(b, err)
	sandbox := controlPlane.Sandbox(b)
	sandbox.Create(testenv.CRDs, string(crd))
	return writeRate(b, controlPlane.Admin.Config, sandbox.Name)
}

// writeRate creates bundles from all clients at once, and checks that the server then has each. The clients share
// the servers' cores, so they encode beforehand, and read an answer without decoding it.
func writeRate(b *testing.B, config *rest.Config, namespace string) float64 {
	b.Helper()
	clients := make([]*rest.RESTClient, writingClients)
	for i := range clients {
		clients[i] = worksClient(b, config)
	}
	bodies, want := make([][]byte, warmUpWrites+timedWrites), map[string]string{}
	for i := range bodies {
		work := appBundle(namespace, fmt.Sprint("app-", i))
		bodies[i], want[work.Name] = mustMarshal(b, work), manifestsOf(b, work)
	}
	list := func() ([]byte, error) {
		return clients[0].Get().Namespace(namespace).Resource("manifestworks").DoRaw(b.Context())
	}
	create := func(bodies [][]byte) {
		var g errgroup.Group
		for first, client := range clients {
			g.Go(func() (err error) {
				for i := first; err == nil && i < len(bodies); i += len(clients) {
					err = client.Post().Namespace(namespace).Resource("manifestworks").Body(bodies[i]).Do(b.Context()).Error()
				}
				return err
			})
		}
		require.NoError(b, g.Wait())
	}

	testenv.Eventually(b, func(c *assert.CollectT) {
		_, err := list()
		assert.NoError(c, err)
	})
	create(bodies[:warmUpWrites])
	start := time.Now()
	create(bodies[warmUpWrites:])
	rate := timedWrites / time.Since(start).Seconds()

	text, err := list()
	require.NoError(b, err)
	var stored workv1.ManifestWorkList
	require.NoError(b, json.Unmarshal(text, &stored))
	require.Len(b, stored.Items, len(want))
	for _, work := range stored.Items {
		require.JSONEq(b, want[work.Name], manifestsOf(b, &work), work.Name)
	}
	return rate
}

// worksClient returns a client without a rate limit, and with a connection of its own.
func worksClient(b *testing.B, shared *rest.Config) *rest.RESTClient {
	b.Helper()
	config := rest.CopyConfig(shared)
	config.APIPath, config.GroupVersion = "/apis", &schema.GroupVersion{Group: workv1.GroupName, Version: "v1"}
	config.ContentType, config.NegotiatedSerializer = runtime.ContentTypeJSON, serializer.NewCodecFactory(runtime.NewScheme()).WithoutConversion()
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	config.Dial = new(net.Dialer).DialContext // client-go shares one connection among clients that have no dialer.
	client, err := rest.RESTClientFor(config)
	require.NoError(b, err)
	return client
}

// appBundle has about 1.5 KB, and shares no manifest with a bundle of another name.
func appBundle(namespace, name string) *workv1.ManifestWork {
	work := fixture.ManifestWork(namespace, name, workv1.ManifestWorkSpec{})
	for _, manifest := range []string{
		fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": %q}, "data": {"settings": %q}}`, name, noise(400)),
		fmt.Sprintf(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "shop", "name": %q}, "stringData": {"token": %q}}`, name, noise(150)),
		fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": %[1]q, "labels": {"app": %[1]q}},
			"spec": {"replicas": 2, "selector": {"matchLabels": {"app": %[1]q}}, "template": {"metadata": {"labels": {"app": %[1]q}}, "spec": {"containers": [{
				"name": "web", "image": "registry.example.com/shop/web:1.4.2", "ports": [{"containerPort": 8080}],
				"envFrom": [{"configMapRef": {"name": %[1]q}}, {"secretRef": {"name": %[1]q}}],
				"resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}}]}}}}`, name),
	} {
		work.Spec.Workload.Manifests = append(work.Spec.Workload.Manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: []byte(manifest)}})
	}
	return work
}

func manifestsOf(b *testing.B, work *workv1.ManifestWork) string {
	b.Helper()
	return string(mustMarshal(b, work.Spec.Workload))
}

func mustMarshal(b *testing.B, value any) []byte {
	b.Helper()
	text, err := json.Marshal(value)
	require.NoError(b, err)
	return text
}
