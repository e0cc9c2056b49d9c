package hub

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// minHeapGrowth is how much the hub may always allocate between two garbage collections.
	minHeapGrowth    = 48 << 20
	defaultGCPercent = 100
)

// CollectGarbageRarely is for a process that serves a hub, and does nothing if GOGC is set. Go collects whenever the
// heap has doubled, which for a small one is many times a second under load. A large heap keeps that rule.
func CollectGarbageRarely() {
	if os.Getenv("GOGC") == "" {
		tuneCollector(defaultGCPercent)
	}
}

// tuneCollector runs again after each collection.
func tuneCollector(current int) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(samples)
	var inUse uint64
	for _, sample := range samples {
		inUse += sample.Value.Uint64()
	}
	percent := gcPercent(inUse)
	if percent != current { // Setting it stops the world.
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), tuneCollector, percent)
}

func gcPercent(inUse uint64) int {
	// Go takes a smaller heap for one of this size.
	const leastCounted = 4 << 20
	return max(defaultGCPercent, int(100*minHeapGrowth/max(inUse, leastCounted))) //nolint:gosec // It is at most 1,200.
}
