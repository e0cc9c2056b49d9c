package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestAnInformerStaysCorrectAcrossARestartAndARestore(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	s.run("cluster", "add", "edge2")
	put := func(cluster, name, value string) {
		s.run("apply", "--cluster", cluster, "--name", name, "-f", s.file("plain.yaml", fixture.ConfigMap("shop", "a", value)))
	}
	put("edge1", "kept", "1")
	put("edge2", "dropped", "1")

	config, err := s.hub.Config()
	require.NoError(t, err)
	works := dynamic.NewForConfigOrDie(config).Resource(v1alpha1.BundleKind.GroupVersion().WithResource("manifestworks"))
	// While the informer is held, it cannot open a watch, and so has to catch up later.
	var held sync.RWMutex
	var fullReads atomic.Int32
	informer := cache.NewSharedInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			fullReads.Add(1)
			return works.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			held.RLock()
			defer held.RUnlock()
			if options.SendInitialEvents != nil {
				fullReads.Add(1)
			}
			return works.Watch(ctx, options)
		},
	}, &unstructured.Unstructured{}, 0)
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(t.Context()) })
	t.Cleanup(running.Wait)
	await := func(want ...string) {
		t.Helper()
		testenv.Eventually(t, func(c *assert.CollectT) {
			var cached []string
			for _, item := range informer.GetStore().List() {
				o := item.(metav1.Object)
				cached = append(cached, fmt.Sprintf("%s/%s v%d", o.GetNamespace(), o.GetName(), o.GetGeneration()))
			}
			assert.ElementsMatch(c, want, cached)
		})
	}
	await("edge1/kept v1", "edge2/dropped v1")
	put("edge1", "kept", "2")
	await("edge1/kept v2", "edge2/dropped v1")
	backup := filepath.Join(s.dir, "backup.tar.gz")
	s.run("backup", "-o", backup)

	func() {
		held.Lock()
		defer held.Unlock()
		require.NoError(t, s.hub.Stop())
		s.start(s.hub.Process)
		put("edge1", "kept", "3")
		put("edge1", "added", "1")
		s.run("cluster", "delete", "edge2", "--forget")
	}()
	await("edge1/kept v3", "edge1/added v1")
	assert.EqualValues(t, 1, fullReads.Load(), "it resumed its watch")

	s.hub.Kill()
	require.NoError(t, os.RemoveAll(s.hub.DataDir))
	s.run("restore", backup, "--data-dir", s.hub.DataDir)
	s.start(s.hub.Process)
	await("edge1/kept v2", "edge2/dropped v1")
}
