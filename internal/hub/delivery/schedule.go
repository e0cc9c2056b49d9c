package delivery

import (
	"container/heap"
	"time"
)

const (
	// A spec that is not acknowledged is sent again after firstRetry, then after
	// twice as long each time. Jitter adds up to half.
	firstRetry = time.Second
	maxRetry   = 2 * time.Minute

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
}

type entry struct {
	name    string
	version int32
	sendAt  time.Time
	backoff time.Duration
	index   int
}

type slot struct {
	bytes int
	until time.Time
}

func newSchedule() *schedule {
	return &schedule{entries: map[string]*entry{}, window: map[string]slot{}}
}

// want sets the version that is due for a bundle, or 0 for none. A new version goes out at once.
func (s *schedule) want(name string, version int32, now time.Time) {
	if e := s.entries[name]; e != nil {
		if e.version == version {
			return
		}
		heap.Remove(&s.byTime, e.index)
		delete(s.entries, name)
		delete(s.window, name)
	}
	if version != 0 {
		s.entries[name] = &entry{name: name, version: version, sendAt: now, backoff: firstRetry}
		heap.Push(&s.byTime, s.entries[name])
	}
}

// restart sends everything again at once, for when the link has come back.
func (s *schedule) restart(now time.Time) {
	clear(s.window)
	for _, e := range s.byTime { // Equal keys keep the heap valid.
		e.sendAt, e.backoff = now, firstRetry
	}
}

// next returns the bundle to send now. Otherwise it returns when to ask again,
// which is the zero time if nothing is due.
func (s *schedule) next(now time.Time) (name string, version int32, askAgain time.Time) {
	if len(s.byTime) == 0 {
		return "", 0, time.Time{}
	}
	first := s.byTime[0]
	if first.sendAt.After(now) {
		return "", 0, first.sendAt
	}
	if bytes, firstFree := s.inWindow(now); len(s.window) >= windowSpecs || bytes >= windowBytes {
		return "", 0, firstFree
	}
	return first.name, first.version, time.Time{}
}

// sent records an attempt, whether or not the broker took it. Jitter is in [0, 1).
func (s *schedule) sent(name string, version int32, size int, now time.Time, jitter float64) {
	e := s.entries[name]
	if e == nil || e.version != version {
		return
	}
	delete(s.window, name)
	ahead, _ := s.inWindow(now)
	arrival := now.Add(time.Duration(ahead+size) * time.Second / slowLinkBytesPerSecond)
	s.window[name] = slot{size, arrival.Add(windowTime)}

	e.sendAt = arrival.Add(e.backoff + time.Duration(jitter*float64(e.backoff)/2))
	e.backoff = min(2*e.backoff, maxRetry)
	heap.Fix(&s.byTime, e.index)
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
