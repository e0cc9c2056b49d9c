package e2e

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// BenchmarkTakeover times each fault, under load, until an edit that is made after it is applied on the spoke and its status is stored.
func BenchmarkTakeover(b *testing.B) {
	const rounds = 10
	r := newReplicated(b)
	r.expected = []string{"the database is unavailable", "may or may not be stored", "another replica leads now"}
	l := r.startThree().startLoad()
	var edits int
	for _, fault := range []struct {
		name        string
		cause, mend func(leader *testenv.Hub) error
	}{
		{"stopped", (*testenv.Hub).Stop, func(h *testenv.Hub) error { return h.Start(b.Context()) }},
		{"killed", func(h *testenv.Hub) error { h.Kill(); return nil }, func(h *testenv.Hub) error { return h.Start(b.Context()) }},
		{"frozen", (*testenv.Hub).Freeze, (*testenv.Hub).Thaw},
	} {
		var took []time.Duration
		for range rounds {
			l.awaitProgress()
			leader, followers := r.awaitLeader()
			r.hub, edits = followers[0], edits+1
			start := time.Now()
			require.NoError(b, fault.cause(leader))
			r.applyAndWait(fixture.ConfigMap(r.Name, "settings", strconv.Itoa(edits)))
			took = append(took, time.Since(start))
			require.NoError(b, fault.mend(leader))
		}
		slices.Sort(took)
		b.ReportMetric(took[rounds/2].Seconds(), fault.name+"-median-s")
		b.ReportMetric(took[rounds-1].Seconds(), fault.name+"-max-s")
	}
	l.check()
	b.ReportMetric(0, "ns/op")
}
