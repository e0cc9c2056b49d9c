package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/statussync"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const (
	logClusters, logBundles = 100, 10
	// A release is an edit, its send, its receipt and statuses.
	eventsPerRelease = 10
)

// BenchmarkLongLog gives two hubs the same 1,000 bundles, one with a log of 10,000 events and one of
// 1,000,000, of which one busy bundle has a tenth. It times their starts, and reads of the past.
func BenchmarkLongLog(b *testing.B) {
	short, long := hubWithLog(b, 1, 0), hubWithLog(b, 90, 10_000)
	hubs := []*site{short, long}
	times := map[string][]time.Duration{}
	measure := func(name string, run func()) {
		start := time.Now()
		run()
		times[name] = append(times[name], time.Since(start))
	}
	for range 11 {
		for i, s := range hubs {
			require.NoError(b, s.hub.Stop())
			measure(fmt.Sprint("start", i), func() { s.start(s.hub.Process) })
		}
	}

	get, random := long.connect(), rand.New(rand.NewPCG(1, 0))
	moment, err := long.hub.Get(b.Context(), "/apis/spokewire.io/v1alpha1/moment?at=500000")
	require.NoError(b, err)
	midway := fixture.Parse[v1alpha1.Moment](moment).Time.Format(time.RFC3339Nano)
	for b.Loop() {
		cluster, name := fmt.Sprint("site", 1+random.IntN(logClusters-1)), fmt.Sprint("app", random.IntN(logBundles))
		at := strconv.Itoa(20_000 + random.IntN(980_000))
		for prefix, target := range map[string][2]string{"": {cluster, name}, "busy-": {"site0", "app0"}} {
			history := fmt.Sprintf("/apis/spokewire.io/v1alpha1/history?cluster=%s&bundle=%s&limit=100", target[0], target[1])
			measure(prefix+"history", func() { get(history) })
			measure(prefix+"history-until", func() { get(history + "&until=" + at) })
			measure(prefix+"at", func() {
				get(fmt.Sprintf("/apis/work.open-cluster-management.io/v1/namespaces/%s/manifestworks/%s?at=%s", target[0], target[1], at))
			})
		}
		measure("whole-history", func() { get(fmt.Sprintf("/apis/spokewire.io/v1alpha1/history?cluster=%s&bundle=%s", cluster, name)) })
		measure("cluster-history", func() { get("/apis/spokewire.io/v1alpha1/history?limit=100&cluster=" + cluster) })
		measure("cli-history", func() { long.run("history", name, "--cluster", cluster) })
		measure("cli-at", func() { long.run("get", name, "--cluster", cluster, "--at", at) })
		measure("cli-at-time", func() { long.run("get", name, "--cluster", cluster, "--at", midway) })
		measure("cli-get", func() { long.run("get", name, "--cluster", cluster) })
	}
	measure("verify", func() { require.Contains(b, long.run("log", "verify"), ": 1000201 events") })

	b.ReportMetric(0, "ns/op")
	for name, samples := range times {
		b.ReportMetric(percentile(samples, 50), name+"-p50-ms")
		if len(samples) == b.N {
			b.ReportMetric(percentile(samples, 99), name+"-p99-ms")
		}
	}
	b.ReportMetric(percentile(times["start1"], 50)/percentile(times["start0"], 50), "start-x-short-log")
	b.ReportMetric(percentile(times["cli-at"], 50)/percentile(times["cli-get"], 50), "cli-at-x-get")
	b.ReportMetric(percentile(times["cli-history"], 50)/percentile(times["cli-get"], 50), "cli-history-x-get")
}

// connect returns a way to ask the hub over one connection.
func (s *site) connect() func(path string) {
	config, err := s.hub.Config()
	require.NoError(s.t, err)
	client, err := rest.HTTPClientFor(config)
	require.NoError(s.t, err)
	return func(path string) {
		_, err := testenv.Get(s.t.Context(), client, config.Host+path)
		require.NoError(s.t, err)
	}
}

