package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/fleet"
	"github.com/spokewire/spokewire/test/testenv"
)

const (
	fleetSets = "/apis/spokewire.io/v1alpha1/bundlesets"
	// fleetPatience is for a busy machine. The benchmark reports times, and asserts none.
	fleetPatience = 10 * time.Minute
	// simulatorGCPercent spends memory to leave more of the processors to the hub, which runs with its defaults.
	simulatorGCPercent = 300
)

// BenchmarkFleet runs a real hub for so many simulated clusters, which share the machine with it. It times changes
// of a BundleSet from the API's write until every cluster's last status is stored, and how long the hub takes to
// settle after every connection is cut, and after its own restart. Each size runs once. The ratios are those of the new image.
func BenchmarkFleet(b *testing.B) {
	var smallest fleetFigures
	for _, size := range []int{1000, 2500, 5000, 10000} {
		b.Run(fmt.Sprint("sqlite/", size), func(b *testing.B) {
			figures := measureFleet(b, size, sizeOfDataDir)
			if size == 1000 {
				smallest = figures
			} else if smallest.clusters > 0 {
				scale := float64(smallest.clusters) / float64(size)
				b.ReportMetric(scale*figures.change.wall/smallest.change.wall, "x-1000-time/cluster")
				b.ReportMetric(scale*figures.change.cpu/smallest.change.cpu, "x-1000-cpu/cluster")
				b.ReportMetric(scale*figures.peak/smallest.peak, "x-1000-memory/cluster")
			}
		})
	}
	for _, size := range []int{1000, 10000} {
		b.Run(fmt.Sprint("postgres/", size), func(b *testing.B) {
			url := testenv.NewPostgres(b).NewDatabase(b)
			measureFleet(b, size, func(f *fleetBench) int64 { return sizeOfDatabase(f, url) }, "--database-url", url)
		})
	}
}

type fleetFigures struct {
	clusters int
	change   fleetCost
	peak     float64
}

// fleetCost is in seconds. Its CPU time is the hub's alone.
type fleetCost struct{ wall, cpu float64 }

// fleetBench is a hub and its simulated clusters.
type fleetBench struct {
	*testing.B
	hub   *testenv.Hub
	api   *rest.RESTClient
	fleet *fleet.Fleet
	size  int
	peak  float64
}

// measureFleet calls logBytes while the hub is stopped.
func measureFleet(b *testing.B, size int, logBytes func(*fleetBench) int64, hubFlags ...string) fleetFigures {
	idle(b, 0)
	defer debug.SetGCPercent(debug.SetGCPercent(simulatorGCPercent))
	f := startFleet(b, size, hubFlags)
	f.measure("create", func() { f.ship(firstRelease) })
	f.measure("reconnect", func() {
		const goodbyeAndHello = 2
		heard := f.metrics()[presenceEvents]
		f.fleet.DropConnections()
		f.awaitSettled(heard + float64(goodbyeAndHello*size))
	})

	f.stopHub()
	bytesBefore := logBytes(f)
	began := time.Now()
	require.NoError(b, f.hub.Start(b.Context()))
	f.awaitSettled(float64(size))
	f.report("restart", fleetCost{time.Since(began).Seconds(), f.metrics()[cpuSeconds]})

	f.measureChange("setting", newSetting)
	change := f.measureChange("image", newImage)

	f.stopHub()
	b.ReportMetric(f.peak/1e6, "hub-peak-MB")
	b.ReportMetric(float64(logBytes(f)-bytesBefore)/1e3/float64(size), "log-kB/cluster")
	f.fleet.Stop()
	require.NoError(b, f.hub.Start(b.Context()))
	var audit v1alpha1.Audit
	f.call(http.MethodGet, "/apis/spokewire.io/v1alpha1/log/verify", nil, &audit)
	require.Zero(b, audit.Damage.Count+audit.Mismatches.Count, audit)
	const templates = 6 + 3 // Four manifests, of which two have changed, and the outline of each revision.
	require.LessOrEqual(b, audit.Manifests, templates+size, "each manifest is stored once, beside one blob for the values of each cluster")
	b.ReportMetric(float64(audit.Manifests), "blobs")
	return fleetFigures{size, change, f.peak}
}

