package statussync_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/statussync"
	"github.com/spokewire/spokewire/test/fixture"
)

// thing returns an object of a kind such as "v1 Pod". Body has its fields beside the metadata, in block or flow style.
func thing(kind, body string) string {
	apiVersion, kind, _ := strings.Cut(kind, " ")
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a}, %s}", apiVersion, kind, body)
}

// say returns a condition as "STATUS REASON: MESSAGE", or "none".
func say(conditions []metav1.Condition, conditionType string) string {
	if c := meta.FindStatusCondition(conditions, conditionType); c != nil {
		return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
	}
	return "none"
}

func first(status workv1.ManifestWorkStatus) []metav1.Condition {
	return status.ResourceStatus.Manifests[0].Conditions
}

func TestHealthOfOneObject(t *testing.T) {
	const crashing = `status: {phase: Running, containerStatuses: [{name: web, state: {waiting: {reason: CrashLoopBackOff, message: back-off 10s}},
		lastState: {terminated: {reason: OOMKilled, exitCode: 137, message: hunter2}}}]}`
	for _, tc := range []struct{ kind, body, want string }{
		{"v1 Pod", ``, `^False InProgress: Pod phase not available$`},
		{"v1 Pod", fixture.PodReady, `^True Current: Pod is Ready$`},
		{"v1 Pod", fixture.PodSucceeded, `^True Current`},
		{"v1 Pod", fixture.PodFailed, `^False Failed: .*container web: Error \(exit code 3\)$`},
		{"v1 Pod", `status: {phase: Failed, reason: Evicted, message: low on memory}`, `^False Failed: .*Evicted: low on memory$`},
		{"v1 Pod", fixture.PodCannotPull, `^False InProgress: .*ImagePullBackOff: Back-off pulling`},
		{"v1 Pod", crashing, `^False Failed: .*CrashLoopBackOff: OOMKilled \(exit code 137\)$`},
		{"v1 Pod", `status: {phase: Pending, initContainerStatuses: [{name: setup, state: {waiting: {reason: ErrImagePull}}}]}`, `container setup: ErrImagePull$`},
		{"v1 Pod", `status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: no nodes}]}`, `^False Failed: .*Unschedulable: no nodes$`},
		{"batch/v1 Job", `status: {startTime: "2026-01-01T00:00:00Z", active: 1}`, `^False InProgress`},
		{"batch/v1 Job", jobComplete, `^True Current`},
		{"batch/v1 Job", jobFailed, `^False Failed: .*BackoffLimitExceeded`},
		{"v1 Service", `spec: {type: LoadBalancer, clusterIP: 10.0.0.1}`, `^False InProgress: The load balancer has no address`},
		{"v1 Service", `spec: {type: LoadBalancer, clusterIP: 10.0.0.1}, status: {loadBalancer: {ingress: [{ip: 10.0.0.2}]}}`, `^True Current`},
		{"apps/v1 StatefulSet", `spec: {replicas: 2, updateStrategy: {type: OnDelete}}, status: {readyReplicas: 1}`, `^False InProgress: Ready: 1/2`},
		{"apps/v1 Deployment", `status: {conditions: [{type: ReplicaFailure, status: "True", reason: FailedCreate, message: exceeded quota}]}`, `FailedCreate: exceeded quota$`},
		{"apps/v1 Deployment", `status: {conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]}`, `^False Failed`},
		{"v1 ConfigMap", ``, `^True Current`},
		{"example.com/v1 Widget", ``, `^True Current`},
		{"example.com/v1 Widget", `status: {conditions: [{type: Ready, status: "False", message: no disk}]}`, `^False InProgress: no disk$`},
		{"example.com/v1 Widget", `status: {conditions: [{type: Stalled, status: "True", message: no disk}]}`, `^False Failed: no disk$`},
		{"example.com/v1 Widget", `status: {conditions: 7}`, `^Unknown Unknown: Its status cannot be read`},
	} {
		assert.Regexp(t, tc.want, say(first(statussync.Build(input(thing(tc.kind, tc.body), ""))), "Healthy"), "%s %s", tc.kind, tc.body)
	}

	leaving := `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, deletionTimestamp: "2026-01-01T00:00:00Z", finalizers: [example.com/hold]}}`
	assert.Regexp(t, `^False Terminating: .*finalizer example.com/hold`, say(first(statussync.Build(input(leaving, ""))), "Healthy"))
}

