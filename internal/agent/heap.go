package agent

import (
	"context"
	"runtime"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"time"
)

const (
	// calmFor is how long no bundle must have been worked on for a burst to be over.
	calmFor = 2 * time.Second
	// leastBurstBytes keeps a trickle of small changes from forcing a collection each.
	leastBurstBytes = 8 << 20
)

// shrinkAfterBursts gives back the memory that a burst of work has taken, which the runtime alone keeps for minutes.
func (a *Agent) shrinkAfterBursts(ctx context.Context, calm <-chan time.Time) {
	for shrunkAt := uint64(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-calm:
			// The cost of a collection goes by what is live, so the bar does too.
			if allocated, live := heapFigures(); allocated-shrunkAt > max(leastBurstBytes, live) {
				a.state.dropPages()
				runtime.GC() // Pools take two collections to empty.
				debug.FreeOSMemory()
				shrunkAt = allocated
			}
		}
	}
}

func heapFigures() (allocated, live uint64) {
	samples := []runtimemetrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	runtimemetrics.Read(samples)
	return samples[0].Value.Uint64(), samples[1].Value.Uint64()
}
