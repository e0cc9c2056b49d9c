package delivery

import (
	"container/heap"
	"time"
)

const (
	maxProbeWait = 30 * time.Second
	// maxSettle bounds the time that an agent gets to report on what a slow link has at last delivered.
	maxSettle = 30 * time.Second
)

// probing keeps a slow link from filling with copies. No timer can tell a lost spec from one that is still
// on its way, but a probe that has followed it there and back can. Only Spokewire's agent answers probes.
type probing struct {
	// through is when the last probe that came back was sent.
	through time.Time
	// since is when the wait for such a probe began, or zero.
	since   time.Time
	probeAt time.Time
	wait    time.Duration
}

// left notes that the broker has taken the whole of a bundle's spec.
func (s *schedule) left(name string, now time.Time) {
	if e := s.entries[name]; e != nil {
		e.leftAt = now
	}
}

// awaitsProbe puts a bundle off if its last spec may still be on its way, and says whether to send a probe.
func (s *schedule) awaitsProbe(name string, now time.Time) (waits, probe bool) {
	e, d := s.entries[name], &s.probing
	if !e.silent || e.leftAt.Before(d.through) {
		return false, false
	}
	if d.since.IsZero() {
		d.since = now
	}
	if probe = !d.probeAt.After(now); probe {
		d.wait = min(max(2*d.wait, firstRetry), maxProbeWait)
		d.probeAt = now.Add(d.wait)
	}
	e.sendAt, e.parked = d.probeAt, true
	heap.Fix(&s.byTime, e.index)
	return true, probe
}

// echoed takes the time at which a probe that has come back was sent. It reports whether that frees anything.
func (s *schedule) echoed(sent, now time.Time) bool {
	waitedSince := s.probing.since
	if !sent.After(s.probing.through) || sent.After(now.Add(time.Second)) { // The hub's clock may have stepped back.
		return false
	}
	s.probing = probing{through: sent}
	if waitedSince.IsZero() {
		return false
	}
	for _, e := range s.byTime {
		if e.parked {
			e.sendAt, e.parked = now.Add(min(now.Sub(waitedSince), maxSettle)), false
		}
	}
	heap.Init(&s.byTime)
	return true
}
