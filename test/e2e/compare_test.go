package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

var (
	comparedBundles = flag.Int("bundles", 1000, "the work of BenchmarkCompare")
	comparedScale   = flag.Int("scale", 10, "BenchmarkCompare ends with a run of this many times the work; 0 leaves that out")
	comparedIdle    = flag.Duration("idle", time.Minute, "how long BenchmarkCompare leaves each agent alone")
)

// arena is the one control plane and the one hub, with its broker, on which the contenders take turns.
type arena struct {
	*site
	plane *testenv.ControlPlane
	// stockBinary is "" if OCM's agent does not take part.
	ourBinary, stockBinary string
}

// BenchmarkCompare prints the table of docs/performance.md, which has the method. Each iteration is one round of all contenders.
func BenchmarkCompare(b *testing.B) {
	a := arena{ourBinary: shippedAgent(b), stockBinary: os.Getenv("OCM_WORK_AGENT")}
	a.site, a.plane = newSiteApart(b)
	a.startHub("")
	a.ApplyAs("operator", testenv.CRDs, stockCRD(b, stockRecordCRD))
	a.warmUp()

	results := table{}
	for b.Loop() {
		results.add(floor, a.runFloor(*comparedBundles, true))
		results.add(ours, a.runAgent(ours))
		if a.stockBinary != "" {
			results.add(stock, a.runAgent(stock))
		}
		hub, kube := hubWrites(b)
		results.add(ours, figures{hubWriteRate: hub})
		results.add(stock, figures{hubWriteRate: kube})
	}
	results.add(ours, figures{binarySize: strippedSize(b, a.ourBinary)})
	if a.stockBinary != "" {
		results.add(stock, figures{binarySize: strippedSize(b, a.stockBinary)})
	}
	fmt.Printf("\n%d bundles, %d round(s): the median, and the lowest and the highest\n\n%s", *comparedBundles, b.N, results.compared())
	if a.stockBinary == "" {
		fmt.Println("\nSet OCM_WORK_AGENT to the \"work\" binary of Open Cluster Management for the targets that depend on it.")
	}

	if bundles := *comparedBundles * *comparedScale; bundles > 0 {
		large := table{}
		large.add(floor, a.runFloor(bundles, false))
		large.add(ours, a.runLarge(bundles))
		fmt.Printf("\n%d bundles, once\n\n%s", bundles, large.grownFrom(results, float64(*comparedScale)))
	}
	b.ReportMetric(0, "ns/op")
}

// warmUp spares the first contender the API server's first use of each kind.
func (a arena) warmUp() {
	testenv.Eventually(a.t, func(c *assert.CollectT) {
		_, err := a.records()
		assert.NoError(c, err)
	})
	a.runFloor(100, true)
}

// shippedAgent builds as "make dist" does.
func shippedAgent(b *testing.B) string {
	b.Helper()
	binary := filepath.Join(b.TempDir(), "agent")
	build := exec.CommandContext(b.Context(), "go", "build", "-trimpath", "-ldflags", "-s -w", "-o", binary, module+"/cmd/agent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	require.NoError(b, err, "%s", output)
	return binary
}

// strippedSize is in megabytes.
func strippedSize(b *testing.B, binary string) float64 {
	b.Helper()
	stripped := filepath.Join(b.TempDir(), "stripped")
	output, err := exec.CommandContext(b.Context(), "strip", "-o", stripped, binary).CombinedOutput()
	require.NoError(b, err, "%s", output)
	info, err := os.Stat(stripped)
	require.NoError(b, err)
	return float64(info.Size()) / 1e6
}
