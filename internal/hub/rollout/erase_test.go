package rollout_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/test/fixture"
)

func withSecret(value, password string) workv1.ManifestWorkSpec {
	return fixture.Work("", fixture.ConfigMap("shop", "a", value),
		fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: db}, stringData: {password: %q}}`, password))
}

func (w *world) erase() v1alpha1.Erased {
	result, err := w.Erase(w.ctx, admin, v1alpha1.Erase{Namespace: "shop", Name: "db"})
	w.must(nil, err)
	return result
}

func (w *world) gotNoMark() {
	for cluster, specs := range w.got {
		for _, spec := range specs {
			for _, m := range spec.Work.Workload.Manifests {
				assert.NotContains(w.t, string(m.Raw), "ERASED", cluster)
			}
		}
	}
}

func TestAnErasureSparesWhatAnAutomaticUndoGoesBackTo(t *testing.T) {
	const spec = `rollout: {autoUndo: true, stages: [{name: canary, selector: {matchLabels: {tier: a}}}]}`
	inWorld(t, "a1 b1", func(w *world) {
		w.must(w.try(spec, withSecret("one", "leaked")))
		w.run()
		w.must(w.try(spec, withSecret("bad", "replaced")))
		result := w.erase()
		assert.Empty(w.t, result.Erased)
		assert.Contains(w.t, result.Kept, v1alpha1.KeptValue{Object: "set shop", Reason: "revision 1 is the stable one, until a later rollout completes"})
		w.run()
		w.wants("one one")

		w.must(w.try(spec, withSecret("two", "replaced")))
		w.run()
		assert.Empty(w.t, w.erase().Kept)
		_, err := w.Undo(w.ctx, admin, name, 0)
		require.ErrorContains(w.t, err, "revision 3 has lost the values of a Secret")
		w.must(w.try(spec, withSecret("bad", "replaced")))
		w.run()
		w.wants("two two")
		w.gotNoMark()
	})
}

func TestAHaltDoesNotRevertAClusterToAnErasedVersion(t *testing.T) {
	inWorld(t, "a1 a2", func(w *world) {
		const spec = `rollout: {}`
		w.must(w.try(spec, withSecret("one", "leaked")))
		w.run()
		// The second revision completes without a2, which lacks its value, and then is on its way to the third.
		w.setValues("a1", `{password: replaced}`)
		w.connect(false, "a2")
		w.must(w.try(`rollout: {maxFailures: 1}`, withSecret("two", "${spokewire:values.password}")))
		w.run()
		w.is(v1alpha1.Complete, "")
		w.must(w.try(spec, withSecret("bad", "replaced")))
		w.wants("bad bad")
		assert.Contains(w.t, w.erase().Erased, v1alpha1.ErasedObject{Object: "bundle a2/shop", Versions: []int64{1}})

		w.run()
		w.is(v1alpha1.Halted, "")
		w.connect(true, "a2")
		w.run()
		assert.Equal(w.t, "one", w.seen("a2"))
		w.wants("bad bad")
		w.gotNoMark()
	})
}
