package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const (
	writingClients = 64
	// The first writes are not timed. They open the connections, and have the server build what it builds at first use.
	warmUpWrites = 4 * writingClients
	// The servers take turns, so that a machine whose load changes slows both alike.
	writeTurns, writesPerTurn = 4, 8 * writingClients
)

// hubWrites returns how many bundles a second a new hub creates, and how many a new kube-apiserver with etcd does.
//
// Both keep their data in the temporary folder, and sync a write before they answer. Neither has an agent. The
// API server has no controllers and no webhook, and neither audits nor queues its admin's requests.
func hubWrites(b *testing.B) (ours, kube float64) {
	b.Helper()
	s := (&site{t: b, dir: b.TempDir(), bin: quickBinDir}).startHub("")
	defer func() { assert.NoError(b, s.hub.Stop()) }()
	hubConfig, err := s.hub.Config()
	require.NoError(b, err)
	controlPlane, err := testenv.StartControlPlane(b.Context(), testenv.Options{})
	require.NoError(b, err)
	defer func() { assert.NoError(b, controlPlane.Stop()) }()
	sandbox := controlPlane.Sandbox(b)
	sandbox.Create(testenv.CRDs, stockCRD(b, stockWorkCRD))

	loads := []*writeLoad{newWriteLoad(b, hubConfig, fixture.Cluster), newWriteLoad(b, controlPlane.Admin.Config, sandbox.Name)}
	var seconds [2]float64
	for range writeTurns {
		for i, load := range loads {
			seconds[i] += load.create(writesPerTurn).Seconds()
		}
	}
	for _, load := range loads {
		load.verify()
	}
	return writeTurns * writesPerTurn / seconds[0], writeTurns * writesPerTurn / seconds[1]
}

// writeLoad is the clients of one server. They share its cores, so they encode beforehand, and read an answer without decoding it.
type writeLoad struct {
	b         *testing.B
	clients   []*rest.RESTClient
	namespace string
	// written has the manifests of each bundle, by its name.
	written map[string]string
}

func newWriteLoad(b *testing.B, config *rest.Config, namespace string) *writeLoad {
	b.Helper()
	l := &writeLoad{b: b, namespace: namespace, written: map[string]string{}}
	for range writingClients {
		l.clients = append(l.clients, worksClient(b, config))
	}
	testenv.Eventually(b, func(c *assert.CollectT) {
		_, err := l.list()
		assert.NoError(c, err)
	})
	l.create(warmUpWrites)
	return l
}

func (l *writeLoad) list() ([]byte, error) {
	return l.clients[0].Get().Namespace(l.namespace).Resource("manifestworks").DoRaw(l.b.Context())
}

// create returns how long all clients together took for so many new bundles.
func (l *writeLoad) create(count int) time.Duration {
	l.b.Helper()
	bodies := make(chan []byte, count)
	for range count {
		work := appBundle(l.namespace, fmt.Sprint("app-", len(l.written)))
		l.written[work.Name] = string(mustMarshal(l.b, work.Spec.Workload))
		bodies <- mustMarshal(l.b, work)
	}
	close(bodies)

	start := time.Now()
	var g errgroup.Group
	for _, client := range l.clients {
		g.Go(func() error {
			for body := range bodies {
				if err := client.Post().Namespace(l.namespace).Resource("manifestworks").Body(body).Do(l.b.Context()).Error(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(l.b, g.Wait())
	return time.Since(start)
}

// verify checks that the server has each bundle, with its manifests.
func (l *writeLoad) verify() {
	l.b.Helper()
	text, err := l.list()
	require.NoError(l.b, err)
	var stored workv1.ManifestWorkList
	require.NoError(l.b, json.Unmarshal(text, &stored))
	require.Len(l.b, stored.Items, len(l.written))
	for _, work := range stored.Items {
		require.JSONEq(l.b, l.written[work.Name], string(mustMarshal(l.b, work.Spec.Workload)), work.Name)
	}
}

// worksClient returns a client without a rate limit, and with a connection of its own.
func worksClient(b *testing.B, shared *rest.Config) *rest.RESTClient {
	b.Helper()
	config := rest.CopyConfig(shared)
	config.APIPath, config.GroupVersion = "/apis", &schema.GroupVersion{Group: workv1.GroupName, Version: "v1"}
	config.Dial = new(net.Dialer).DialContext // client-go shares one connection among clients that have no dialer.
	return rawClient(b, config)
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

func mustMarshal(b *testing.B, value any) []byte {
	b.Helper()
	text, err := json.Marshal(value)
	require.NoError(b, err)
	return text
}