func (f *fleetBench) measureChange(name string, release int64) fleetCost {
	before := f.metrics()
	cost := f.measure(name, func() { f.ship(release) })
	after := f.metrics()
	f.ReportMetric((after[specsSent]-before[specsSent])/float64(f.size), name+"-specs/cluster")
	f.ReportMetric((after[statusesStored]-before[statusesStored])/float64(f.size), name+"-statuses/cluster")
	for _, c := range f.fleet.Clusters() {
		held, _ := c.Holds("shop")
		require.EqualValues(f, release, held.Version, c.Name)
		require.Contains(f, string(held.Work.Workload.Manifests[1].Raw), strconv.Quote(c.Name))
	}
	return cost
}

func startFleet(b *testing.B, size int, hubFlags []string) *fleetBench {
	f := &fleetBench{B: b, size: size, hub: testenv.NewHub(quickBinDir, b.TempDir(), "", hubFlags...)}
	require.NoError(b, f.hub.Start(b.Context()))
	b.Cleanup(f.hub.Kill)
	config, err := f.hub.Config()
	require.NoError(b, err)
	config.QPS = -1
	b.Setenv("SSL_CERT_FILE", os.DevNull) // Each simulated agent would hold a copy of the system's CAs.
	b.Setenv("SSL_CERT_DIR", b.TempDir())
	f.api, err = rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	require.NoError(b, err)
	f.fleet, err = fleet.New(fleet.Config{Hub: config})
	require.NoError(b, err)
	b.Cleanup(f.fleet.Stop)

	sites := make([]fleet.Site, size)
	for i := range sites {
		sites[i] = fleet.Site{Name: fmt.Sprintf("site-%05d", i), Labels: map[string]string{"env": "prod", "region": fmt.Sprint("region-", i%20)}}
	}
	require.NoError(b, f.fleet.Add(b.Context(), sites...))
	f.await("every agent to connect", func() bool { return f.metrics()[clustersOnline] == float64(size) })
	return f
}

func (f *fleetBench) stopHub() {
	usage, err := f.hub.Usage()
	require.NoError(f, err)
	f.peak = max(f.peak, float64(usage.PeakResident))
	require.NoError(f, f.hub.Stop())
	require.NotContains(f, f.hub.Log(), "level=ERROR")
}

func sizeOfDataDir(f *fleetBench) (bytes int64) {
	for _, name := range testenv.NamesIn(f, f.hub.DataDir) {
		info, err := os.Stat(filepath.Join(f.hub.DataDir, name))
		require.NoError(f, err)
		bytes += info.Size()
	}
	return bytes
}

func sizeOfDatabase(f *fleetBench, url string) (bytes int64) {
	conn, err := pgx.Connect(f.Context(), url)
	require.NoError(f, err)
	defer conn.Close(f.Context())
	require.NoError(f, conn.QueryRow(f.Context(), `SELECT pg_database_size(current_database())`).Scan(&bytes))
	return bytes
}

func (f *fleetBench) measure(name string, run func()) fleetCost {
	cpu, began := f.metrics()[cpuSeconds], time.Now()
	run()
	cost := fleetCost{time.Since(began).Seconds(), f.metrics()[cpuSeconds] - cpu}
	f.report(name, cost)
	return cost
}

func (f *fleetBench) report(name string, cost fleetCost) {
	f.ReportMetric(cost.wall, name+"-s")
	f.ReportMetric(cost.cpu, name+"-hub-cpu-s")
}

// ship writes a release of the app, and waits until it is healthy everywhere.
func (f *fleetBench) ship(release int64) {
	set := v1alpha1.BundleSet{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: v1alpha1.BundleSetSpec{
		ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"env": "prod"}},
		Template:        v1alpha1.Template{Spec: fixture.Work("", shopApp(release)...)},
	}}
	if set.SetGroupVersionKind(v1alpha1.SetKind); release == firstRelease {
		f.call(http.MethodPost, fleetSets, set, &set)
	} else {
		f.call(http.MethodPatch, fleetSets+"/shop", set, &set)
	}
	require.Equal(f, release, set.Generation)
	f.await("the release to be healthy everywhere", f.isHealthy)
}

