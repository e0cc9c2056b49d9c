package hub

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALeaderWithoutItsBrokerGivesUpSoonAndThenLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var subscribedUntil time.Time
		watch := brokerWatch{isSubscribed: func() bool { return !time.Now().After(subscribedUntil) }}
		term := func() time.Duration {
			began := time.Now()
			require.ErrorIs(t, watch.run(t.Context()), errNoBroker)
			return time.Since(began)
		}
		assert.Equal(t, []time.Duration{10 * time.Second, 45 * time.Second, 45 * time.Second}, []time.Duration{term(), term(), term()})
		subscribedUntil = time.Now().Add(time.Hour)
		assert.Equal(t, time.Hour+10*time.Second, term())
	})
}
