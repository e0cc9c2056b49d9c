// Package hubtest runs a hub inside a test of the simulator.
package hubtest

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/spokewire/spokewire/internal/hub"
	"github.com/spokewire/spokewire/test/testenv"
)

// Hub is a running hub.
type Hub struct {
	Kubeconfig string
	Config     *rest.Config
	api        *rest.RESTClient
}

// Start takes a configuration in which only an external broker, if any, is set.
func Start(t *testing.T, config hub.Config) *Hub {
	t.Helper()
	config.DataDir, config.Logger = t.TempDir(), slog.New(slog.DiscardHandler)
	config.API.Listen, config.Broker.Listen = "127.0.0.1:0", "127.0.0.1:0"
	testenv.Background(t, func(ctx context.Context) error { return hub.Run(ctx, config) })
	h := &Hub{Kubeconfig: filepath.Join(config.DataDir, "admin.kubeconfig")}
	testenv.Eventually(t, func(c *assert.CollectT) {
		var err error
		h.Config, err = clientcmd.BuildConfigFromFlags("", h.Kubeconfig)
		require.NoError(c, err)
		h.Config.QPS = -1
		h.api, err = rest.UnversionedRESTClientFor(dynamic.ConfigFor(h.Config))
		require.NoError(c, err)
		require.NoError(c, h.api.Get().AbsPath("/readyz").Do(t.Context()).Error())
	})
	return h
}

// Send makes a request that must succeed. A PATCH is a merge patch.
func (h *Hub) Send(t require.TestingT, method, path string, body any) []byte {
	request := h.api.Verb(method).AbsPath(path)
	if body != nil {
		data, err := json.Marshal(body)
		require.NoError(t, err)
		request.Body(data).SetHeader("Content-Type", "application/json")
	}
	if method == http.MethodPatch {
		request.SetHeader("Content-Type", "application/merge-patch+json")
	}
	answer, err := request.DoRaw(context.Background())
	require.NoError(t, err, "%s", answer)
	return answer
}

// Get reads an object or a list.
func Get[T any](t require.TestingT, h *Hub, path string) (object T) {
	require.NoError(t, json.Unmarshal(h.Send(t, http.MethodGet, path, nil), &object))
	return object
}

// Clusters is the path of a hub's clusters.
const Clusters = "/apis/spokewire.io/v1alpha1/clusters"

// Bundles returns the path of a cluster's bundles.
func Bundles(cluster string) string {
	return "/apis/work.open-cluster-management.io/v1/namespaces/" + cluster + "/manifestworks"
}
