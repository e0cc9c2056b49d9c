package apply_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// cutShort runs a first pass that is stopped while it is at its first object, and loses its memory as in a crash.
func (b *testBundle) cutShort(options string) {
	b.t.Helper()
	b.spec = fixture.Spec(b.spec.Name, 1, fixture.Work(options, b.ConfigMap("a", "1"), b.ConfigMap("b", "1")))
	bundle.Default(&b.spec.Work)
	ctx, stop := context.WithCancel(b.t.Context())
	defer stop()
	_, err := b.engine.Apply(ctx, b.spec, apply.Memory{}.WithComplete(func(workv1.ManifestResourceMeta, *unstructured.Unstructured) bool {
		stop()
		return false
	}))
	require.ErrorIs(b.t, err, context.Canceled)
	require.Equal(b.t, map[string]string{"a": "1"}, b.Values())
	require.Nil(b.t, b.Field(testenv.Records, b.recordName(), "status"))
}

func TestWhatAFirstPassLeftBehindIsDeleted(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		b.cutShort(options)
		b.delete()
		assert.Empty(t, b.Values())
	})
}

func TestWhatAFirstPassLeftBehindIsPruned(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.cutShort("")
	b.mustApply("", b.ConfigMap("c", "1"))
	assert.Equal(t, map[string]string{"c": "1"}, b.Values())
	b.mustRest()
}

func TestALaterObjectIsListedBeforeItIsWritten(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"))
	before := len(b.Writes())
	b.mustApply("", b.ConfigMap("a", "1"), b.ConfigMap("b", "1"))
	assert.Regexp(t, `(?s)/status.*create /api/v1/namespaces/[^/]+/configmaps`, strings.Join(b.Writes()[before:], "\n"))
	assert.NotContains(t, b.Get(testenv.Records, b.recordName()).GetAnnotations(), "spokewire.io/first-objects")
}

// watched gives the engine a running watch on ConfigMaps and records. If it lags, it is as it was when this returned.
func (b *testBundle) watched(lags bool) {
	b.t.Helper()
	client, err := kube.NewClient(b.User.Config)
	require.NoError(b.t, err)
	watcher := kube.NewWatcher(client, func(string) {})
	testenv.Background(b.t, watcher.Run)
	refs := []kube.Ref{{GroupVersionResource: testenv.Records, Name: b.recordName()}, {GroupVersionResource: testenv.ConfigMaps, Namespace: b.Name, Name: "a"}}
	watcher.Track("first", refs)
	require.NoError(b.t, watcher.Synced(b.t.Context()))
	_, err = client.Resolve(b.t.Context(), testenv.ConfigMaps.GroupVersion().WithKind("ConfigMap"), "", "")
	require.NoError(b.t, err)
	early := watcher.Expect("first", refs, nil)
	b.engine = apply.NewWith(apply.Config{Client: client, Hub: b.Name}, apply.Options{Expect: func(h bundle.Header, manifests map[kube.Ref]*unstructured.Unstructured) *kube.Expectation {
		if lags {
			return early
		}
		return watcher.Expect(h.Name, slices.Collect(maps.Keys(manifests)), nil)
	}})
}

func TestANewBundleReadsNothing(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		b.watched(false)
		before := len(b.Requests("watch", "list"))
		b.mustApply(options, b.ConfigMap("a", "1"), b.ConfigMap("b", "1"))
		assert.Len(t, b.Requests("watch", "list")[before:], 4, "the objects, and the record before and after")
	})
}

func TestWhatAWatchHasYetToSeeIsAdopted(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		b.watched(true)
		b.Create(testenv.ConfigMaps, b.ConfigMap("a", "1"))
		assert.Equal(t, []apply.Action{apply.Updated}, b.mustApply(options, b.ConfigMap("a", "1")))
		b.mustApply(options, b.ConfigMap("a", "1")) // Its record is there too now.
	})
}

// The server would charge a quota for it, and keep the charge.
func TestWhatAWatchHasSeenGetsNoCreate(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.Create(testenv.ConfigMaps, b.ConfigMap("b", "theirs"))
	b.watched(false)
	b.mustApply("", b.ConfigMap("b", "ours"))
	assert.NotRegexp(t, `create \S+/configmaps`, strings.Join(b.Writes(), "\n"))
}
