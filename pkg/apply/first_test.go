package apply_test

import (
	"context"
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

func TestANewBundleReadsNothing(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, first *testBundle, options string) {
		first.mustApply(options, first.ConfigMap("first", "1")) // It discovers the kind.
		before := len(first.Requests())
		first.bundle("second").mustApply(options, first.ConfigMap("a", "1"), first.ConfigMap("b", "1"))
		assert.Len(t, first.Requests()[before:], 4, "the objects, and the record before and after")
	})
}

func TestANewBundleTakesNoObjectThatExistsForCreated(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		b.Create(testenv.ConfigMaps, b.ConfigMap("a", "1"))
		assert.Equal(t, []apply.Action{apply.Updated}, b.mustApply(options, b.ConfigMap("a", "1")))
	})
}

func TestAnObjectIsAdoptedWithoutTheRightToCreateIt(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.Create(testenv.ConfigMaps, b.ConfigMap("a", "theirs"))
	b.Limit(`{apiGroups: [""], resources: [configmaps], verbs: [get, patch]}`, `{apiGroups: [work.open-cluster-management.io], resources: ["*"], verbs: ["*"]}`)
	client, err := kube.NewClient(b.User.Config)
	require.NoError(t, err)
	b.engine = apply.New(apply.Config{Client: client, Hub: b.Name})
	b.mustApply("", b.ConfigMap("a", "ours"))
	assert.Equal(t, map[string]string{"a": "ours"}, b.Values())
}
