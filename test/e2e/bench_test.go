package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// BenchmarkApplyAndWait changes one ConfigMap in turn through "hub apply --wait", through
// "kubectl apply" straight to the spoke, and with one request from a running client.
func BenchmarkApplyAndWait(b *testing.B) {
	s := embeddedSite(b)
	kubectl, err := testenv.Find(testenv.Kubectl)
	require.NoError(b, err)
	ways := []struct {
		name  string
		write func(file, manifest string) error
		times []time.Duration
	}{
		{name: "hub", write: func(file, _ string) error {
			_, err := s.try("apply", "--wait", "--cluster", fixture.Cluster, "--name", "shop", "-f", file)
			return err
		}},
		{name: "kubectl", write: func(file, _ string) error {
			return exec.CommandContext(b.Context(), kubectl, "--kubeconfig", s.User.Kubeconfig, "--cache-dir", s.dir, "apply", "--server-side", "-f", file).Run()
		}},
		{name: "request", write: func(_, manifest string) error {
			_, err := s.Client(testenv.ConfigMaps).Apply(b.Context(), "request", fixture.Object(manifest), metav1.ApplyOptions{FieldManager: "bench"})
			return err
		}},
	}

	for round := 0; b.Loop(); round++ {
		for i, way := range ways {
			manifest := s.ConfigMap(way.name, fmt.Sprint(round))
			file := s.file("manifest.yaml", "---\n"+manifest)
			start := time.Now()
			require.NoError(b, way.write(file, manifest))
			ways[i].times = append(ways[i].times, time.Since(start))
		}
	}

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(percentile(ways[0].times, 50), "hub-p50-ms")
	b.ReportMetric(percentile(ways[0].times, 100), "hub-max-ms")
	for _, way := range ways[1:] {
		b.ReportMetric(percentile(ways[0].times, 50)/percentile(way.times, 50), "x-"+way.name)
	}
}

// percentile is in milliseconds.
func percentile(times []time.Duration, p int) float64 {
	return slices.Sorted(slices.Values(times))[(len(times)-1)*p/100].Seconds() * 1000
}
