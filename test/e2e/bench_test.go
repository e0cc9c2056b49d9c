package e2e

import (
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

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

// BenchmarkDriftRepair edits a ConfigMap and a Deployment and deletes a Secret, in one of 100
// bundles in turn. It times each from the request to the watch event that shows the repair.
// Past 500 rounds it would measure the backoff against a controller that keeps fighting.
func BenchmarkDriftRepair(b *testing.B) {
	const bundles = 100
	s := embeddedSite(b)
	options := "manifestConfigs:" + config("deployments.apps", "*", "updateStrategy: {type: ServerSideApply, serverSideApply: {force: true}}")
	for i := range bundles {
		name := fmt.Sprint("app-", i)
		s.bundle(b, name).put(options, s.ConfigMap(name, "ours"), s.Manifest("v1 Secret", name, "stringData: {a: a}"),
			strings.ReplaceAll(fixture.Deployment(s.Name, 0), "web", name)).applied()
	}

	var repaired, requests []time.Duration
	for round := 0; b.Loop(); round++ {
		name := fmt.Sprint("app-", round%bundles)
		for resource, patch := range map[schema.GroupVersionResource]string{
			testenv.ConfigMaps: `data: {value: edited}`, testenv.Deployments: `spec: {replicas: 1}`, testenv.Secrets: "",
		} {
			before := s.Get(resource, name)
			events, err := s.Client(resource).Watch(b.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: before.GetResourceVersion()})
			require.NoError(b, err)
			start := time.Now()
			if patch == "" {
				s.Delete(resource, name)
			} else {
				s.Patch(resource, name, patch)
			}
			requests = append(requests, time.Since(start))
			for drifted, isBack := false, false; !drifted || !isBack; drifted = drifted || !isBack {
				event := testenv.Receive(b, events.ResultChan())
				now := event.Object.(*unstructured.Unstructured).Object
				isBack = event.Type != watch.Deleted && reflect.DeepEqual([]any{now["data"], now["spec"]}, []any{before.Object["data"], before.Object["spec"]})
			}
			repaired = append(repaired, time.Since(start))
			events.Stop()
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(percentile(repaired, 50), "p50-ms")
	b.ReportMetric(percentile(repaired, 99), "p99-ms")
	b.ReportMetric(percentile(repaired, 50)/percentile(requests, 50), "x-edit")
}

// BenchmarkFirstApply counts the agent's writes, at the API server, for new bundles of ten objects.
func BenchmarkFirstApply(b *testing.B) {
	const size = 10
	for _, strategy := range []string{"Update", "ServerSideApply", "CreateOnly"} {
		b.Run(strategy, func(b *testing.B) {
			s := embeddedSite(b)
			before, bundles := len(s.Writes()), 0
			for ; b.Loop(); bundles++ {
				var manifests []string
				for i := range size {
					manifests = append(manifests, s.ConfigMap(fmt.Sprint(bundles, "-", i), "1"))
				}
				s.bundle(b, fmt.Sprint("app-", bundles)).put(fixture.Strategy("type: "+strategy), manifests...).applied()
			}
			writes := s.Writes()[before:]
			ofRecords := strings.Count(strings.Join(writes, "\n"), "/appliedmanifestworks/")
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(len(writes)-ofRecords)/float64(size*bundles), "writes/object")
			b.ReportMetric(float64(ofRecords)/float64(bundles), "record-writes/bundle")
		})
	}
}
