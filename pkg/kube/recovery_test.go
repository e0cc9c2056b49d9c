package kube_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const (
	absent = "absent"
	failed = "failed"
	// often is for tests of polling, and rarely shows that a change came by a watch.
	often, rarely = 200 * time.Millisecond, time.Hour
)

// follower tracks the object "a", whose data has one value.
type follower struct {
	*kube.Watcher[string]
	t       *testing.T
	ref     kube.Ref
	changed chan string
}

func follow(t *testing.T, s *testenv.Sandbox, resource schema.GroupVersionResource, options kube.WatchOptions) follower {
	t.Helper()
	client, err := kube.NewClient(s.User.Config)
	require.NoError(t, err)
	f := follower{t: t, ref: kube.Ref{GroupVersionResource: resource, Namespace: s.Name, Name: "a"}, changed: make(chan string, 1000)}
	f.Watcher = kube.NewWatcherWith(client, options, func(owner string) { f.changed <- owner })
	f.Track("owner", []kube.Ref{f.ref})
	testenv.Background(t, f.Run)
	return f
}

// await reads only when told, so a change that is not announced fails the test.
func (f follower) await(want string) {
	f.t.Helper()
	for got := ""; got != want; {
		testenv.Receive(f.t, f.changed)
		switch live, err := f.Get(f.t.Context(), f.ref); {
		case err != nil:
			got = failed
		case live == nil:
			got = absent
		default:
			got, _, _ = unstructured.NestedString(live.Object, "data", "value")
		}
	}
}

func parallelSandbox(t *testing.T) *testenv.Sandbox {
	t.Helper()
	t.Parallel()
	return cluster.Sandbox(t)
}

func widgetsOf(s *testenv.Sandbox) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: s.Name + ".example.com", Version: "v1", Resource: "widgets"}
}

func widget(s *testenv.Sandbox, value string) string {
	return s.Manifest(widgetsOf(s).Group+"/v1 Widget", "a", fmt.Sprintf("data: {value: %q}", value))
}

// createWidget creates its CRD too.
func createWidget(s *testenv.Sandbox, value string) {
	s.CreateWhenPossible(testenv.CRDs, fixture.WidgetCRD(widgetsOf(s).Group, "v1"))
	s.CreateWhenPossible(widgetsOf(s), widget(s, value))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

func TestAnExpiredWatchMissesNothing(t *testing.T) {
	s := parallelSandbox(t)
	widgets := widgetsOf(s)
	createWidget(s, "1")
	watching, deleted := make(chan struct{}), make(chan struct{})
	var once sync.Once
	s.User.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if query := request.URL.Query(); query.Has("watch") {
				once.Do(func() { // The server's history of a new resource does not reach back to this version.
					watching <- struct{}{}
					<-deleted
					query.Set("resourceVersion", "1")
					request.URL.RawQuery = query.Encode()
				})
			}
			return next.RoundTrip(request)
		})
	})
	f := follow(t, s, widgets, kube.WatchOptions{PollEvery: rarely})
	testenv.Receive(t, watching)
	f.await("1")
	s.Delete(widgets, "a")
	close(deleted)
	f.await(absent)
	s.Create(widgets, widget(s, "2"))
	f.await("2")
	assert.GreaterOrEqual(t, len(s.Requests("watch", "get")), 2, "it lists again")
}

func TestAnAPIServerOutageIsReportedAndOutlasted(t *testing.T) {
	t.Parallel()
	own, err := testenv.StartControlPlane(t.Context(), testenv.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, own.Stop()) })
	s := own.Sandbox(t)
	s.Create(testenv.ConfigMaps, s.ConfigMap("a", "1"))
	f := follow(t, s, testenv.ConfigMaps, kube.WatchOptions{PollEvery: often})
	f.await("1")
	require.NoError(t, f.Synced(t.Context()))

	own.APIServer().Kill()
	f.await(failed)
	watches := len(s.Watches())
	require.NoError(t, own.APIServer().Start(t.Context()))
	f.await("1")
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(s.Watches()), watches) })
	s.Patch(testenv.ConfigMaps, "a", `data: {value: "2"}`)
	f.await("2")
}

