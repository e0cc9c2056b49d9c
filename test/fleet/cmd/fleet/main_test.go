package main

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/fleet/internal/hubtest"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestFleetComesAndGoes(t *testing.T) {
	h := hubtest.Start(t, hub.Config{})
	var out bytes.Buffer
	cmd := rootCommand()
	cmd.SetOut(&out)
	cmd.SetArgs([]string{"--kubeconfig", h.Kubeconfig, "--clusters", "3", "--label", "env=test", "--fail-on", "broken"})
	stop := testenv.Background(t, cmd.ExecuteContext)
	var clusters []v1alpha1.Cluster
	testenv.Eventually(t, func(c *assert.CollectT) {
		clusters = hubtest.Get[v1alpha1.List[v1alpha1.Cluster]](c, h, hubtest.Clusters).Items
		require.Len(c, clusters, 3)
		for _, cluster := range clusters {
			assert.True(c, meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ClusterConnected))
		}
	})
	assert.Equal(t, map[string]string{"env": "test", "region": "north", "tier": "canary", "spokewire.io/simulated": "true"}, clusters[0].Labels)
	assert.Equal(t, "main", clusters[1].Labels["tier"])

	h.Send(t, http.MethodPost, hubtest.Bundles("sim-00001"), fixture.ManifestWork("sim-00001", "shop", fixture.Work("", fixture.ConfigMap("shop", "a", "broken"))))
	testenv.Eventually(t, func(c *assert.CollectT) {
		work := hubtest.Get[workv1.ManifestWork](c, h, hubtest.Bundles("sim-00001")+"/shop")
		assert.True(c, meta.IsStatusConditionFalse(work.Status.Conditions, workv1.WorkApplied))
	})

	stop()
	assert.Contains(t, out.String(), "The spokes are simulated")
	assert.Empty(t, hubtest.Get[v1alpha1.List[v1alpha1.Cluster]](t, h, hubtest.Clusters).Items)
}

func TestBadFlagsAreNamed(t *testing.T) {
	for _, flag := range []string{"--clusters=0", "--canaries=101", "--pod-startup=0s", "--kubeconfig=missing"} {
		cmd := rootCommand()
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		cmd.SetArgs([]string{"--kubeconfig=missing", flag})
		name, _, _ := bytes.Cut([]byte(flag), []byte("="))
		assert.ErrorContains(t, cmd.ExecuteContext(t.Context()), string(name))
	}
}
