package apply_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestTheRecordOwnsPrunesAndGoesLast(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		b.mustApply(options, b.ConfigMap("a", "1"), b.ConfigMap("b", "1"))
		b.mustApply(options, b.ConfigMap("a", "1"))
		assert.Equal(t, map[string]string{"a": "1"}, b.Values())

		object, record := b.Get(testenv.ConfigMaps, "a"), b.Get(testenv.Records, b.recordName())
		require.Len(t, object.GetOwnerReferences(), 1)
		assert.Equal(t, record.GetUID(), object.GetOwnerReferences()[0].UID)
		assert.Equal(t, []any{map[string]any{
			"group": "", "version": "v1", "resource": "configmaps", "namespace": b.Name, "name": "a", "uid": string(object.GetUID()),
		}}, b.Field(testenv.Records, b.recordName(), "status.appliedResources"))

		for range 2 {
			assert.Empty(t, b.delete().Terminating)
			assert.Empty(t, b.Values())
			assert.Nil(t, b.Get(testenv.Records, b.recordName()))
		}
	})
}

func TestAnObjectIsListedBeforeItIsWritten(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"))
	assert.Regexp(t, `(?s)/status.*create /api/v1/namespaces/[^/]+/configmaps`, strings.Join(b.Writes(), "\n"))
}

func TestASharedObjectGoesWithItsLastOwner(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, first *testBundle, options string) {
		second := first.bundle("second")
		first.mustApply(options, first.ConfigMap("a", "1"))
		second.mustApply(options, first.ConfigMap("a", "1"))
		first.delete()
		assert.Len(t, first.Get(testenv.ConfigMaps, "a").GetOwnerReferences(), 1)
		second.delete()
		assert.Empty(t, first.Values())
	})
}

func TestOrphansStayWithoutAnOwner(t *testing.T) {
	const selective = `deleteOption: {propagationPolicy: SelectivelyOrphan, selectivelyOrphans: {orphaningRules: [{resource: configmaps, namespace: NAMESPACE, name: a}]}}`
	for name, tc := range map[string]struct {
		options string
		left    map[string]string
	}{
		"all":       {fixture.Orphan, map[string]string{"a": "1", "b": "1"}},
		"one":       {selective, map[string]string{"a": "1"}},
		"read only": {fixture.ReadOnly, map[string]string{"a": "1", "b": "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newSpoke(t).bundle("shop")
			b.mustApply("", b.ConfigMap("a", "1"), b.ConfigMap("b", "1"))
			b.mustApply(strings.ReplaceAll(tc.options, "NAMESPACE", b.Name), b.ConfigMap("a", "1"), b.ConfigMap("b", "1"))
			b.delete()
			assert.Equal(t, tc.left, b.Values())
			assert.Empty(t, b.Get(testenv.ConfigMaps, "a").GetOwnerReferences())
		})
	}
}

func TestDisownStandsInForASkippedVersion(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"))
	require.NoError(t, b.engine.Disown(t.Context(), fixture.Spec("shop", 2, fixture.Work(fixture.Orphan))))
	b.mustApply("", b.ConfigMap("b", "1"))
	assert.Equal(t, map[string]string{"a": "1", "b": "1"}, b.Values())
}

func TestAnotherObjectUnderOurNameIsNotDeleted(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "ours"))
	b.Delete(testenv.ConfigMaps, "a")
	b.Create(testenv.ConfigMaps, b.ConfigMap("a", "theirs"))
	b.delete()
	assert.Equal(t, map[string]string{"a": "theirs"}, b.Values())
}

func TestATypoInAKindPrunesNothing(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"))
	require.Error(t, b.apply("", strings.Replace(b.ConfigMap("a", "2"), "ConfigMap", "Configmap", 1)).Outcomes[0].Err)
	assert.Equal(t, map[string]string{"a": "1"}, b.Values())
}

func TestADeleteWaitsForFinalizers(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"))
	b.Patch(testenv.ConfigMaps, "a", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	require.Len(t, b.delete().Terminating, 1)
	assert.NotNil(t, b.Get(testenv.Records, b.recordName()))

	b.Patch(testenv.ConfigMaps, "a", `{"metadata": {"finalizers": null}}`)
	assert.Empty(t, b.delete().Terminating)
	assert.Nil(t, b.Get(testenv.Records, b.recordName()))
}

func TestASecondClaimantToANameIsRefused(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"))
	rival := fixture.Spec("shop", 9, fixture.Work("", b.ConfigMap("b", "1")))
	rival.Source = "other"
	_, err := b.engine.Apply(t.Context(), rival, apply.Memory{})
	require.ErrorContains(t, err, `taken on this cluster by bundle `+b.spec.ID+` of source "hub"`)
	_, err = b.engine.Delete(t.Context(), rival)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": "1"}, b.Values())
}

func TestAStockAgentsRecordIsTakenOverWithoutTouchingItsObjects(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	record := b.Create(testenv.Records, `{apiVersion: work.open-cluster-management.io/v1, kind: AppliedManifestWork,
		metadata: {name: `+b.recordName()+`}, spec: {hubHash: a, agentID: a, manifestWorkName: shop}}`)
	b.Create(testenv.ConfigMaps, b.ConfigMap("a", "1"))
	b.Patch(testenv.ConfigMaps, "a", fmt.Sprintf(`{"metadata": {"ownerReferences": [{"apiVersion": %q, "kind": %q, "name": %q, "uid": %q}]}}`,
		record.GetAPIVersion(), record.GetKind(), record.GetName(), record.GetUID()))

	b.mustApply("", b.ConfigMap("a", "1"))
	assert.NotContains(t, strings.Join(b.Writes(), "\n"), "configmaps")
	b.delete()
	assert.Empty(t, b.Values())
}
