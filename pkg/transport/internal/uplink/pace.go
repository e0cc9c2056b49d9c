package uplink

import (
	"math/rand/v2"
	"time"
)

const (
	firstWait   = 500 * time.Millisecond
	longestWait = 8 * time.Second
	// A connection that ends sooner is flapping, and does not reset the wait.
	stableAfter = 10 * time.Second

	// A short patience finds the end of an outage soon. A long one gets through on a
	// link that is slower than that, so it is tried in turn once an outage is long.
	shortPatience = 5 * time.Second
	longPatience  = 15 * time.Second
	longOutage    = time.Minute
)

// pace decides when the next attempt starts, and how much silence it bears.
type pace struct {
	wait, outage time.Duration
	// patient is about the next attempt, and slow about the last that connected.
	patient, slow bool
}

func (p *pace) patience() time.Duration {
	if p.patient {
		return longPatience
	}
	return shortPatience
}

// after returns the pause that follows an attempt, which was connected for held of the time that it took.
func (p *pace) after(took, held time.Duration) time.Duration {
	if held > stableAfter {
		p.wait = 0
	}
	p.wait = min(max(2*p.wait, firstWait), longestWait)
	if held > 0 {
		p.slow = p.patient && took-held > shortPatience
		p.outage, p.patient, took = 0, false, 0
	}
	// An attempt that hung has done its waiting.
	pause := max(jitter(p.wait)-took, jitter(firstWait))
	p.outage += took + pause
	p.patient = !p.patient && (p.slow || p.outage > longOutage)
	return pause
}

func jitter(most time.Duration) time.Duration { return most - rand.N(most*4/5) }
