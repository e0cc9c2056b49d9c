package apply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestOnlyWhatIsCompleteIsLeftAlone(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	rules := fixture.Rules("configmaps", `{type: CEL, condition: Complete}`)
	b.mustApply(rules, b.ConfigMap("a", "1"), b.ConfigMap("b", "1"))
	b.complete = []workv1.ResourceIdentifier{{Resource: "configmaps", Namespace: b.Name, Name: "a"}}
	assert.False(t, b.again().Outcomes[0].HeldBack)

	outcomes := b.apply(rules, b.ConfigMap("a", "2"), b.ConfigMap("b", "2")).Outcomes
	require.NoError(t, outcomes[0].Err)
	assert.Equal(t, []bool{true, false}, []bool{outcomes[0].HeldBack, outcomes[1].HeldBack})
	assert.Equal(t, map[string]string{"a": "1", "b": "2"}, b.Values())

	b.Delete(testenv.ConfigMaps, "a")
	assert.True(t, b.again().Outcomes[0].HeldBack)
	assert.Equal(t, map[string]string{"b": "2"}, b.Values())

	assert.Equal(t, []apply.Action{apply.Created, apply.Unchanged}, b.mustApply("", b.ConfigMap("a", "2"), b.ConfigMap("b", "2")), "the rule has gone")
	b.mustApply(rules, b.ConfigMap("b", "2"))
	assert.Equal(t, map[string]string{"b": "2"}, b.Values(), "it is still pruned")
}
