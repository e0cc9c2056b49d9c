package delivery

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
)

var start = fixture.Time

// drain sends all that may go at one moment.
func drain(s *schedule, now time.Time, size int, jitter float64) (sent []string, askAgain time.Time) {
	for {
		name, version, askAgain := s.next(now)
		if name == "" {
			return sent, askAgain
		}
		s.sent(name, version, size, now, jitter)
		sent = append(sent, name)
	}
}

func TestResendsBackOffUntilAcknowledged(t *testing.T) {
	s, now := newSchedule(), start
	s.want("shop", 1, now)
	var waits []float64
	for range 9 {
		s.want("shop", 1, now) // Hearing of the same version again changes nothing.
		sent, next := drain(s, now, 0, 0)
		require.Equal(t, []string{"shop"}, sent)
		waits, now = append(waits, next.Sub(now).Seconds()), next
	}
	assert.Equal(t, []float64{1, 2, 4, 8, 16, 32, 64, 120, 120}, waits)

	s.want("shop", 0, now)
	sent, next := drain(s, now, 0, 0)
	assert.Empty(t, sent)
	assert.Zero(t, next)
}

func TestJitterAndSizeLengthenTheWait(t *testing.T) {
	s := newSchedule()
	s.want("shop", 1, start)
	_, next := drain(s, start, 10*slowLinkBytesPerSecond, 0.5)
	assert.Equal(t, 11250*time.Millisecond, next.Sub(start))
}

func TestANewVersionAndAReconnectGoOutAtOnce(t *testing.T) {
	s := newSchedule()
	s.want("a", 1, start)
	s.want("b", 1, start)
	drain(s, start, 0, 0)

	s.answered("a", start)
	s.want("a", 2, start)
	s.sent("a", 1, 0, start, 0) // A send that the new version overtook.
	sent, _ := drain(s, start, 0, 0)
	assert.Equal(t, []string{"a"}, sent)

	s.restart(start)
	sent, _ = drain(s, start, 0, 0)
	assert.ElementsMatch(t, []string{"a", "b"}, sent)
}

func TestEditsWaitBehindAVersionThatGotNoAnswer(t *testing.T) {
	s, now := newSchedule(), start
	var sentAt []float64
	for version := range int32(400) {
		s.want("shop", version+1, now)
		if sent, _ := drain(s, now, 0, 0); len(sent) > 0 {
			sentAt = append(sentAt, now.Sub(start).Seconds())
		}
		now = now.Add(100 * time.Millisecond)
	}
	assert.Equal(t, []float64{0, 1, 3, 7, 15, 23, 31, 39}, sentAt)

	require.True(t, s.answered("shop", now))
	sent, _ := drain(s, now, 0, 0)
	assert.Len(t, sent, 1)
	assert.False(t, s.answered("shop", now), "an answer that is no receipt must not start a loop")
}

func TestAResendWaitsWhileTheAgentIsAnsweringButNotForEver(t *testing.T) {
	s, now := newSchedule(), start
	s.want("lost", 1, now)
	drain(s, now, 0, 0)
	for sent := []string(nil); len(sent) == 0; sent, _ = drain(s, now, 0, 0) {
		now = now.Add(firstRetry / 2)
		s.answered("other", now)
	}
	assert.Equal(t, firstRetry+maxHold, now.Sub(start))
}

func TestTheWindowBoundsWhatIsOnItsWayAndStarvesNothing(t *testing.T) {
	const bundles = 3 * windowSpecs
	filled := func() *schedule {
		s := newSchedule()
		for i := range bundles {
			s.want(strconv.Itoa(i), 1, start)
		}
		return s
	}
	large, _ := drain(filled(), start, windowBytes/2, 0)
	assert.Len(t, large, 2)

	s := filled()
	sent, _ := drain(s, start, 0, 0)
	require.Len(t, sent, windowSpecs)
	s.want(sent[0], 0, start)
	more, now := drain(s, start, 0, 0)
	require.Len(t, more, 1)

	seen := map[string]bool{}
	for _, name := range append(sent, more...) {
		seen[name] = true
	}
	for range 2 { // Nothing else is ever acknowledged.
		sent, now = drain(s, now, 0, 0)
		for _, name := range sent {
			seen[name] = true
		}
	}
	assert.Len(t, seen, bundles)
}

func TestASilentClusterCostsEverFewerEvents(t *testing.T) {
	s := newSchedule()
	s.want("shop", 1, time.Time{})
	var logged []int
	for range 100 {
		if times := s.toLog("shop", 1); times > 0 {
			logged = append(logged, times)
		}
	}
	assert.Equal(t, []int{1, 1, 1, 1, 1, 1, 1, 1, 8, 16, 32}, logged)
	s.restart(time.Time{})
	assert.Equal(t, 37, s.toLog("shop", 1), "the first after a reconnect is logged, with those that were not")
}
