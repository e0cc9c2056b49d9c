package e2e

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/test/testenv"
)

const (
	// disturbances is how many objects are changed on the cluster, one each disturbEvery, for feedback and for drift.
	disturbances = 200
	disturbEvery = 50 * time.Millisecond
	// driftPatience is how long repairs are waited for after the last change.
	driftPatience = 15 * time.Second
	// settling is how long a new agent is left alone before its memory is read.
	settling = 5 * time.Second
	mebibyte = 1 << 20
)

// turn is a new agent, with a cluster name, a namespace and a user of its own.
type turn struct {
	*site
	arena   arena
	process *testenv.Process
	uplink  *testenv.Proxy
	api     *rest.RESTClient
	bundles [][]byte
	// reports has each change of the turn's bundles at the hub.
	reports <-chan report
	stop    func()
}

// report is what the benchmark reads of a bundle.
type report struct {
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Status struct {
		Conditions []struct {
			Type   string `json:"type"`
			Status string `json:"status"`
		} `json:"conditions"`
		ResourceStatus struct {
			Manifests []struct {
				Feedback workv1.StatusFeedbackResult `json:"statusFeedback"`
			} `json:"manifests"`
		} `json:"resourceStatus"`
	} `json:"status"`
	at time.Time
}

func (r report) holds(conditionType string) bool {
	for _, c := range r.Status.Conditions {
		if c.Type == conditionType {
			return c.Status == string(metav1.ConditionTrue)
		}
	}
	return false
}

func (r report) hasFeedback(name string) bool {
	for _, m := range r.Status.ResourceStatus.Manifests {
		if slices.ContainsFunc(m.Feedback.Values, func(v workv1.FeedbackValue) bool { return v.Name == name }) {
			return true
		}
	}
	return false
}

func (a arena) newTurn(who contender, bundles int) *turn {
	t := &turn{site: &site{Sandbox: a.plane.Sandbox(a.t), t: a.t, dir: a.t.TempDir(), hub: a.hub}, arena: a}
	config := filepath.Join(t.dir, "link", "mqtt.yaml")
	t.run("cluster", "add", t.Name, "--out", filepath.Dir(config), "--no-keys="+strconv.FormatBool(who == stock))
	t.uplink = t.proxyFor(config, "")
	for _, app := range newApps(t.Name, bundles) {
		t.bundles = append(t.bundles, app.bundle(t.t, t.Name, t.Name))
	}
	hubConfig, err := a.hub.Config()
	require.NoError(t.t, err)
	t.api = rawClient(t.t, hubConfig)
	t.followHub()

	if who == stock {
		t.process = t.startStockAgent(a.stockBinary, t.Name, config)
	} else {
		t.process = testenv.NewAgent(filepath.Dir(a.ourBinary), t.dir, t.Name, t.User.Kubeconfig, config).Process
		t.manage(t.process)
	}
	t.awaitListed(t.Name + ` .* (Connected|NoHeartbeat)`)
	time.Sleep(settling)
	return t
}

func (t *turn) worksPath() string {
	return pathOf(testenv.Records.GroupVersion().WithResource("manifestworks"), t.Name)
}

func (t *turn) followHub() {
	events, err := t.api.Get().AbsPath(t.worksPath()).Param("watch", "true").Stream(t.t.Context())
	require.NoError(t.t, err)
	reports := make(chan report, 16*len(t.bundles))
	t.reports = reports
	t.stop = testenv.Background(t.t, func(ctx context.Context) error {
		context.AfterFunc(ctx, func() { _ = events.Close() })
		for decoder := jsontext.NewDecoder(events); ; {
			var event struct {
				Object report `json:"object"`
			}
			if err := json.UnmarshalDecode(decoder, &event); ctx.Err() != nil {
				return nil
			} else if err != nil {
				return fmt.Errorf("watch the hub: %w", err)
			}
			event.Object.at = time.Now()
			select {
			case reports <- event.Object:
			case <-ctx.Done():
			}
		}
	})
}

// await returns when each of so many bundles first passed a check, by name.
func (t *turn) await(count int, check func(report) bool) map[string]time.Time {
	passed := map[string]time.Time{}
	for len(passed) < count {
		if r := testenv.Receive(t.t, t.reports); check(r) && passed[r.Metadata.Name].IsZero() {
			passed[r.Metadata.Name] = r.at
		}
	}
	return passed
}

func (t *turn) create(ctx context.Context, i int) error {
	_, err := t.api.Post().AbsPath(t.worksPath()).SetHeader("Content-Type", "application/json").Body(t.bundles[i]).DoRaw(ctx)
	return err
}

func (t *turn) usage() testenv.Usage { return t.arena.usage(t.process) }

func (t *turn) end() {
	t.stop()
	t.process.Kill()
	t.arena.sweep(t.Sandbox, len(t.bundles))
}

// runAgent times single bundles on an agent of their own, since OCM's is slower once it has many to poll.
func (a arena) runAgent(who contender) figures {
	t := a.newTurn(who, singles)
	result := figures{specToApplied: percentile(oneAtATime(func(i int) {
		require.NoError(t.t, t.create(t.t.Context(), i))
		t.await(1, func(r report) bool { return r.Metadata.Name == appName(i) && r.holds(workv1.WorkApplied) })
	}), 50)}
	t.end()

	t = a.newTurn(who, *comparedBundles)
	defer t.end()
	t.converge(result)
	t.rest(result)
	result[feedbackDelay], result[driftRepair] = t.timeFeedback(), t.timeDrift()
	return result
}

