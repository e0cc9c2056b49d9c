package apply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestOnlyWhatIsCompleteIsLeftAlone(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"), b.ConfigMap("b", "1"))
	b.complete = "a"
	assert.False(t, b.again().Outcomes[0].HeldBack)

	outcomes := b.apply("", b.ConfigMap("a", "2"), b.ConfigMap("b", "2")).Outcomes
	require.NoError(t, outcomes[0].Err)
	assert.Equal(t, []bool{true, false}, []bool{outcomes[0].HeldBack, outcomes[1].HeldBack})
	assert.Equal(t, map[string]string{"a": "1", "b": "2"}, b.Values())

	b.Delete(testenv.ConfigMaps, "a")
	assert.True(t, b.again().Outcomes[0].HeldBack)
	assert.Equal(t, map[string]string{"b": "2"}, b.Values())

	b.complete = "b"
	assert.Equal(t, []apply.Action{apply.Created, apply.Unchanged}, b.mustApply("", b.ConfigMap("a", "2"), b.ConfigMap("b", "2")))
	b.mustApply("", b.ConfigMap("a", "2"))
	assert.Equal(t, map[string]string{"a": "2"}, b.Values(), "it is still pruned")
}

func TestSomeoneElsesFinishedJobDoesNotPassForOurs(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.Create(testenv.Jobs, fixture.Job(b.Name, "old", ""))
	b.complete = "migrate"
	assert.ErrorContains(t, b.fails("", fixture.Job(b.Name, "new", "")), "immutable")
}

func TestTheRemovalOfWhatStaysGoneIsNoFailure(t *testing.T) {
	for complete, spec := range map[string]string{"migrate": "", "": "ttlSecondsAfterFinished: 0"} {
		t.Run(spec, func(t *testing.T) {
			b := newSpoke(t).bundle("shop")
			b.mustApply("", fixture.Job(b.Name, "web", spec))
			b.complete = complete
			b.Delete(testenv.Jobs, "migrate")
			require.NotNil(t, b.Get(testenv.Jobs, "migrate"), "no garbage collector takes its finalizer off")
			b.mustRest()
		})
	}
}
