package delivery

import (
	"container/heap"
	"time"
)

// maxLagHold bounds how long after a spec its resend waits for a backlog.
const maxLagHold = 30 * time.Second

// lag is how long acknowledgements take at present, over all clusters. When a fleet answers at once they
// queue at the hub, and a probe or a resend for each would only make that queue longer.
type lag struct {
	usual time.Duration
	// at is when the last came. With no more coming, there is no queue.
	at time.Time
}

func (l lag) isCurrent(now time.Time) bool { return now.Sub(l.at) < firstRetry }

// acknowledged takes the time at which the spec left.
func (l *lag) acknowledged(left, now time.Time) {
	const smoothing = 16
	if took := min(now.Sub(left), maxLagHold); l.isCurrent(now) {
		l.usual += (took - l.usual) / smoothing
	} else {
		l.usual = took
	}
	l.at = now
}

// awaitsBacklog puts a resend off while its answer is no later than those of others.
func (s *schedule) awaitsBacklog(name string, l lag, now time.Time) bool {
	e := s.entries[name]
	isLost := e.leftAt.Before(s.probing.through)
	if !e.silent || e.sends == 0 || isLost || !l.isCurrent(now) || now.Sub(e.leftAt) >= min(2*l.usual, maxLagHold) {
		return false
	}
	e.sendAt = now.Add(firstRetry)
	heap.Fix(&s.byTime, e.index)
	return true
}
