package link

import (
	"maps"
	"slices"
	"time"

	"github.com/spokewire/spokewire/internal/heartbeat"
)

const (
	// A hello is repeated after firstHelloRetry, and then after twice as long each time, up to the heartbeat interval.
	firstHelloRetry = 2 * time.Second
	// After so many without an answer, a hub is also asked as a stock source would be, since one may have replaced it.
	hellosBeforeDoubt = 30

	// A stock source does not answer if it has nothing to send, so it is asked ever less often, and for ever.
	firstAskRetry = 5 * time.Second
	longestAsk    = 30 * time.Minute
	// promptEvery keeps two peers that answer each other's request with their own from doing so for ever.
	promptEvery = time.Minute

	maxHubs = 64
)

// contacts decides when each source is sent a heartbeat or asked for specs. It does no I/O and has no clock.
type contacts struct {
	// only is the one source that the topics reach, or empty if they reach any.
	only     string
	interval time.Duration
	jitter   func() float64
	hubs     map[string]*hub

	// askAt is when to ask the other sources for specs, or zero.
	askAt      time.Time
	askWait    time.Duration
	promptedAt map[string]time.Time
}

// hub is a source that is known to be Spokewire's.
type hub struct {
	beatAt time.Time
	// hellos counts those that are unanswered, from 1. It is 0 once the hub has answered on this connection.
	hellos      int
	echo        int64
	about, list bool
}

// errand is something to send: a heartbeat, or else a spec resync request. One without a source is for all but the hubs.
type errand struct {
	source string
	beat   *heartbeat.Beat
	about  bool
}

func newContacts(only string, hubs []string, interval time.Duration, jitter func() float64) contacts {
	c := contacts{only: only, interval: interval, jitter: jitter, hubs: map[string]*hub{}, promptedAt: map[string]time.Time{}}
	for _, source := range hubs {
		if c.reaches(source) {
			c.hubs[source] = &hub{}
		}
	}
	return c
}

func (c *contacts) reaches(source string) bool { return c.only == "" || c.only == source }

func (c *contacts) hubNames() []string { return slices.Sorted(maps.Keys(c.hubs)) }

// connected is for whenever anything may have been missed.
func (c *contacts) connected(now time.Time) {
	for _, h := range c.hubs {
		h.beatAt, h.hellos = now, 1
	}
	c.askAt, c.askWait = now, firstAskRetry
}

// announce sends every hub what the agent says of itself.
func (c *contacts) announce(now time.Time) {
	for _, h := range c.hubs {
		h.beatAt, h.about = now, true
	}
}

// heard is for any event from a source. It reports whether the set of hubs has changed.
func (c *contacts) heard(source string, isHub bool, now time.Time) bool {
	switch known := c.hubs[source] != nil; {
	case isHub && !known && c.reaches(source) && len(c.hubs) < maxHubs:
		c.hubs[source] = &hub{beatAt: now, hellos: 1}
		return true
	case !isHub && known:
		delete(c.hubs, source)
		c.askSoon(now)
		return true
	case !isHub && c.askAt.After(now) && c.askWait < longestAsk:
		c.askAt, c.askWait = now.Add(longestAsk), longestAsk // It is there, and so has most likely had the request.
	}
	return false
}

// prompted is for a stock source's status resync request, which says that it has been away.
func (c *contacts) prompted(source string, now time.Time) {
	maps.DeleteFunc(c.promptedAt, func(_ string, at time.Time) bool { return now.Sub(at) >= promptEvery })
	if _, lately := c.promptedAt[source]; !lately {
		c.promptedAt[source], c.askAt = now, now
	}
}

// askSoon is for a spec that was dropped, which a stock source does not send again by itself.
func (c *contacts) askSoon(now time.Time) {
	if soon := now.Add(firstAskRetry); c.askAt.IsZero() || soon.Before(c.askAt) {
		c.askAt, c.askWait = soon, firstAskRetry
	}
}

func (c *contacts) probed(source string, p heartbeat.Probe, now time.Time) {
	h := c.hubs[source]
	if h == nil {
		return
	}
	h.echo, h.list = p.Token, h.list || p.Resync
	if h.hellos > 1 { // A probe that comes before the first hello has gone is no answer to it.
		h.hellos, h.beatAt = 0, now.Add(c.interval)
	}
	if p.Reply {
		h.beatAt, h.about = now, true
	}
}

// due returns what to send now, which it counts as sent, and when to ask again.
func (c *contacts) due(now time.Time) (errands []errand, next time.Time) {
	for _, source := range c.hubNames() {
		h := c.hubs[source]
		if !h.beatAt.After(now) {
			errands = append(errands, errand{source, &heartbeat.Beat{Echo: h.echo, Hello: h.hellos > 0}, h.about || h.hellos > 0})
			wait := c.interval
			if h.hellos > 0 {
				wait = min(c.spread(firstHelloRetry<<min(h.hellos-1, hellosBeforeDoubt/2)), c.interval)
				h.list, h.hellos = h.list || h.hellos%hellosBeforeDoubt == 0, h.hellos+1
			}
			h.beatAt, h.about = now.Add(wait), false
		}
		if h.list {
			errands, h.list = append(errands, errand{source: source}), false
		}
		next = earliest(next, h.beatAt)
	}

	if c.only != "" && c.hubs[c.only] != nil {
		c.askAt = time.Time{}
	} else if !c.askAt.IsZero() && !c.askAt.After(now) {
		errands = append(errands, errand{})
		c.askAt, c.askWait = now.Add(c.spread(c.askWait)), min(2*c.askWait, longestAsk)
	}
	return errands, earliest(next, c.askAt)
}

// spread keeps a fleet that has reconnected together from staying in step.
func (c *contacts) spread(wait time.Duration) time.Duration {
	return wait + time.Duration(c.jitter()*float64(wait)/2)
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
