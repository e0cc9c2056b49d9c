package statussync_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/pkg/statussync"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// cluster has no controllers: each test writes every status itself.
var cluster *testenv.ControlPlane

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, testenv.Options{}, &cluster)) }

func ExampleWatch() {
	ctx := context.Background()
	client, err := kube.NewClient(cluster.Admin.Config)
	if err != nil {
		panic(err)
	}
	web, err := client.Resolve(ctx, schema.FromAPIVersionAndKind("apps/v1", "Deployment"), "default", "web")
	if err != nil {
		panic(err)
	}

	for event := range statussync.Watch(ctx, client, []kube.Ref{web}, kube.WatchOptions{}) {
		if event.Type == statussync.Synced {
			fmt.Println("watching")
			_, err = client.For(web).Create(ctx, fixture.Object(fixture.Deployment("default", 2)), metav1.CreateOptions{})
		} else if fmt.Println(event.Ref, event.Status, event.Explain()); event.Status != statussync.NotFound {
			err = client.For(web).Delete(ctx, web.Name, metav1.DeleteOptions{})
		} else {
			break
		}
		if err != nil {
			panic(err)
		}
	}
	// Output:
	// watching
	// deployments.apps default/web InProgress Replicas: 0/2
	// deployments.apps default/web NotFound Resource not found
}

// The states of the scenarios, as they are reported. A real server makes a new Pod Pending.
const (
	p0       = "Pod test InProgress (Pod is in the Pending phase)"
	p1       = "Pod test Current (Pod is Ready)"
	r1       = "ReplicaSet nginx-1 InProgress (Labelled: 0/1)"
	r2       = "ReplicaSet nginx-1 InProgress (Available: 0/1)"
	r3       = "ReplicaSet nginx-1 Current (ReplicaSet is available. Replicas: 1)"
	dep1     = "Deployment nginx InProgress (Replicas: 0/1)"
	dep2     = "Deployment nginx InProgress (Available: 0/1)"
	dep3     = "Deployment nginx Current (Deployment is available. Replicas: 1)"
	notFound = "NotFound (Resource not found)"
)

func over(parent, child string) string { return parent + "[" + child + "]" }

func render(h statussync.Health) string {
	text := fmt.Sprintf("%s (%s)", h.Status, h.Message)
	if h.Object != nil {
		text = h.Object.GetKind() + " " + h.Object.GetName() + " " + text
	}
	for _, child := range h.Generated {
		text = over(text, render(child))
	}
	return text
}

// stream is a running Watch.
type stream struct {
	*testenv.Sandbox
	t      *testing.T
	events chan statussync.Event
}

func newSandbox(t *testing.T) *testenv.Sandbox {
	t.Helper()
	t.Parallel()
	return cluster.Sandbox(t)
}

func refIn(s *testenv.Sandbox, resource schema.GroupVersionResource, name string) kube.Ref {
	return kube.Ref{GroupVersionResource: resource, Namespace: s.Name, Name: name}
}

// watch returns after the sync marker. At the test's end, cancelling must close the stream with no event left over.
func watch(t *testing.T, s *testenv.Sandbox, scope kube.Scope, refs ...kube.Ref) stream {
	t.Helper()
	client, err := kube.NewClient(s.User.Config)
	require.NoError(t, err)
	w := stream{s, t, make(chan statussync.Event, 100)}
	t.Cleanup(func() { assert.Empty(t, w.events) })
	testenv.Background(t, func(ctx context.Context) error {
		for event := range statussync.Watch(ctx, client, refs, kube.WatchOptions{Scope: scope}) {
			w.events <- event
		}
		return nil
	})
	require.Equal(t, statussync.Event{Type: statussync.Synced}, testenv.Receive(t, w.events))
	return w
}

func (w stream) next(kind statussync.EventType, want string) statussync.Event {
	w.t.Helper()
	event := testenv.Receive(w.t, w.events)
	require.Equal(w.t, want, render(event.Health))
	require.Equal(w.t, kind, event.Type)
	return event
}

func (w stream) changed(want string) statussync.Event {
	w.t.Helper()
	return w.next(statussync.Changed, want)
}

// beneath takes the event for a child's change. Watches of two resources have no common order, so a step waits for it.
func (w stream) beneath(want string) {
	w.t.Helper()
	w.next(statussync.TreeChanged, want)
}

