package apply_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func (b *testBundle) repair(outcome apply.Outcome, live *unstructured.Unstructured) (apply.Result, error) {
	var memory apply.Memory
	require.NoError(b.t, json.Unmarshal(b.memory, &memory))
	ref, _ := outcome.Ref()
	return b.engine.Repair(b.t.Context(), b.spec, memory, map[kube.Ref]*unstructured.Unstructured{ref: live})
}

func TestAChangeThatIsNoDriftCostsNoRequest(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		outcome := b.apply(options, fixture.Deployment(b.Name, 1)).Outcomes[0]
		before := b.Requests()
		b.Patch(testenv.Deployments, "web", `status: {replicas: 1}`, "status")
		assert.False(t, outcome.Outdated(b.Get(testenv.Deployments, "web")))

		b.Patch(testenv.Deployments, "web", `metadata: {labels: {theirs: a}}`)
		live := b.Get(testenv.Deployments, "web")
		require.True(t, outcome.Outdated(live))
		result, err := b.repair(outcome, live)
		require.NoError(t, err)
		assert.Equal(t, apply.Unchanged, result.Outcomes[0].Action)
		assert.False(t, result.Outcomes[0].Outdated(live))
		assert.Equal(t, before, b.Requests())
	})
}

func TestARepairTouchesOnlyItsObjectAndKeepsTheRecordTrue(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"Update", "ServerSideApply", "CreateOnly"} {
		t.Run(name, func(t *testing.T) {
			b := newSpoke(t).bundle("shop")
			outcome := b.apply(fixture.Strategy("type: "+name), b.ConfigMap("a", "1"), b.ConfigMap("b", "1")).Outcomes[1]
			other := b.Get(testenv.ConfigMaps, "a").GetUID()
			b.Delete(testenv.ConfigMaps, "a")
			b.Delete(testenv.ConfigMaps, "b")
			result, err := b.repair(outcome, nil)
			require.NoError(t, err)
			require.Len(t, result.Outcomes, 1)
			assert.Equal(t, outcome.Meta, result.Outcomes[0].Meta)
			assert.Equal(t, map[string]string{"b": "1"}, b.Values())
			assert.EqualValues(t, other, b.Field(testenv.Records, b.recordName(), "status.appliedResources.0.uid"))
			assert.EqualValues(t, b.Get(testenv.ConfigMaps, "b").GetUID(), b.Field(testenv.Records, b.recordName(), "status.appliedResources.1.uid"))

			b.Patch(testenv.ConfigMaps, "b", `metadata: {ownerReferences: null}`)
			_, err = b.repair(outcome, b.Get(testenv.ConfigMaps, "b"))
			require.NoError(t, err)
			assert.Len(t, b.Get(testenv.ConfigMaps, "b").GetOwnerReferences(), 1)

			b.delete()
			_, err = b.repair(outcome, nil)
			require.Error(t, err)
			assert.Empty(t, b.Values(), "nothing is created for a record that is gone")
		})
	}
}