func (f *fleetBench) isHealthy() bool {
	var set v1alpha1.BundleSet
	f.call(http.MethodGet, fleetSets+"/shop", nil, &set)
	return set.Status.ObservedGeneration == set.Generation && set.Status.Clusters.Healthy == f.size
}

// awaitSettled waits until the hub has taken so many heartbeats and goodbyes in all, and has every cluster back and healthy.
func (f *fleetBench) awaitSettled(heard float64) {
	f.await("the hub to settle", func() bool {
		if f.fleet.Connected() < f.size {
			return false
		}
		m := f.metrics()
		return m[presenceEvents] >= heard && m[clustersOnline] == float64(f.size) && m[undelivered] == 0 && f.isHealthy()
	})
}

// await asks seldom enough not to load the hub.
func (f *fleetBench) await(what string, holds func() bool) {
	deadline := time.Now().Add(fleetPatience)
	for ticks := time.Tick(100 * time.Millisecond); !holds(); <-ticks {
		require.True(f, time.Now().Before(deadline), "waited too long for %s", what)
	}
}

func (f *fleetBench) call(method, path string, body, answer any) {
	request := f.api.Verb(method).AbsPath(path)
	if body != nil {
		data, err := json.Marshal(body)
		require.NoError(f, err)
		request.Body(data).SetHeader("Content-Type", map[string]string{http.MethodPost: "application/json", http.MethodPatch: "application/merge-patch+json"}[method])
	}
	data, err := request.DoRaw(f.Context())
	require.NoError(f, err, "%s", data)
	require.NoError(f, json.Unmarshal(data, answer))
}

const (
	cpuSeconds     = "process_cpu_seconds_total"
	clustersOnline = `spokewire_hub_clusters{link="online"}`
	presenceEvents = `spokewire_hub_agent_events_total{verdict="presence"}`
	statusesStored = `spokewire_hub_agent_events_total{verdict="stored"}`
	specsSent      = `spokewire_hub_specs_sent_total{result="sent"}`
	undelivered    = "spokewire_hub_bundles_undelivered"
)

func (f *fleetBench) metrics() map[string]float64 {
	text, err := f.api.Get().AbsPath("/metrics").SetHeader("Accept-Encoding", "identity").DoRaw(f.Context())
	require.NoError(f, err)
	values := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if series, value, _ := strings.Cut(strings.TrimSpace(line), " "); series != "#" {
			values[series], _ = strconv.ParseFloat(value, 64)
		}
	}
	return values
}

// The releases. A new setting is healthy at once. A new image starts Pods, and so makes three statuses.
const (
	firstRelease = iota + 1
	newSetting
	newImage
)

// shopApp is about 2 kB.
func shopApp(release int64) []string {
	interval, minor := min(release, newSetting)*30, release/newImage
	const labels = `{app.kubernetes.io/name: shop, app.kubernetes.io/part-of: retail}`
	return []string{
		`{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: restricted}}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop, labels: ` + labels + `}, data: {
			SITE: "${spokewire:name}", CATALOG_URL: "https://catalog.${spokewire:labels.region}.example.com/v2",
			CURRENCY: EUR, LOG_LEVEL: info, SYNC_INTERVAL: ` + fmt.Sprint(interval) + `s, FEATURES: "self-checkout,loyalty,gift-cards"}}`,
		fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, namespace: shop, labels: %[1]s}, spec: {
			replicas: 2, selector: {matchLabels: %[1]s}, template: {metadata: {labels: %[1]s}, spec: {
				securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
				containers: [{name: shop, image: "registry.example.com/retail/shop:1.%[2]d.0", ports: [{name: http, containerPort: 8080}],
					envFrom: [{configMapRef: {name: settings}}],
					resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}},
					readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5},
					livenessProbe: {httpGet: {path: /healthz, port: http}, initialDelaySeconds: 10},
					securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}}]}}}}`, labels, minor),
		`{apiVersion: v1, kind: Service, metadata: {name: shop, namespace: shop, labels: ` + labels + `}, spec: {
			selector: ` + labels + `, ports: [{name: http, port: 80, targetPort: http}]}}`,
	}
}
