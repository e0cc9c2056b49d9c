package delivery

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAResendWaitsWhileEveryAnswerIsLate(t *testing.T) {
	for _, tc := range []struct {
		name string
		// Other clusters' acknowledgements take so long, and keep coming until then.
		take, until time.Duration
		want        time.Duration
	}{
		{"an idle hub", 0, 0, time.Second},
		{"a busy hub that keeps up", 50 * time.Millisecond, time.Hour, time.Second},
		{"a backlog", 3 * time.Second, time.Hour, 6 * time.Second},
		{"a backlog that ends", 10 * time.Second, 4 * time.Second, 5 * time.Second},
		{"a backlog that never ends", time.Hour, time.Hour, maxLagHold},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s, now := newSchedule(), start
			s.want("shop", 1, now)
			drain(s, now, 0, 0)
			s.left("shop", now)
			for l := (lag{}); ; now = now.Add(100 * time.Millisecond) {
				if now.Sub(start) < tc.until {
					l.acknowledged(now.Add(-tc.take), now)
				}
				if name, _, _ := s.next(now); name != "" && !s.awaitsBacklog(name, l, now) {
					break
				}
			}
			assert.Equal(t, tc.want, now.Sub(start))
		})
	}
}

func TestABacklogHoldsNeitherANewVersionNorASpecThatIsLost(t *testing.T) {
	s, now := newSchedule(), start.Add(2*time.Second)
	backlog := lag{usual: maxLagHold, at: now}
	s.want("shop", 1, start)
	drain(s, start, 0, 0)
	s.left("shop", start)
	assert.True(t, s.awaitsBacklog("shop", backlog, now))

	s.echoed(start.Add(time.Second), now)
	assert.False(t, s.awaitsBacklog("shop", backlog, now))
	s.probing = probing{}
	s.want("shop", 2, now)
	assert.False(t, s.awaitsBacklog("shop", backlog, now))
}
