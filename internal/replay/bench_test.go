package replay

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/recording"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/statussync"
	"github.com/spokewire/spokewire/test/fixture"
)

// writeTraffic goes round the bundles. Each gets a new version of a ConfigMap and its status, and every tenth spec comes twice.
func writeTraffic(b *testing.B, events, bundles int) string {
	path := filepath.Join(b.TempDir(), "traffic.jsonl")
	file, err := os.Create(path)
	require.NoError(b, err)
	buffered := bufio.NewWriter(file)
	w, err := recording.NewWriter(buffered, recording.FromBroker, nil)
	require.NoError(b, err)
	write := func(message codec.Message, topic string) {
		if events--; events >= 0 {
			require.NoError(b, w.Write(recording.Line{Event: lineOf(message).Event, Time: fixture.Time, Topic: "sources/hub/clusters/edge1/" + topic}))
		}
	}
	manifest := fixture.ConfigMap("shop", "settings", "some value")
	work, object := fixture.Work("", manifest), statussync.Object{
		Live: fixture.Object(manifest), Meta: workv1.ManifestResourceMeta{Version: "v1", Kind: "ConfigMap", Resource: "configmaps", Namespace: "shop", Name: "settings"},
	}
	for i := 0; events > 0; i++ {
		s := fixture.Spec(fmt.Sprint("shop-", i%bundles), int32(1+i/bundles), work)
		if write(codec.Spec{Spec: s}, "sourceevents"); i%10 == 0 {
			write(codec.Spec{Spec: s}, "sourceevents")
		}
		built := statussync.Build(statussync.Input{Spec: s, Objects: []statussync.Object{object}, Now: fixture.Time})
		write(codec.Status{Agent: "edge1-agent", Status: bundle.Status{Header: s.Header, Sequence: int64(i + 1), Work: built}}, "agentevents")
	}
	require.NoError(b, buffered.Flush())
	require.NoError(b, file.Close())
	return path
}

// BenchmarkReplay reads a file and prints the table. It reports the heap that is live after the last event.
func BenchmarkReplay(b *testing.B) {
	for _, size := range []struct{ events, bundles int }{{100_000, 1000}, {1_000_000, 1000}, {100_000, 10_000}} {
		b.Run(fmt.Sprintf("events=%d/bundles=%d", size.events, size.bundles), func(b *testing.B) {
			path := writeTraffic(b, size.events, size.bundles)
			var memory runtime.MemStats
			for b.Loop() {
				file, err := os.Open(path)
				require.NoError(b, err)
				p := newPlayer(Options{}, Text(io.Discard))
				require.NoError(b, p.play(b.Context(), file))
				runtime.GC()
				runtime.ReadMemStats(&memory)
				require.NoError(b, p.finish(p.report(), file.Close()))
				require.Equal(b, size.events, p.summary.Events)
				require.Zero(b, p.summary.Verdicts["malformed"])
			}
			b.ReportMetric(float64(size.events*b.N)/b.Elapsed().Seconds(), "events/s")
			b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "live-MiB")
		})
	}
}