func createPod(s *testenv.Sandbox, name string) {
	s.Create(testenv.Pods, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: nginx}}, spec: {%s}}`, name, fixture.PodSpec))
}

func createWorkload(s *testenv.Sandbox, resource schema.GroupVersionResource, kind, name string) {
	s.Create(resource, fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s, labels: {app: nginx}},
		spec: {replicas: 1, selector: {matchLabels: {app: nginx}}, template: {metadata: {labels: {app: nginx}}, spec: {%s}}}}`, kind, name, fixture.PodSpec))
}

func setReplicaSet(s *testenv.Sandbox, made, ready int) {
	s.SetStatus(testenv.ReplicaSets, "nginx-1",
		fmt.Sprintf(`status: {observedGeneration: 1, replicas: %d, fullyLabeledReplicas: %[1]d, readyReplicas: %d, availableReplicas: %[2]d}`, made, ready))
}

func setDeployment(s *testenv.Sandbox, made, ready int64) {
	s.SetStatus(testenv.Deployments, "nginx", fixture.DeploymentStatus(1, made, ready))
}

func TestW1Pod(t *testing.T) {
	s := newSandbox(t)
	w := watch(t, s, kube.ScopeAuto, refIn(s, testenv.Pods, "test"))
	createPod(s, "test")
	w.changed(p0)
	s.SetStatus(testenv.Pods, "test", fixture.PodReady)
	event := w.changed(p1)
	assert.Equal(t, refIn(s, testenv.Pods, "test"), event.Ref)
	assert.Equal(t, s.Get(testenv.Pods, "test"), event.Object)
}

func TestW2ReplicaSet(t *testing.T) {
	s := newSandbox(t)
	w := watch(t, s, kube.ScopeAuto, refIn(s, testenv.ReplicaSets, "nginx-1"))
	createWorkload(s, testenv.ReplicaSets, "ReplicaSet", "nginx-1")
	w.changed(r1)
	setReplicaSet(s, 0, 0)
	w.changed(r1)

	createPod(s, "test")
	w.beneath(over(r1, p0))
	setReplicaSet(s, 1, 0)
	w.changed(over(r2, p0))

	s.SetStatus(testenv.Pods, "test", fixture.PodReady)
	w.beneath(over(r2, p1))
	setReplicaSet(s, 1, 1)
	w.changed(over(r3, p1))
}

func TestW3Deployment(t *testing.T) {
	s := newSandbox(t)
	w := watch(t, s, kube.ScopeAuto, refIn(s, testenv.Deployments, "nginx"))
	createWorkload(s, testenv.Deployments, "Deployment", "nginx")
	w.changed(dep1)

	createWorkload(s, testenv.ReplicaSets, "ReplicaSet", "nginx-1")
	w.beneath(over(dep1, r1))
	setReplicaSet(s, 0, 0)
	w.beneath(over(dep1, r1))
	setDeployment(s, 0, 0)
	w.changed(over(dep1, r1))

	createPod(s, "test")
	w.beneath(over(dep1, over(r1, p0)))
	setReplicaSet(s, 1, 0)
	w.beneath(over(dep1, over(r2, p0)))
	setDeployment(s, 1, 0)
	w.changed(over(dep2, over(r2, p0)))

	s.SetStatus(testenv.Pods, "test", fixture.PodReady)
	w.beneath(over(dep2, over(r2, p1)))
	setReplicaSet(s, 1, 1)
	w.beneath(over(dep2, over(r3, p1)))
	setDeployment(s, 1, 1)
	w.changed(over(dep3, over(r3, p1)))
}

func TestW4Deletion(t *testing.T) {
	s := newSandbox(t)
	w := watch(t, s, kube.ScopeAuto, refIn(s, testenv.Deployments, "nginx"))
	createPod(s, "test")
	s.SetStatus(testenv.Pods, "test", fixture.PodReady)
	createWorkload(s, testenv.ReplicaSets, "ReplicaSet", "nginx-1")
	setReplicaSet(s, 1, 1)
	createWorkload(s, testenv.Deployments, "Deployment", "nginx")
	w.changed(over(dep1, over(r3, p1))) // A real server drops the status of a new object.
	setDeployment(s, 1, 1)
	w.changed(over(dep3, over(r3, p1)))

	s.Delete(testenv.Pods, "test")
	for left := over(dep3, r3); ; { // The server marks a Pod before it removes it.
		if event := testenv.Receive(t, w.events); assert.Equal(t, statussync.TreeChanged, event.Type) && render(event.Health) == left {
			break
		}
	}
	s.Delete(testenv.ReplicaSets, "nginx-1")
	w.beneath(dep3)
	s.Delete(testenv.Deployments, "nginx")
	w.changed(notFound)
}

