package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const loadWriters, loadPace = 3, 100 * time.Millisecond

// edit is one state of a bundle, whose ConfigMap has its name and a value that no other write has.
type edit struct {
	bundle, value string
	version, seq  int64
}

// load has writers and watchers that go from replica to replica, and watches what reaches the spoke.
type load struct {
	*replicated
	clients     []dynamic.ResourceInterface
	stopWriters []func()

	mu           sync.Mutex
	acknowledged []edit
	// watched has what each watcher has seen, and applied the values of each ConfigMap on the spoke.
	watched [][]edit
	applied map[string][]string
}

func (r *replicated) startLoad() *load {
	r.t.Helper()
	l := &load{replicated: r, watched: make([][]edit, len(r.replicas)), applied: map[string][]string{}}
	for _, h := range r.replicas {
		config, err := h.Config()
		require.NoError(r.t, err)
		config.QPS = -1
		l.clients = append(l.clients, dynamic.NewForConfigOrDie(config).Resource(v1alpha1.BundleKind.GroupVersion().WithResource("manifestworks")).Namespace(fixture.Cluster))
	}
	onSpoke, err := dynamic.NewForConfigOrDie(cluster.Admin.Config).Resource(testenv.ConfigMaps).Namespace(r.Name).Watch(r.t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(r.t, err)
	testenv.Background(r.t, func(context.Context) error {
		for e := range onSpoke.ResultChan() {
			if o, ok := e.Object.(*unstructured.Unstructured); ok {
				value, _, _ := unstructured.NestedString(o.Object, "data", "value")
				l.locked(func() { l.applied[o.GetName()] = append(l.applied[o.GetName()], value) })
			} else if r.t.Context().Err() == nil {
				return fmt.Errorf("the watch on the spoke has failed: %v", e.Object)
			}
		}
		return nil
	})
	for i := range r.replicas {
		testenv.Background(r.t, func(ctx context.Context) error { return l.watch(ctx, i) })
	}
	for i := range loadWriters {
		l.stopWriters = append(l.stopWriters, testenv.Background(r.t, func(ctx context.Context) error { return l.write(ctx, i) }))
	}
	return l
}

func (l *load) locked(use func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	use()
}

func editOf(o *unstructured.Unstructured) edit {
	e := edit{bundle: o.GetName(), version: o.GetGeneration()}
	e.seq, _ = strconv.ParseInt(o.GetResourceVersion(), 10, 64)
	manifests, _, _ := unstructured.NestedSlice(o.Object, "spec", "workload", "manifests")
	e.value, _, _ = unstructured.NestedString(manifests[0].(map[string]any), "data", "value")
	return e
}

func (l *load) write(ctx context.Context, writer int) error {
	name := fmt.Sprint("app", writer)
	for n, pace := 0, time.Tick(loadPace); ctx.Err() == nil; n++ {
		work := fixture.ManifestWork(fixture.Cluster, name, fixture.Work("", fixture.ConfigMap(l.Name, name, fmt.Sprint("write ", n))))
		work.SetGroupVersionKind(v1alpha1.BundleKind)
		body, err := json.Marshal(work)
		if err != nil {
			return err
		}
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		stored, err := l.clients[(writer+n)%len(l.clients)].Patch(attempt, name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: "load"})
		if cancel(); err == nil {
			l.locked(func() { l.acknowledged = append(l.acknowledged, editOf(stored)) })
		}
		<-pace
	}
	return nil
}

// watch resumes at the next replica whenever a stream ends.
func (l *load) watch(ctx context.Context, watcher int) error {
	for n, cursor, pace := watcher, "1", time.Tick(loadPace); ctx.Err() == nil; n++ {
		if stream, err := l.clients[n%len(l.clients)].Watch(ctx, metav1.ListOptions{ResourceVersion: cursor}); err == nil {
			for e := range stream.ResultChan() {
				if o, ok := e.Object.(*unstructured.Unstructured); ok && e.Type != watch.Error {
					cursor = o.GetResourceVersion()
					l.locked(func() { l.watched[watcher] = append(l.watched[watcher], editOf(o)) })
				}
			}
		}
		<-pace
	}
	return nil
}

// awaitProgress waits until a write of each bundle that is acknowledged from now on has reached the spoke.
func (l *load) awaitProgress() {
	l.t.Helper()
	var from int
	l.locked(func() { from = len(l.acknowledged) })
	testenv.Eventually(l.t, func(c *assert.CollectT) {
		arrived := map[string]bool{}
		l.locked(func() {
			for _, e := range l.acknowledged[from:] {
				if slices.Contains(l.applied[e.bundle], e.value) {
					arrived[e.bundle] = true
				}
			}
		})
		assert.Len(c, arrived, loadWriters)
	})
}

// check ends the writes, and holds what was seen to the promises.
func (l *load) check() {
	l.t.Helper()
	for _, stop := range l.stopWriters {
		stop()
	}
	testenv.Eventually(l.t, func(c *assert.CollectT) {
		stored, err := l.clients[0].List(l.t.Context(), metav1.ListOptions{FieldSelector: "metadata.name!=shop"}) // That one is a test's own.
		require.NoError(c, err)
		require.Len(c, stored.Items, loadWriters)
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, o := range stored.Items {
			last := editOf(&o)
			assert.Equal(c, last.value, l.applied[last.bundle][len(l.applied[last.bundle])-1])
			assert.Contains(c, l.watched[0], last)
		}
		for _, seen := range l.watched[1:] {
			assert.Equal(c, l.watched[0], seen, "every watcher has the same events")
		}
	})

	l.mu.Lock()
	defer l.mu.Unlock()
	history := l.watched[0]
	require.Subset(l.t, history, l.acknowledged, "no acknowledged write is lost")
	newest, versionOf := map[string]edit{}, map[[2]string]int64{}
	for _, e := range history {
		require.Greater(l.t, e.seq, newest[e.bundle].seq)
		require.Contains(l.t, []int64{0, 1}, e.version-newest[e.bundle].version, "no watcher misses a version of %s", e.bundle)
		newest[e.bundle], versionOf[[2]string{e.bundle, e.value}] = e, e.version
	}
	for bundle := range newest {
		var versions []int64
		for _, value := range l.applied[bundle] {
			require.Contains(l.t, versionOf, [2]string{bundle, value}, "nothing is applied that was not stored")
			versions = append(versions, versionOf[[2]string{bundle, value}])
		}
		assert.True(l.t, slices.IsSorted(versions), "%s was applied in the order %v", bundle, versions)
	}
	l.t.Logf("%d writes were acknowledged, and each watcher saw %d events", len(l.acknowledged), len(history))
}
