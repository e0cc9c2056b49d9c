package delivery

import (
	"container/heap"
	"time"

	"github.com/spokewire/spokewire/internal/hub/store"
)

const (
	// A spec that is not acknowledged is sent again after firstRetry, then after
	// twice as long each time. Jitter adds up to half.
	firstRetry = time.Second
	maxRetry   = 2 * time.Minute
	// maxHold is the longest that a new version waits behind one that got no answer, and that a resend is put off.
	maxHold = 8 * time.Second

	// The window bounds what one cluster may have on its way at once, well below
	// what a broker queues for a client.
	windowSpecs = 64
	windowBytes = 16 << 20
	// A spec leaves the window when it is acknowledged, or after this long, so that
	// a delete that takes hours does not hold up the rest.
	windowTime = 2 * time.Second
	// Both waits grow by the time that the window's content takes on a link this slow.
	slowLinkBytesPerSecond = 32 << 10
)

// schedule decides when each bundle of one cluster is sent. It does no I/O and
// has no clock or randomness of its own.
type schedule struct {
	entries map[string]*entry
	byTime  entryHeap
	window  map[string]slot
	// answeredAt is when the last status came.
	answeredAt time.Time
	probing    probing
}

type entry struct {
	name    string
	version int32
	sendAt  time.Time
	backoff time.Duration
	// sends counts those of this version.
	sends int
	// streak counts those since the link last came back, and unlogged those that the log lacks.
	streak, unlogged int
	// silent means that nothing was heard of the bundle since it was last sent, at any version.
	silent bool
	// resendBy bounds how far the resend is put off.
	resendBy time.Time
	// leftAt is when the broker took the bundle's last spec.
	leftAt time.Time
	// parked means that it waits for a probe.
	parked bool
	index  int
}

type slot struct {
	bytes int
	until time.Time
}

func newSchedule() *schedule {
	return &schedule{entries: map[string]*entry{}, window: map[string]slot{}}
}

// want sets the version that is due for a bundle, or 0 for none. A new version goes out at once,
// unless the last got no answer: a link that has stalled would otherwise queue up every edit.
func (s *schedule) want(name string, version int32, now time.Time) {
	next := &entry{name: name, version: version, sendAt: now, backoff: firstRetry}
	if e := s.entries[name]; e != nil {
		if e.version == version {
			return
		}
		heap.Remove(&s.byTime, e.index)
		delete(s.entries, name)
		delete(s.window, name)
		if e.silent {
			next.leftAt = e.leftAt
			next.silent, next.backoff, next.sendAt = true, min(e.backoff, maxHold), now.Add(min(e.sendAt.Sub(now), maxHold))
		}
	}
	if version != 0 {
		s.entries[name] = next
		heap.Push(&s.byTime, next)
	}
}

// answered notes that what was sent has arrived, or never can. It reports whether that frees a new version.
func (s *schedule) answered(name string, now time.Time) bool {
	e := s.entries[name]
	if s.answeredAt = now; e == nil || !e.silent {
		return false
	}
	if e.silent = false; e.sends > 0 {
		return false
	}
	e.sendAt, e.backoff = now, firstRetry
	heap.Fix(&s.byTime, e.index)
	return true
}

// restart sends everything again at once, for when the link has come back.
func (s *schedule) restart(now time.Time) {
	clear(s.window)
	s.probing = probing{}
	for _, e := range s.byTime { // Equal keys keep the heap valid.
		e.sendAt, e.backoff, e.silent, e.streak = now, firstRetry, false, 0
	}
}

// next returns the bundle to send now. Otherwise it returns when to ask again,
// which is the zero time if nothing is due.
func (s *schedule) next(now time.Time) (name string, version int32, askAgain time.Time) {
	if len(s.byTime) == 0 {
		return "", 0, time.Time{}
	}
	// While statuses keep coming, the agent is most likely still working through what it has got.
	first, busyUntil := s.byTime[0], s.answeredAt.Add(firstRetry)
	for ; first.silent && !first.sendAt.After(now) && busyUntil.After(now) && first.resendBy.After(now); first = s.byTime[0] {
		first.sendAt = busyUntil
		heap.Fix(&s.byTime, 0)
	}
	if first.sendAt.After(now) {
		return "", 0, first.sendAt
	}
	if bytes, firstFree := s.inWindow(now); len(s.window) >= windowSpecs || bytes >= windowBytes {
		return "", 0, firstFree
	}
	return first.name, first.version, time.Time{}
}

// sent records an attempt, whether or not the broker took it, and reports whether it is a repeat. Jitter is in [0, 1).
func (s *schedule) sent(name string, version int32, size int, now time.Time, jitter float64) (repeat bool) {
	e := s.entries[name]
	if e == nil || e.version != version {
		return false
	}
	delete(s.window, name)
	ahead, _ := s.inWindow(now)
	arrival := now.Add(time.Duration(ahead+size) * time.Second / slowLinkBytesPerSecond)
	s.window[name] = slot{size, arrival.Add(windowTime)}

	e.sendAt = arrival.Add(e.backoff + time.Duration(jitter*float64(e.backoff)/2))
	e.backoff = min(2*e.backoff, maxRetry)
	heap.Fix(&s.byTime, e.index)
	e.sends, e.silent, e.parked, e.resendBy = e.sends+1, true, false, e.sendAt.Add(maxHold)
	return e.sends > 1
}

// toLog counts a publish, and returns how many to add to the log now: each at first, and then at every power of two.
func (s *schedule) toLog(name string, version int32) (times int) {
	e := s.entries[name]
	if e == nil || e.version != version {
		return 0
	}
	if e.streak, e.unlogged = e.streak+1, e.unlogged+1; e.streak <= store.CountedSends || e.streak&(e.streak-1) == 0 {
		times, e.unlogged = e.unlogged, 0
	}
	return times
}

// inWindow frees the slots whose time is up, and sums the rest.
func (s *schedule) inWindow(now time.Time) (bytes int, firstFree time.Time) {
	for name, slot := range s.window {
		if !slot.until.After(now) {
			delete(s.window, name)
			continue
		}
		bytes += slot.bytes
		if firstFree.IsZero() || slot.until.Before(firstFree) {
			firstFree = slot.until
		}
	}
	return bytes, firstFree
}

type entryHeap []*entry

func (h entryHeap) Len() int           { return len(h) }
func (h entryHeap) Less(i, j int) bool { return h[i].sendAt.Before(h[j].sendAt) }

func (h entryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *entryHeap) Push(x any) {
	e := x.(*entry)
	e.index = len(*h)
	*h = append(*h, e)
}

func (h *entryHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
