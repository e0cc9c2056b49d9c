package presence

import (
	"maps"
	"slices"
	"time"

	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/hub/store"
)

const (
	// defaultInterval stands in until an agent has said what its own is.
	defaultInterval = time.Minute
	// startGrace is how long a cluster that was online has to answer a hub that has just started.
	startGrace = 30 * time.Second
	// minMemory outlasts the pause of an agent that another has pushed off the broker.
	minMemory = 25 * time.Second
	// probeEvery bounds the probes that other events than heartbeats cause.
	probeEvery = 5 * time.Second
	maxRuns    = 16
)

// stockRun stands for every agent that sends no heartbeats.
const stockRun = ""

// peer decides what the hub believes of one cluster's agent. It does no I/O and has no clock.
type peer struct {
	store.Presence
	runs map[string]*run
	// current is the run that sent the last heartbeat, or empty if none has since the hub started.
	current  string
	deadline time.Time
	probedAt time.Time
}

// run is one process that has spoken for the cluster. Two are duplicates only if each is known to
// have been running after the other began, which a restart or a late event can never show.
type run struct {
	name string
	seen time.Time
	// It was running when the token first was issued, or before, and also after the token proven.
	first, proven int64
	// connection is the latest that was heard of, and ended the latest that is over.
	connection, ended int64
}

// Reaction is what the hub owes a cluster after an event.
type Reaction struct {
	// Returned means that the agent may have missed what was sent to it.
	Returned bool
	// Probe asks for a probe, and Reply for one that the agent answers.
	Probe, Reply bool
	// Late means that the event is from a connection that has ended.
	Late bool
}

func newPeer(recorded store.Presence, now time.Time) *peer {
	p := &peer{Presence: recorded, runs: map[string]*run{}}
	p.deadline = now.Add(min(p.patience(), startGrace))
	return p
}

// patience lets one heartbeat get lost and the next be late.
func (p *peer) patience() time.Duration {
	if p.Agent.IntervalMillis == 0 {
		return defaultInterval * 5 / 2
	}
	return p.Agent.Interval() * 5 / 2
}

func (p *peer) run(id string, now time.Time, token int64) *run {
	p.prune(now)
	if p.runs[id] == nil {
		if len(p.runs) == maxRuns {
			delete(p.runs, slices.MinFunc(slices.Sorted(maps.Keys(p.runs)), func(a, b string) int { return p.runs[a].seen.Compare(p.runs[b].seen) }))
		}
		p.runs[id] = &run{name: id, first: token, seen: now}
	}
	return p.runs[id]
}

func (p *peer) prune(now time.Time) {
	maps.DeleteFunc(p.runs, func(_ string, r *run) bool { return now.Sub(r.seen) >= max(p.patience(), minMemory) })
}

func (p *peer) beat(b heartbeat.Beat, now time.Time, token int64) Reaction {
	r := p.run(b.Run, now, token)
	if b.Connection <= r.ended || b.Connection < r.connection {
		return Reaction{Late: true}
	}
	reaction := Reaction{Returned: p.Link != store.Online || b.Hello || b.Connection > r.connection, Probe: b.Hello}
	isNew := r.connection == 0
	if b.About != nil {
		r.name = b.About.Name
	} else if p.Link != store.Online || isNew {
		reaction.Reply = true
	}
	if r.seen, r.connection = now, b.Connection; b.Echo < token { // Another is from before the hub's clock stepped back.
		r.proven = max(r.proven, b.Echo)
	}
	for id, other := range p.runs {
		// Every agent of the cluster gets the probe, and proves with its answer that it is running.
		if id != b.Run && (r.proven < other.first || (isNew && other.connection > other.ended)) {
			reaction.Reply = true
		}
	}
	p.findDuplicates()
	if b.About != nil && (len(p.Duplicates) == 0 || p.Agent.IntervalMillis == 0) { // They would take turns in the log.
		p.Agent = *b.About
	}
	p.Link, p.Cause, p.LastSeen, p.current, p.deadline = store.Online, "", now, b.Run, now.Add(p.patience())
	return reaction
}

func (p *peer) goodbye(g heartbeat.Goodbye, now time.Time, token int64) Reaction {
	r := p.run(g.Run, now, token)
	r.ended = max(r.ended, g.Connection)
	if p.Link != store.Online || (p.current != "" && p.current != g.Run) || r.connection > r.ended || len(p.Duplicates) > 0 {
		return Reaction{}
	}
	p.goOffline(store.CauseConnectionEnded)
	return Reaction{Reply: true} // In case that this run was not the last.
}

// heard is for any other event. Ours says that Spokewire's agent sent it.
func (p *peer) heard(ours bool, now time.Time, token int64) Reaction {
	if ours && p.Link == store.Online {
		p.LastSeen, p.deadline = now, now.Add(p.patience())
		return Reaction{}
	}
	var reaction Reaction
	if (ours || p.Link.HasHeartbeat()) && now.Sub(p.probedAt) >= probeEvery {
		reaction.Reply, p.probedAt = true, now
	}
	if ours { // It may be late, so only a heartbeat brings the cluster back.
		return reaction
	}
	r := p.run(stockRun, now, token)
	r.name, r.seen, r.proven = "one without heartbeats", now, token
	if p.findDuplicates(); len(p.Duplicates) == 0 {
		reaction.Returned = p.Link.HasHeartbeat()
		reaction.Reply = reaction.Returned
		p.Presence = store.Presence{Link: store.NoHeartbeat, LastSeen: now}
	}
	return reaction
}

// tick applies the passing of time, and returns when to call it again, or zero.
func (p *peer) tick(now time.Time) time.Time {
	p.prune(now)
	p.findDuplicates()
	switch {
	case p.Link != store.Online:
		p.Duplicates = nil
		return time.Time{}
	case !now.Before(p.deadline):
		p.goOffline(store.CauseSilent)
		return time.Time{}
	}
	return p.deadline
}

func (p *peer) goOffline(cause string) { p.Link, p.Cause, p.Duplicates = store.Offline, cause, nil }

func (p *peer) findDuplicates() {
	var names []string
	for _, r := range p.runs {
		for _, other := range p.runs {
			if r != other && r.proven > other.first && other.proven > r.first {
				names = append(names, r.name)
				break
			}
		}
	}
	slices.Sort(names)
	p.Duplicates = names
}