func TestACRDMayComeAndGo(t *testing.T) {
	s := parallelSandbox(t)
	widgets := widgetsOf(s)
	f := follow(t, s, widgets, kube.WatchOptions{PollEvery: often})
	require.NoError(t, f.Synced(t.Context()))
	f.await(absent)
	for _, value := range []string{"1", "2"} {
		createWidget(s, value)
		f.await(value)
		s.Delete(testenv.CRDs, "widgets."+widgets.Group)
		f.await(absent)
	}
}

func TestWhatMayNotBeWatchedIsPolled(t *testing.T) {
	for name, rule := range map[string]string{"listed": `verbs: [list]`, "read by name": `verbs: [get], resourceNames: [a]`} {
		t.Run(name, func(t *testing.T) {
			s := parallelSandbox(t)
			s.Limit(`{apiGroups: [""], resources: [configmaps], `+rule+`}`, "")
			f := follow(t, s, testenv.ConfigMaps, kube.WatchOptions{PollEvery: often})
			require.NoError(t, f.Synced(t.Context()))
			s.Create(testenv.ConfigMaps, s.ConfigMap("a", "1"))
			f.await("1")
			s.Delete(testenv.ConfigMaps, "a")
			f.await(absent)

			s.Patch(testenv.Roles, s.Name, `rules: []`)
			f.await(failed)
			s.Patch(testenv.Roles, s.Name, `rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]`)
			f.await(absent)
		})
	}
}

func TestTheAutomaticScopeWidensOnlyIfItMay(t *testing.T) {
	const whole = "/api/v1/configmaps"
	for _, limited := range []bool{false, true} {
		t.Run(fmt.Sprint("limited=", limited), func(t *testing.T) {
			s := parallelSandbox(t)
			if limited {
				s.Limit(`{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}`, "")
			}
			f := follow(t, s, testenv.ConfigMaps, kube.WatchOptions{PollEvery: rarely})
			require.NoError(t, f.Synced(t.Context()))
			var elsewhere []kube.Ref
			for i := range 16 {
				elsewhere = append(elsewhere, kube.Ref{GroupVersionResource: testenv.ConfigMaps, Namespace: fmt.Sprint("other-", i), Name: "a"})
			}
			f.Track("other", elsewhere)
			testenv.Eventually(t, func(c *assert.CollectT) {
				assert.Contains(c, strings.Join(s.Requests(), "\n"), "list "+whole)
				assert.Equal(c, !limited, slices.Contains(s.Watches(), whole))
			})
			s.Create(testenv.ConfigMaps, s.ConfigMap("a", "1"))
			f.await("1")
		})
	}
}

func TestASelectionFollowsLabels(t *testing.T) {
	s := parallelSandbox(t)
	f := follow(t, s, testenv.ConfigMaps, kube.WatchOptions{PollEvery: rarely})
	require.NoError(t, f.Synced(t.Context()))
	selection := kube.Selection{GroupVersionResource: testenv.ConfigMaps, Namespace: s.Name, Labels: "app=web"}
	members := func() (names []string) {
		objects, err := f.List(t.Context(), selection)
		require.NoError(t, err)
		for _, object := range objects {
			names = append(names, object.GetName())
		}
		return names
	}
	await := func(want ...string) {
		for testenv.Receive(t, f.changed) != "selector" || !slices.Equal(members(), want) {
			continue
		}
	}
	for _, name := range []string{"b", "c"} {
		s.Create(testenv.ConfigMaps, s.ConfigMap(name, "1"))
	}
	s.Patch(testenv.ConfigMaps, "b", `metadata: {labels: {app: web}}`)
	f.Select("selector", []kube.Selection{selection})
	assert.Equal(t, []string{"b"}, members(), "the running watch has passed over it")
	s.Patch(testenv.ConfigMaps, "c", `metadata: {labels: {app: web}}`)
	await("b", "c")
	s.Patch(testenv.ConfigMaps, "b", `metadata: {labels: null}`)
	await("c")
	s.Delete(testenv.ConfigMaps, "c")
	await()
}
