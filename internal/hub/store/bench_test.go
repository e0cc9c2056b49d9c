package store_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/test/fixture"
)

// inCPUTime repeats a round and reports its CPU time, which a busy machine disturbs less than the clock.
func inCPUTime(b *testing.B, run func(round string)) {
	used := func() int64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	start := used()
	for round := 0; b.Loop(); round++ {
		run(strconv.Itoa(round))
	}
	b.ReportMetric(float64(used()-start)/1e6/float64(b.N), "cpu-ms/op")
}

// configMaps are encrypted if lead has "secret" in it.
func configMaps(count, size int, lead string) (spec workv1.ManifestWorkSpec) {
	for i := range count {
		raw := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":"shop","name":"c%d"},"data":{"v":"%s%s"}}`, i, lead, strings.Repeat("x", size))
		spec.Workload.Manifests = append(spec.Workload.Manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: raw}})
	}
	return spec
}

// BenchmarkRevisionOfAFleet is the store's share of a rollout: 1,000 clusters with values of their own get a revision, which is then read for sending.
func BenchmarkRevisionOfAFleet(b *testing.B) {
	const clusters = 1000
	s, ctx := storetest.New(b), b.Context()
	for i := range clusters {
		c := &v1alpha1.Cluster{Spec: v1alpha1.ClusterSpec{Values: v1alpha1.Values{"site": json.RawMessage(strconv.Itoa(i))}}}
		c.Name, c.Labels = "c"+strconv.Itoa(i), map[string]string{"in": "fleet"}
		_, err := s.CreateCluster(ctx, storetest.Admin, c)
		require.NoError(b, err)
	}
	set := fixture.Parse[*v1alpha1.BundleSet](`{metadata: {name: shop}, spec: {clusterSelector: {matchLabels: {in: fleet}}}}`)
	set.Spec.Template.Spec = configMaps(1, 1, "")
	_, err := s.CreateSet(ctx, storetest.Admin, set)
	require.NoError(b, err)
	inCPUTime(b, func(round string) {
		set.Spec.Template.Spec = configMaps(4, 400, round+"secret${spokewire:values.site}")
		_, err := s.UpdateSet(ctx, storetest.Admin, set, true)
		require.NoError(b, err)
		advance(b, s.Store, "shop")
		for i := range clusters {
			_, _, err := s.DueSpec(ctx, "c"+strconv.Itoa(i), "shop")
			require.NoError(b, err)
		}
	})
}

// advance gives a set's newest revision to every member.
func advance(tb testing.TB, s *store.Store, set string) {
	tb.Helper()
	roll, err := s.ReadRoll(tb.Context(), set)
	require.NoError(tb, err)
	var plan store.Plan
	for _, m := range roll.Members {
		plan.Moves = append(plan.Moves, store.Move{Action: store.Advance, Member: m})
	}
	require.NoError(tb, s.Enact(tb.Context(), store.Request{Actor: "hub:rollout"}, roll.Set, plan))
}

// BenchmarkLargestBundle stores 8 MiB of new manifests, and reads them for sending.
func BenchmarkLargestBundle(b *testing.B) {
	const count = 5000
	for _, lead := range []string{"plain", "secret"} {
		b.Run(lead, func(b *testing.B) {
			s := storetest.New(b)
			s.Put("shop", "", "")
			inCPUTime(b, func(round string) {
				work := fixture.ManifestWork(fixture.Cluster, "shop", configMaps(count, 8_000_000/count-120, lead+round))
				_, err := s.UpdateBundle(b.Context(), storetest.Admin, work)
				require.NoError(b, err)
				require.NotZero(b, s.Due("shop"))
			})
		})
	}
}