func TestW5ToW7Scopes(t *testing.T) {
	for name, tc := range map[string]struct {
		scope        kube.Scope
		watchesWhole bool
	}{"W5 automatic": {kube.ScopeAuto, false}, "W6 root": {kube.ScopeRoot, true}, "W7 namespace": {kube.ScopeNamespace, false}} {
		t.Run(name, func(t *testing.T) {
			two, three := newSandbox(t), cluster.Sandbox(t)
			w := watch(t, two, tc.scope, refIn(two, testenv.Pods, "pod-2"), refIn(three, testenv.Pods, "pod-3"))
			named := func(state, name string) string { return strings.Replace(state, "test", name, 1) }
			createPod(two, "pod-2")
			w.changed(named(p0, "pod-2"))
			createPod(three, "pod-3")
			w.changed(named(p0, "pod-3"))
			two.SetStatus(testenv.Pods, "pod-2", fixture.PodReady)
			w.changed(named(p1, "pod-2"))
			three.SetStatus(testenv.Pods, "pod-3", fixture.PodReady)
			w.changed(named(p1, "pod-3"))

			want := []string{"/api/v1/namespaces/" + two.Name + "/pods", "/api/v1/namespaces/" + three.Name + "/pods"}
			if tc.watchesWhole {
				want = []string{"/api/v1/pods"}
			}
			assert.ElementsMatch(t, want, slices.Compact(two.Watches()))
		})
	}
}

func TestWhatExistsIsReportedAfterTheMarker(t *testing.T) {
	s := newSandbox(t)
	createPod(s, "test")
	watch(t, s, kube.ScopeAuto, refIn(s, testenv.Pods, "missing"), refIn(s, testenv.Pods, "test")).changed(p0)
}

func TestWithoutTheRightToPodsHealthSaysWhatItLacks(t *testing.T) {
	s := newSandbox(t)
	s.Limit(`{apiGroups: [apps], resources: [replicasets], verbs: [get, list, watch]}`, "")
	createPod(s, "test")
	createWorkload(s, testenv.ReplicaSets, "ReplicaSet", "nginx-1")
	event := watch(t, s, kube.ScopeAuto, refIn(s, testenv.ReplicaSets, "nginx-1")).changed(r1)
	assert.Regexp(t, `Labelled: 0/1; cannot read its pods: .*forbidden`, event.Explain())
}

func TestATreeHasOnlyWhatTheObjectControlsAndTheWorstFirst(t *testing.T) {
	s := newSandbox(t)
	createWorkload(s, testenv.ReplicaSets, "ReplicaSet", "nginx-1")
	for name, status := range map[string]string{
		"a-ready": fixture.PodReady, "b-pending": `status: {}`, "c-failed": fixture.PodFailed, "d-stuck": fixture.PodCannotPull, "e-foreign": fixture.PodCannotPull,
	} {
		createPod(s, name)
		s.SetStatus(testenv.Pods, name, status)
	}
	s.Patch(testenv.Pods, "e-foreign", `metadata: {ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: other, uid: other, controller: true}]}`)
	s.Create(testenv.Pods, s.Manifest("v1 Pod", "f-unlabelled", "spec: {"+fixture.PodSpec+"}"))

	event := testenv.Receive(t, watch(t, s, kube.ScopeAuto, refIn(s, testenv.ReplicaSets, "nginx-1")).events)
	var names []string
	for _, pod := range event.Generated {
		names = append(names, pod.Object.GetName())
	}
	assert.Equal(t, []string{"d-stuck", "c-failed", "b-pending", "a-ready"}, names)
	assert.Equal(t, `Labelled: 0/1; Pod d-stuck: container web: ImagePullBackOff: Back-off pulling image "web"`, event.Explain())
}