func (a arena) runLarge(bundles int) figures {
	t, result := a.newTurn(ours, bundles), figures{}
	defer t.end()
	t.converge(result)
	t.rest(result)
	return result
}

func (t *turn) converge(result figures) {
	count := float64(len(t.bundles))
	requests, bytes := len(t.Requests()), t.uplink.BytesUp()
	before, hub, plane, began := t.usage(), t.arena.usage(t.hub.Process), t.arena.planeCPU(), time.Now()
	inParallel(t.t, len(t.bundles), t.create)
	t.await(len(t.bundles), func(r report) bool { return r.holds(workv1.WorkApplied) && r.holds(workv1.WorkAvailable) })
	result[convergence] = time.Since(began).Seconds()
	result[agentCPU] = (t.usage().CPU - before.CPU).Seconds()
	result[hubCPU], result[planeCPU] = (t.arena.usage(t.hub.Process).CPU - hub.CPU).Seconds(), t.arena.planeCPU()-plane
	result[bytesUp] = float64(t.uplink.BytesUp()-bytes) / count
	result[requestsPerBundle] = float64(len(t.Requests())-requests) / count
	result[emptyMemory] = float64(before.Resident) / mebibyte
}

func (t *turn) rest(result figures) {
	before := len(t.Requests("watch"))
	time.Sleep(*comparedIdle)
	usage := t.usage()
	result[loadedMemory], result[peakMemory] = float64(usage.Resident)/mebibyte, float64(usage.PeakResident)/mebibyte
	result[idleRequests] = float64(len(t.Requests("watch"))-before) / comparedIdle.Minutes()
}

// disturb changes objects at a steady pace, whatever comes of it, and returns when it began with each.
func (t *turn) disturb(change func(i int)) map[string]time.Time {
	began := map[string]time.Time{}
	ticks := time.NewTicker(disturbEvery)
	defer ticks.Stop()
	for i := range min(disturbances, len(t.bundles)) {
		<-ticks.C
		began[appName(i)] = time.Now()
		change(i)
	}
	return began
}

// slowest is the 99th percentile in milliseconds, or infinite if any has not ended.
func slowest(began, ended map[string]time.Time) float64 {
	var times []time.Duration
	for name, at := range began {
		if ended[name].IsZero() {
			return math.Inf(1)
		}
		times = append(times, ended[name].Sub(at))
	}
	return percentile(times, 99)
}

func (t *turn) timeFeedback() float64 {
	began := t.disturb(func(i int) {
		t.Patch(testenv.Deployments, appName(i), `status: {replicas: 1, readyReplicas: 1}`, "status")
	})
	return slowest(began, t.await(len(began), func(r report) bool { return r.hasFeedback("ReadyReplicas") }))
}

// timeDrift edits a ConfigMap, deletes a Secret and scales a Deployment, in turn.
func (t *turn) timeDrift() float64 {
	type repair struct {
		name string
		at   time.Time
	}
	repairs := make(chan repair, 2*disturbances)
	for kind, resource := range appResources {
		head, err := t.Client(resource).List(t.t.Context(), metav1.ListOptions{Limit: 1})
		require.NoError(t.t, err)
		events, err := t.Client(resource).Watch(t.t.Context(), metav1.ListOptions{ResourceVersion: head.GetResourceVersion()})
		require.NoError(t.t, err)
		defer events.Stop()
		go func() {
			seen := map[string]int{}
			for event := range events.ResultChan() {
				object, isObject := event.Object.(*unstructured.Unstructured)
				if !isObject {
					continue
				}
				if seen[object.GetName()]++; seen[object.GetName()] == 2 { // The first is the change itself.
					repairs <- repair{object.GetName(), time.Now()}
					assert.True(t.t, isRepaired(kind, object), "%v", object)
				}
			}
		}()
	}

	began := t.disturb(func(i int) {
		if patch := []string{`data: {mode: edited}`, "", `spec: {replicas: 2}`}[i%3]; patch == "" {
			t.Delete(testenv.Secrets, appName(i))
		} else {
			t.Patch(appResources[i%3], appName(i), patch)
		}
	})
	ended := map[string]time.Time{}
	for timeout := time.After(driftPatience); len(ended) < len(began); {
		select {
		case r := <-repairs:
			ended[r.name] = r.at
		case <-timeout:
			t.process.Kill()
			for _, app := range newApps(t.Name, len(began)) { // The sweep expects every Secret.
				t.ApplyAs("bench", testenv.Secrets, string(app.manifests[1]))
			}
			return math.Inf(1)
		}
	}
	return slowest(began, ended)
}

func isRepaired(kind int, object *unstructured.Unstructured) bool {
	text, err := object.MarshalJSON()
	return err == nil && strings.Contains(string(text), []string{`"mode":"production"`, `"password"`, `"spec":{"progressDeadlineSeconds":600,"replicas":1,`}[kind])
}
