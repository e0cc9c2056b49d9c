package fleet_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/yaml"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/hub"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/fleet"
	"github.com/spokewire/spokewire/test/fleet/internal/hubtest"
	"github.com/spokewire/spokewire/test/testenv"
	"github.com/spokewire/spokewire/test/testenv/natsenv"
)

type world struct {
	*fleet.Fleet
	t   *testing.T
	hub *hubtest.Hub
}

func newWorld(t *testing.T, h *hubtest.Hub, names ...string) *world {
	f, err := fleet.New(fleet.Config{Hub: h.Config, PodStartup: 20 * time.Millisecond})
	require.NoError(t, err)
	t.Cleanup(f.Stop)
	for _, name := range names {
		require.NoError(t, f.Add(t.Context(), fleet.Site{Name: name, Labels: map[string]string{"site": name}}))
	}
	w := &world{f, t, h}
	for _, name := range names {
		w.awaitConnected(name, true)
	}
	return w
}

func (w *world) awaitConnected(name string, want bool) {
	testenv.Eventually(w.t, func(c *assert.CollectT) {
		cluster := hubtest.Get[v1alpha1.Cluster](c, w.hub, hubtest.Clusters+"/"+name)
		assert.Equal(c, want, meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ClusterConnected))
		assert.Equal(c, want, w.Cluster(name).Connected())
	})
}

// ship writes a version of the bundle "shop", which has as many replicas.
func (w *world) ship(cluster string, version int) {
	work := fixture.ManifestWork(cluster, "shop", fixture.Work("", fixture.ConfigMap("shop", "settings", cluster), fixture.Deployment("shop", version)))
	if version == 1 {
		w.hub.Send(w.t, http.MethodPost, hubtest.Bundles(cluster), work)
	} else {
		w.hub.Send(w.t, http.MethodPatch, hubtest.Bundles(cluster)+"/shop", work)
	}
}

// await waits for a condition of a version, given as its status, reason and message.
func (w *world) await(cluster string, version int64, conditionType, pattern string) (work workv1.ManifestWork) {
	w.t.Helper()
	testenv.Eventually(w.t, func(c *assert.CollectT) {
		work = hubtest.Get[workv1.ManifestWork](c, w.hub, hubtest.Bundles(cluster)+"/shop")
		found := meta.FindStatusCondition(work.Status.Conditions, conditionType)
		require.NotNil(c, found)
		assert.Equal(c, version, found.ObservedGeneration)
		assert.Regexp(c, pattern, fmt.Sprint(found.Status, " ", found.Reason, " ", found.Message))
	})
	return work
}

func (w *world) versions(cluster string) (versions []int32) {
	for _, spec := range w.Cluster(cluster).Applied() {
		versions = append(versions, spec.Version)
	}
	return versions
}

func TestOutcomesFollowTheHook(t *testing.T) {
	t.Parallel()
	outcomes := map[string]fleet.Outcome{"good": fleet.Healthy, "refused": fleet.ApplyFailed, "stuck": fleet.Unhealthy}
	w := newWorld(t, hubtest.Start(t, hub.Config{}), "good", "refused", "stuck")
	w.SetOutcome(func(cluster string, _ bundle.Spec) fleet.Outcome { return outcomes[cluster] })
	for name := range outcomes {
		w.ship(name, 1)
	}

	manifests := w.await("good", 1, bundle.ConditionHealthy, "^True Current").Status.ResourceStatus.Manifests
	require.Len(t, manifests, 2)
	assert.Equal(t, "deployments", manifests[1].ResourceMeta.Resource)
	for _, conditionType := range []string{workv1.ManifestApplied, workv1.ManifestAvailable, bundle.ConditionHealthy, bundle.ConditionTree} {
		assert.True(t, fixture.Holds(manifests[1].Conditions, conditionType, 1), conditionType)
	}
	w.await("refused", 1, workv1.WorkApplied, "^False .*Deployment shop/web: the simulated API server refuses")
	w.await("stuck", 1, workv1.WorkApplied, "^True")
	w.await("stuck", 1, bundle.ConditionHealthy, "^False InProgress .*do not start")

	w.SetOutcome(nil)
	for name := range outcomes {
		w.await(name, 1, bundle.ConditionHealthy, "^True Current")
		assert.Equal(t, []int32{1}, w.versions(name))
	}
}

