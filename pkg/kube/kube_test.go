package kube_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

var cluster *testenv.ControlPlane

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, testenv.Options{}, &cluster)) }

func newClient(t *testing.T) (*testenv.Sandbox, *kube.Client) {
	t.Helper()
	s := cluster.Sandbox(t)
	client, err := kube.NewClient(s.User.Config)
	require.NoError(t, err)
	return s, client
}

func ExampleClient_Resolve() {
	client, err := kube.NewClient(cluster.Admin.Config)
	if err != nil {
		panic(err)
	}
	fmt.Println(client.Resolve(context.Background(), schema.FromAPIVersionAndKind("apps/v1", "Deployment"), "", "web"))
	fmt.Println(client.Resolve(context.Background(), schema.FromAPIVersionAndKind("v1", "Namespace"), "ignored", "shop"))
	// Output:
	// deployments.apps default/web <nil>
	// namespaces shop <nil>
}

func TestANewKindNeedsNoRestart(t *testing.T) {
	s, client := newClient(t)
	widget := schema.GroupVersionKind{Group: s.Name + ".example.com", Version: "v2", Kind: "Widget"}
	_, err := client.Resolve(t.Context(), widget, s.Name, "a")
	require.ErrorIs(t, err, kube.ErrNotServed)

	s.Create(testenv.CRDs, fixture.WidgetCRD(widget.Group, widget.Version))
	testenv.Eventually(t, func(c *assert.CollectT) {
		ref, err := client.Resolve(t.Context(), widget, s.Name, "a")
		require.NoError(c, err)
		retired := ref
		retired.Version = "v1"
		relocated, err := client.Relocate(t.Context(), retired)
		require.NoError(c, err)
		assert.Equal(c, ref, relocated)
	})
}

func TestAWatcherFollowsAnObjectThroughItsLife(t *testing.T) {
	s, client := newClient(t)
	changed := make(chan string, 100)
	watcher := kube.NewWatcher(client, func(owner string) { changed <- owner })
	testenv.Background(t, watcher.Run)
	ref := func(name string) kube.Ref {
		return kube.Ref{GroupVersionResource: testenv.ConfigMaps, Namespace: s.Name, Name: name}
	}
	value := func(name string) string {
		live, err := watcher.Get(t.Context(), ref(name))
		require.NoError(t, err)
		if live == nil {
			return "absent"
		}
		text, _, _ := unstructured.NestedString(live.Object, "data", "value")
		return text
	}
	// It reads only when told, so a change that is not announced fails the test.
	await := func(owner, name, want string) {
		t.Helper()
		for testenv.Receive(t, changed) != owner || value(name) != want {
			continue
		}
	}

	s.Create(testenv.ConfigMaps, s.ConfigMap("earlier", "1"))
	watcher.Track("first", []kube.Ref{ref("a")})
	assert.Equal(t, "absent", value("a"))
	old := s.Create(testenv.ConfigMaps, s.ConfigMap("a", "1"))
	await("first", "a", "1")
	s.Patch(testenv.ConfigMaps, "a", `{"data": {"value": "2"}}`)
	await("first", "a", "2")
	watcher.Observe(ref("a"), old)
	assert.Equal(t, "2", value("a"), "an older state does not win")

	// The running watch has already passed over this object.
	watcher.Track("second", []kube.Ref{ref("a"), ref("earlier")})
	assert.Equal(t, "1", value("earlier"))
	watcher.Track("first", nil)
	s.Delete(testenv.ConfigMaps, "a")
	await("second", "a", "absent")

	watcher.Track("second", nil)
	_, err := watcher.Get(t.Context(), ref("a"))
	assert.ErrorContains(t, err, "not tracked")
}
