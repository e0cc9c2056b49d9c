package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func appName(i int) string { return fmt.Sprint("app-", i) }

// shipApps ships bundles of a Deployment, a ConfigMap and a Secret, with feedback and a CEL rule, and waits until all are healthy.
func (s *site) shipApps(count, replicas int) {
	s.t.Helper()
	options := "manifestConfigs:" + config("deployments.apps", "*",
		`feedbackRules: [{type: WellKnownStatus}], conditionRules: [{type: CEL, condition: Seen, celExpressions: ["hasConditions(object.status)"]}]`)
	for i := range count {
		deployment := strings.NewReplacer("name: web}, spec", "name: "+appName(i)+"}, spec", "app: web", "app: "+appName(i)).Replace(fixture.Deployment(s.Name, replicas))
		s.bundle(s.t, appName(i)).put(options, deployment, s.ConfigMap(appName(i), "1"), s.Manifest("v1 Secret", appName(i), "stringData: {a: a}")).applied()
	}
	for i := range count {
		w := s.bundle(s.t, appName(i))
		w.version = 1
		w.awaitCondition(bundle.ConditionHealthy, metav1.ConditionTrue)
	}
}

// BenchmarkStatus has one agent with 1,000 bundles, each with a Pod.
func BenchmarkStatus(b *testing.B) {
	const bundles = 1000
	s := embeddedSite(b)
	stopKubelet := s.PlayKubelet()
	s.shipApps(bundles, 1)
	stopKubelet()
	pods := s.awaitPods(bundles)

	// Change breaks one Pod after another. It times each from that request to the hub's first watch event
	// that shows the Pod so, and to the one in which the controllers have followed and the bundle names it as the cause.
	b.Run("Change", func(b *testing.B) {
		s.awaitQuiet()
		api := s.bundle(b, "").api
		head, err := api.List(b.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + appName(0)})
		require.NoError(b, err)
		events, err := api.Watch(b.Context(), metav1.ListOptions{ResourceVersion: head.GetResourceVersion()})
		require.NoError(b, err)
		defer events.Stop()
		var seen, reported, requests []time.Duration
		for b.Loop() {
			pod, start := pods[len(reported)], time.Now()
			s.SetStatus(testenv.Pods, pod, `status: {conditions: [{type: Ready, status: "False", reason: ProbeFailed}]}`)
			requests = append(requests, time.Since(start))
			for message := ""; !strings.Contains(message, pod+": ProbeFailed"); {
				text, err := testenv.Receive(b, events.ResultChan()).Object.(*unstructured.Unstructured).MarshalJSON()
				require.NoError(b, err)
				if len(seen) == len(reported) && strings.Contains(string(text), "ProbeFailed") && strings.Contains(string(text), pod) {
					seen = append(seen, time.Since(start))
				}
				message = meta.FindStatusCondition(fixture.Parse[workv1.ManifestWork](string(text)).Status.Conditions, bundle.ConditionHealthy).Message
			}
			reported = append(reported, time.Since(start))
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(percentile(seen, 50), "p50-ms")
		b.ReportMetric(percentile(seen, 99), "p99-ms")
		b.ReportMetric(percentile(reported, 50), "cause-p50-ms")
		b.ReportMetric(percentile(reported, 99), "cause-p99-ms")
		b.ReportMetric(percentile(seen, 50)/percentile(requests, 50), "x-write")
	})

	// Flap changes the last Pod's status 100 times a second, for ten seconds.
	b.Run("Flap", func(b *testing.B) {
		const perRound = 1000 / benchRounds
		s.awaitQuiet()
		sent, changes := s.metric(s.agent, statusesSent), 0
		ticks := time.NewTicker(10 * time.Millisecond)
		defer ticks.Stop()
		for b.Loop() {
			for range perRound {
				<-ticks.C
				changes++
				s.SetStatus(testenv.Pods, pods[bundles-1], fmt.Sprintf(`status: {conditions: [{type: Ready, status: "False", message: "%d"}]}`, changes))
			}
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(changes)/b.Elapsed().Seconds(), "changes/s")
		b.ReportMetric(float64(s.metric(s.agent, statusesSent)-sent)/b.Elapsed().Seconds(), "statuses/s")
	})
}

// awaitQuiet waits until the controllers have finished, which shows as two seconds without a status.
func (s *site) awaitQuiet() {
	s.t.Helper()
	sent, since := -1, time.Now()
	testenv.Eventually(s.t, func(c *assert.CollectT) {
		if now := s.metric(s.agent, statusesSent); now != sent {
			sent, since = now, time.Now()
		}
		assert.Greater(c, time.Since(since), 2*time.Second)
	})
}

// BenchmarkUnmanagedObjects has two agents with 100 bundles each. One has 20,000 other ConfigMaps of 1 KiB in its
// namespace, which it meets first through its watch and then, after a restart, in a list.
func BenchmarkUnmanagedObjects(b *testing.B) {
	const bundles, unmanaged = 100, 20_000
	alone, crowded := embeddedSite(b), embeddedSite(b)
	alone.shipApps(bundles, 0)
	crowded.shipApps(bundles, 0)
	var creating errgroup.Group
	creating.SetLimit(16)
	for i := range unmanaged {
		creating.Go(func() error {
			_, err := crowded.Client(testenv.ConfigMaps).Create(b.Context(), fixture.Object(crowded.ConfigMap(fmt.Sprint("other-", i), strings.Repeat("x", 1024))), metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(b, creating.Wait())

	for _, met := range []string{"Watched", "Listed"} {
		b.Run(met, func(b *testing.B) {
			for _, s := range []*site{alone, crowded} {
				if met == "Listed" {
					require.NoError(b, s.agent.Stop())
					s.start(s.agent.Process)
					s.awaitMetric(s.agent, passesOK, bundles)
				}
				// The repair shows that the agent's watch has got past all the others.
				repaired := s.metric(s.agent, repairs)
				s.Patch(testenv.ConfigMaps, appName(0), `data: {value: edited}`)
				s.awaitMetric(s.agent, repairs, repaired+1)
			}
			idle(b, 10*time.Second)
			const resident, megabyte = "process_resident_memory_bytes", 1e6
			without, with := float64(alone.metric(alone.agent, resident)), float64(crowded.metric(crowded.agent, resident))
			require.Positive(b, min(without, with))
			b.ReportMetric(without/megabyte, "alone-MB")
			b.ReportMetric((with-without)/megabyte, "added-MB")
			b.ReportMetric(with/without, "x-alone")
		})
	}
}

// benchRounds is what "make bench-parts" asks for.
const benchRounds = 200

// idle spreads a time in which nothing is done over the rounds.
func idle(b *testing.B, d time.Duration) {
	b.Helper()
	for b.Loop() {
		time.Sleep(d / benchRounds)
	}
	b.ReportMetric(0, "ns/op")
}