// hubWithLog starts a hub whose bundles have each had so many releases, and the first of them more.
func hubWithLog(b *testing.B, releases, more int) *site {
	s := &site{t: b, dir: b.TempDir()}
	s.hub = testenv.NewHub(binDir, s.dir, "")
	s.file("hub/hub.key", string(storetest.Key))
	log := storetest.Open(b, filepath.Join(s.hub.DataDir, "hub.db"))
	for i := range logClusters {
		name := fmt.Sprint("site", i)
		_, err := log.CreateCluster(b.Context(), storetest.Admin, &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name}})
		require.NoError(b, err)
		// Or the hub would miss their agents, and send everything again.
		require.NoError(b, log.Transact(b.Context(), storetest.Admin, func(tx *store.Tx) error {
			return tx.RecordPresence(name, store.Presence{Link: store.Offline, Cause: store.CauseSilent, LastSeen: time.Now()})
		}))
	}
	for round := range releases {
		var writers errgroup.Group
		writers.SetLimit(64)
		for i := range logClusters * logBundles {
			writers.Go(func() (err error) {
				count := 1
				if i == 0 {
					count += more*(round+1)/releases - more*round/releases
				}
				for n := 0; err == nil && n < count; n++ {
					err = release(b, log.Store, fmt.Sprint("site", i/logBundles), fmt.Sprint("app", i%logBundles), fmt.Sprint(round, ".", n))
				}
				return err
			})
		}
		require.NoError(b, writers.Wait())
	}
	require.NoError(b, log.Log.Close())
	file, err := os.Stat(filepath.Join(s.hub.DataDir, "hub.db"))
	require.NoError(b, err)
	b.Logf("a log of %d MB", file.Size()>>20)
	s.manage(s.hub.Process)
	return s
}

// release has the statuses that an agent would build for three objects.
func release(b *testing.B, s *store.Store, cluster, name, tag string) error {
	manifests := []string{
		`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":"shop","name":"settings"},"data":{"value":"` + tag + `"}}`,
		`{"apiVersion":"v1","kind":"Secret","metadata":{"namespace":"shop","name":"db"},"stringData":{"key":"value"}}`,
		`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"namespace":"shop","name":"web"},"spec":{"replicas":2,"selector":{"matchLabels":{"app":"web"}},` +
			`"template":{"metadata":{"labels":{"app":"web"}},"spec":{"containers":[{"name":"web","image":"web:` + tag + `"}]}}}}`,
	}
	work := fixture.ManifestWork(cluster, name, workv1.ManifestWorkSpec{})
	in := statussync.Input{Now: time.Now()}
	for i, text := range manifests {
		var m workv1.Manifest
		m.Raw = []byte(text)
		live, err := bundle.ParseManifest(m)
		if err != nil {
			return err
		}
		work.Spec.Workload.Manifests = append(work.Spec.Workload.Manifests, m)
		in.Objects = append(in.Objects, statussync.Object{Live: live, Meta: workv1.ManifestResourceMeta{
			Ordinal: int32(i), Version: "v1", Kind: live.GetKind(), Resource: []string{"configmaps", "secrets", "deployments"}[i], Namespace: "shop", Name: live.GetName(),
		}})
	}
	write := s.UpdateBundle
	if tag == "0.0" {
		write = s.CreateBundle
	}
	stored, err := write(b.Context(), storetest.Admin, work)
	if err != nil {
		return err
	}
	in.Spec.Version = int32(stored.Generation)
	rolling := statussync.Build(in)
	in.Objects[2].Live = &unstructured.Unstructured{Object: in.Objects[0].Live.Object} // Anything that is healthy.
	statuses := []workv1.ManifestWorkStatus{statussync.Build(in), rolling}

	return s.Transact(b.Context(), store.Request{Actor: "cluster:" + cluster}, func(tx *store.Tx) error {
		if err := tx.RecordSent(cluster, name, in.Spec.Version, 1); err != nil {
			return err
		}
		held, err := tx.BundleByID(cluster, bundle.ResourceID(fixture.Source, cluster, name))
		if err == nil {
			err = tx.RecordReceived(held, in.Spec.Version)
		}
		for i := 0; err == nil && i < eventsPerRelease-3; i++ {
			err = tx.RecordStatus(held, store.Report{Version: in.Spec.Version, Sequence: held.Report.Sequence + 1, Hash: tag, Status: statuses[i%2]})
		}
		return err
	})
}