func TestAgentsKeepTheirStateThroughOutages(t *testing.T) {
	t.Parallel()
	w := newWorld(t, hubtest.Start(t, hub.Config{}), "edge")
	w.ship("edge", 1)
	w.await("edge", 1, bundle.ConditionHealthy, "^True")

	w.Stop()
	w.awaitConnected("edge", false)
	w.ship("edge", 2)
	w.ship("edge", 3)
	held, _ := w.Cluster("edge").Holds("shop")
	assert.EqualValues(t, 1, held.Version)
	w.Start()
	w.await("edge", 3, bundle.ConditionHealthy, "^True")

	before := hubtest.Get[v1alpha1.Cluster](t, w.hub, hubtest.Clusters+"/edge").ResourceVersion
	w.DropConnections()
	testenv.Eventually(t, func(c *assert.CollectT) {
		assert.NotEqual(c, before, hubtest.Get[v1alpha1.Cluster](c, w.hub, hubtest.Clusters+"/edge").ResourceVersion)
	})
	w.awaitConnected("edge", true)

	w.hub.Send(t, http.MethodDelete, hubtest.Bundles("edge")+"/shop", nil)
	testenv.Eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, hubtest.Get[workv1.ManifestWorkList](c, w.hub, hubtest.Bundles("edge")).Items)
	})
	_, found := w.Cluster("edge").Holds("shop")
	assert.False(t, found)
	assert.Equal(t, []int32{1, 3, 4}, w.versions("edge"))
}

func TestOnlySimulatedClustersAreTakenOver(t *testing.T) {
	t.Parallel()
	h := hubtest.Start(t, hub.Config{})
	h.Send(t, http.MethodPost, hubtest.Clusters, fixture.JSON(`{apiVersion: spokewire.io/v1alpha1, kind: Cluster, metadata: {name: real}}`))
	first := newWorld(t, h, "edge")
	first.ship("edge", 1)
	first.await("edge", 1, bundle.ConditionHealthy, "^True")
	require.ErrorContains(t, first.Add(t.Context(), fleet.Site{Name: "real"}), "cluster real: the hub has one of that name")
	require.ErrorContains(t, first.Add(t.Context(), fleet.Site{Name: "edge"}), "twice")
	first.Stop()

	second := newWorld(t, h, "edge")
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, []int32{1}, second.versions("edge")) })
	require.NoError(t, second.Remove(t.Context()))
	left := hubtest.Get[v1alpha1.List[v1alpha1.Cluster]](t, h, hubtest.Clusters).Items
	require.Len(t, left, 1)
	assert.Equal(t, "real", left[0].Name)
}

func TestExternalBrokers(t *testing.T) {
	t.Parallel()
	for name, start := range map[driver.Name]func(*testing.T) string{
		driver.MQTT: func(t *testing.T) string {
			m, err := testenv.StartMosquitto(t.Context(), t.TempDir())
			require.NoError(t, err)
			t.Cleanup(m.Kill)
			return m.Address
		},
		driver.NATS: func(t *testing.T) string {
			address := testenv.FreeAddress()
			natsenv.Start(t, address, func(*server.Options) {})
			return address
		},
	} {
		t.Run(string(name), func(t *testing.T) {
			t.Parallel()
			config, err := yaml.Marshal(mqtt.Config{BrokerHost: start(t), Topics: transport.DefaultTopics()}) //nolint:gosec // It has no password. NATS has these keys too.
			require.NoError(t, err)
			path := filepath.Join(t.TempDir(), "broker.yaml")
			require.NoError(t, os.WriteFile(path, config, 0o600))
			w := newWorld(t, hubtest.Start(t, hub.Config{BrokerConfig: path, BrokerDriver: name}), "edge")
			w.ship("edge", 1)
			w.await("edge", 1, bundle.ConditionHealthy, "^True")
		})
	}
}
