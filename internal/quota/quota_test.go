package quota

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachClusterHasABurstAndThenItsRate(t *testing.T) {
	quotas, now := New(Rates{Events: 10}), time.Now()
	allowed := func(name string) (n int) {
		for n < 1000 && quotas.Of(name).Allow(now, 1<<30) {
			n++
		}
		return n
	}
	assert.Equal(t, 200, allowed("flood"))
	assert.Equal(t, 200, allowed("other"))
	now = now.Add(time.Second)
	assert.Equal(t, 10, allowed("flood"))
}

func TestWhatUnpacksToMuchIsPaidForAfterwards(t *testing.T) {
	q, now := New(Rates{Bytes: 1 << 20}).Of("bomb"), time.Now()
	for range 5 {
		q.Charge(now, 16<<20)
	}
	assert.False(t, q.Allow(now.Add(15*time.Second), 1))
	assert.True(t, q.Allow(now.Add(17*time.Second), 1))
}

func TestASenderThatCanWaitLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, began := New(Rates{Events: 10}).Of("flood"), time.Now()
		for range 300 {
			require.NoError(t, q.Wait(t.Context(), 1))
		}
		assert.InDelta(t, 10, time.Since(began).Seconds(), 0.01)
	})
}
