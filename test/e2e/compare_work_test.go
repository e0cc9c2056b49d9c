package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const (
	// writers send the work, be that to the hub or straight to the API server.
	writers = 16
	// singles is how many bundles are timed one at a time. More would use up the burst of OCM's limit on events.
	singles = 40
)

var appResources = []schema.GroupVersionResource{testenv.ConfigMaps, testenv.Secrets, testenv.Deployments}

// app is one bundle's objects, in the order of appResources. All is encoded before any clock starts.
type app struct {
	name      string
	manifests []json.RawMessage
}

func newApps(namespace string, count int) (apps []app) {
	for i := range count {
		named := strings.NewReplacer("NAMESPACE", namespace, "NAME", appName(i))
		a := app{name: appName(i)}
		for _, manifest := range []string{
			`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: NAMESPACE, name: NAME}, data: {site: NAME, mode: production, listen: ":8080"}}`,
			`{apiVersion: v1, kind: Secret, metadata: {namespace: NAMESPACE, name: NAME}, stringData: {user: NAME, password: correct-horse-NAME}}`,
			`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: NAMESPACE, name: NAME}, spec: {replicas: 1, selector: {matchLabels: {app: NAME}},
			  template: {metadata: {labels: {app: NAME}}, spec: {containers: [{name: web, image: "web:1.0", ports: [{containerPort: 8080}],
			  envFrom: [{configMapRef: {name: NAME}}, {secretRef: {name: NAME}}]}]}}}}`,
		} {
			a.manifests = append(a.manifests, fixture.JSON(named.Replace(strings.ReplaceAll(manifest, "\t", " "))))
		}
		apps = append(apps, a)
	}
	return apps
}

// bundle has the default strategy, and the well-known feedback of the Deployment.
func (a app) bundle(tb testing.TB, cluster, namespace string) []byte {
	tb.Helper()
	work := fixture.Work(fmt.Sprintf(`manifestConfigs: [{resourceIdentifier: {group: apps, resource: deployments, namespace: %s, name: %s}, feedbackRules: [{type: WellKnownStatus}]}]`,
		namespace, a.name), string(a.manifests[0]), string(a.manifests[1]), string(a.manifests[2]))
	text, err := json.Marshal(fixture.ManifestWork(cluster, a.name, work))
	require.NoError(tb, err)
	return text
}

// rawClient decodes no answer, and so leaves the cores to what is measured.
func rawClient(tb testing.TB, config *rest.Config) *rest.RESTClient {
	tb.Helper()
	config = dynamic.ConfigFor(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(config)
	require.NoError(tb, err)
	return client
}

func pathOf(resource schema.GroupVersionResource, namespace string) string {
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	return path.Join(root, resource.Group, resource.Version, "namespaces", namespace, resource.Resource)
}

func inParallel(tb testing.TB, count int, do func(ctx context.Context, i int) error) {
	tb.Helper()
	running, ctx := errgroup.WithContext(tb.Context())
	running.SetLimit(writers)
	for i := range count {
		running.Go(func() error { return do(ctx, i) })
	}
	require.NoError(tb, running.Wait())
}

// runFloor writes the work straight to the API server.
func (a arena) runFloor(bundles int, withSingles bool) figures {
	write := func(box *testenv.Sandbox, count int) func(context.Context, int) error {
		client, apps := rawClient(a.t, box.User.Config), newApps(box.Name, count)
		require.NoError(a.t, client.Get().AbsPath("/version").Do(a.t.Context()).Error()) // It connects.
		return func(ctx context.Context, i int) error {
			for j, resource := range appResources {
				request := client.Patch(types.ApplyPatchType).AbsPath(pathOf(resource, box.Name), apps[i].name).Param("fieldManager", "floor")
				if _, err := request.Body([]byte(apps[i].manifests[j])).DoRaw(ctx); err != nil {
					return err
				}
			}
			return nil
		}
	}
	result := figures{}
	if withSingles {
		box := a.plane.Sandbox(a.t)
		writeOne := write(box, singles)
		result[specToApplied] = percentile(oneAtATime(func(i int) { require.NoError(a.t, writeOne(a.t.Context(), i)) }), 50)
		a.sweep(box, singles)
	}

	box := a.plane.Sandbox(a.t)
	writeOne := write(box, bundles)
	before, plane, began := len(box.Requests()), a.planeCPU(), time.Now()
	inParallel(a.t, bundles, writeOne)
	result[convergence], result[planeCPU] = time.Since(began).Seconds(), a.planeCPU()-plane
	result[requestsPerBundle] = float64(len(box.Requests())-before) / float64(bundles)
	a.sweep(box, bundles)
	return result
}

func (a arena) usage(of *testenv.Process) testenv.Usage {
	usage, err := of.Usage()
	require.NoError(a.t, err)
	return usage
}

// planeCPU is in seconds.
func (a arena) planeCPU() float64 {
	return (a.usage(a.plane.APIServer()).CPU + a.usage(a.plane.Etcd()).CPU).Seconds()
}

// oneAtATime leaves a gap after each, in which whatever it has set off comes to rest.
func oneAtATime(do func(i int)) (times []time.Duration) {
	for i := range singles {
		time.Sleep(50 * time.Millisecond)
		began := time.Now()
		do(i)
		times = append(times, time.Since(began))
	}
	return times
}

func (a arena) records() (*unstructured.UnstructuredList, error) {
	return a.Client(testenv.Records).List(a.t.Context(), metav1.ListOptions{})
}

// sweep shows that a turn has made all its objects, and leaves the control plane empty for the next.
func (a arena) sweep(box *testenv.Sandbox, bundles int) {
	a.t.Helper()
	remove := func(client dynamic.ResourceInterface, list *unstructured.UnstructuredList) {
		inParallel(a.t, len(list.Items), func(ctx context.Context, i int) error {
			if item := &list.Items[i]; len(item.GetFinalizers()) > 0 {
				item.SetFinalizers(nil)
				if _, err := client.Update(ctx, item, metav1.UpdateOptions{}); err != nil {
					return err
				}
			}
			return client.Delete(ctx, list.Items[i].GetName(), metav1.DeleteOptions{})
		})
	}
	for _, resource := range appResources {
		list, err := box.Client(resource).List(a.t.Context(), metav1.ListOptions{})
		require.NoError(a.t, err)
		require.Equal(a.t, bundles, len(list.Items), resource.Resource) //nolint:testifylint // Len would print them all.
		remove(box.Client(resource), list)
	}
	records, err := a.records()
	require.NoError(a.t, err)
	remove(a.Client(testenv.Records), records)
}