func TestABundleIsAsHealthyAsItsWorstObject(t *testing.T) {
	in := input(thing("v1 Pod", fixture.PodReady), "")
	assert.Equal(t, "True Current: Every object is healthy", say(statussync.Build(in).Conditions, "Healthy"))
	for i, body := range []string{fixture.PodCannotPull, fixture.PodFailed} {
		in.Objects = append(in.Objects, input(thing("v1 Pod", body), "").Objects...)
		in.Objects[i+1].Meta.Name = fmt.Sprint("pod-", i)
	}
	status := statussync.Build(in)
	assert.Regexp(t, `^False Failed: 2 of 3 manifests, the first being Pod pod-1: .*exit code 3`, say(status.Conditions, "Healthy"))
	assert.Regexp(t, `^True`, say(status.Conditions, "Available"), "its meaning stays")
}

func TestWhatIsNotKnownIsNeverHealthy(t *testing.T) {
	failure := errors.New("boom")
	for name, change := range map[string]func(*statussync.Input){
		"the old object stands": func(in *statussync.Input) { in.Objects[0].ApplyErr = failure },
		"the pass failed":       func(in *statussync.Input) { in.Err = failure },
		"the read failed":       func(in *statussync.Input) { in.Objects[0].Live, in.Objects[0].ReadErr = nil, failure },
		"it may not be shown":   func(in *statussync.Input) { in.Objects[0].HideContent = true },
	} {
		in := input(thing("v1 Pod", fixture.PodReady), "")
		change(&in)
		assert.Regexp(t, `^Unknown Unknown`, say(statussync.Build(in).Conditions, "Healthy"), name)
	}

	healthy := statussync.Build(input(thing("v1 Pod", fixture.PodReady), ""))
	unobserved := statussync.Unobserved(healthy, failure, fixture.Time)
	assert.Equal(t, "Unknown Unknown: boom", say(unobserved.Conditions, "Healthy"))
	assert.Equal(t, "Unknown Unknown: boom", say(first(unobserved), "Healthy"))
	assert.True(t, fixture.Holds(unobserved.Conditions, "Applied", 7))
	assert.True(t, fixture.Holds(healthy.Conditions, "Healthy", 7), "the previous status is not changed")
}

func TestEveryConditionCarriesTheVersionThatWasEvaluated(t *testing.T) {
	in := withRules(thing("v1 Pod", fixture.PodReady), fixture.CompleteRule)
	in.Previous = statussync.Build(in)
	in.Spec.Version++
	status := statussync.Build(in)
	require.Len(t, first(status), 5)
	for _, c := range append(status.Conditions, first(status)...) {
		assert.EqualValues(t, 8, c.ObservedGeneration, c.Type)
	}
}

func TestTreesOnTheWireAreBounded(t *testing.T) {
	family := func(kind string, count int, below []statussync.Health) (all []statussync.Health) {
		for i := range count {
			object := fixture.Object(thing(kind, ""))
			object.SetName(fmt.Sprint("n-", i))
			all = append(all, statussync.Health{Status: statussync.InProgress, Message: strings.Repeat("x", 5000), Object: object, Generated: below})
		}
		return all
	}
	replicaSets := family("apps/v1 ReplicaSet", 6, family("v1 Pod", 500, nil))
	in := input(deployment, "")
	one := in.Objects[0]
	in.Objects = nil
	for i := range 100 {
		health := statussync.Health{Status: statussync.Current, Object: one.Live, Generated: replicaSets}
		if i == 99 {
			health.Status = statussync.Failed
		}
		one.Meta.Name = fmt.Sprint(i)
		one.Reading = &statussync.Reading{Health: health}
		in.Objects = append(in.Objects, one)
	}

	manifests, size := statussync.Build(in).ResourceStatus.Manifests, 0
	for _, m := range manifests {
		size += len(meta.FindStatusCondition(m.Conditions, bundle.ConditionTree).Message)
	}
	assert.Less(t, size, 66<<10)
	failed, err := bundle.TreeOf(manifests[99])
	require.NoError(t, err)
	require.Len(t, failed.Objects, 4, "the failed one has the first claim")
	assert.Equal(t, []int{2, 12, 488, 500}, []int{failed.Omitted, len(failed.Objects[0].Objects), failed.Objects[0].Omitted, failed.Objects[1].Omitted})
	assert.Equal(t, "n-0", failed.Objects[0].Objects[0].Name)
	last, err := bundle.TreeOf(manifests[98])
	require.NoError(t, err)
	assert.Equal(t, bundle.Tree{Omitted: 6}, last)
}
