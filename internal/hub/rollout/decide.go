// Package rollout keeps the bundles of each set in step with the fleet, and takes a new revision through its stages.
//
// [Decide] is pure, and level-triggered: all that it goes by comes from the log, so a hub that restarts, or
// a replica that takes over, goes on where the last one stopped. [Run] is the loop around it.
package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

const (
	// movesPerPlan bounds a transaction, and so how far a rollout runs ahead of a failure.
	movesPerPlan = 256
	// startGrace is how long agents have to report to a hub that has just started, before time that it did not see counts.
	startGrace = 30 * time.Second
)

// Clock is the time of a decision.
type Clock struct {
	Now time.Time
	// Started is when the hub began to watch.
	Started time.Time
}

// Decision is what to store, and when to decide again if nothing happens. Its plan always has the progress.
type Decision struct {
	store.Plan
	Wake time.Time
}

// Decide takes members in the order of their names.
func Decide(set *store.Set, members []*store.Member, clock Clock) Decision {
	d := decider{set: new(*set), members: members, Clock: clock}
	d.stages = stagesOf(d.set, members, clock.Now)
	for d.step() {
	}
	if !d.Undo {
		d.planMoves()
	}
	if d.set.Deleting && len(d.Moves) == 0 {
		d.turn(store.SetDeleted, "deleted; its bundles go as their clusters confirm")
	}
	d.watchDeadlines()
	d.Progress = d.progress()
	return d.Decision
}

type decider struct {
	Decision
	Clock
	// set is a copy, which has each turn as soon as it is decided.
	set     *store.Set
	members []*store.Member
	stages  []*stage
	// holding means that the hub has been away, and waits to hear from the agents.
	holding bool
}

func (d *decider) turn(eventType, format string, args ...any) bool {
	d.Turns = append(d.Turns, store.Turn{Type: eventType, Message: fmt.Sprintf(format, args...), Course: d.set.Course})
	return true
}

func (d *decider) wakeAt(t time.Time) {
	if d.Wake.IsZero() || t.Before(d.Wake) {
		d.Wake = t
	}
}

// current is the index of the first stage that has not passed, or the number of stages.
func (d *decider) current() int {
	if i := slices.IndexFunc(d.stages, func(s *stage) bool { return !slices.Contains(d.set.Passed, s.name) }); i >= 0 && !d.set.Complete {
		return i
	}
	return len(d.stages)
}

// step takes one turn, and reports whether there may be another.
func (d *decider) step() bool {
	set, current := d.set, d.current()
	if set.Deleting || set.Complete || set.Halt != "" {
		return false
	}
	// A stage that has passed still counts, since a canary may take its time to die.
	for _, s := range d.stages[:min(current+1, len(d.stages))] {
		failed := s.counts.Failed
		if s.overdue > 0 && set.IsGated() && d.hold(s.deadline) {
			failed -= s.overdue
		}
		if failed > s.limit(s.budget, false) {
			return d.halt(s)
		}
	}
	switch {
	case set.Paused || d.holding:
		return false
	case current < len(d.stages):
		return d.stepStage(d.stages[current])
	}
	set.Complete, set.Stable, set.Passed = true, set.Target, nil
	return d.turn(store.SetCompleted, "rolled out: %s", describe(d.total()))
}

// hold reports whether the hub has watched for too short a time to go by the clock.
func (d *decider) hold(atMost time.Duration) bool {
	until := d.Started.Add(min(startGrace, atMost))
	if !d.Now.Before(until) {
		return false
	}
	d.holding = true
	d.wakeAt(until)
	return true
}

func (d *decider) halt(s *stage) bool {
	first := s.members[slices.IndexFunc(s.members, func(m member) bool { return m.state == v1alpha1.MemberFailed })]
	d.set.Soak = store.Soak{}
	d.set.Halt = fmt.Sprintf("stage %s has %d failed, more than the %d allowed; %s: %s",
		s.name, s.counts.Failed, s.limit(s.budget, false), first.Cluster, s.show(d.set, first).Message)
	d.Undo = d.set.Rollout.AutoUndo && d.set.Stable != (store.Origin{})
	d.stages = stagesOf(d.set, d.members, d.Now) // What was on its way is now withdrawn.
	d.turn(store.SetHalted, "%s", d.set.Halt)
	return false
}

func (d *decider) stepStage(s *stage) bool {
	set := d.set
	switch soakEnd := set.Soak.Since.Add(s.soak); {
	case set.Soak.Stage == s.name && s.hasLapsed(set.Soak.Since):
		set.Soak = store.Soak{}
		return d.turn(store.SetSoakBroken, "stage %s has ceased to be healthy, and will soak afresh: %s", s.name, describe(s.counts))
	case !s.isSettled():
		if d.isSoaking(s) {
			d.wakeAt(soakEnd) // The message changes then.
		}
		return false
	case s.soak == 0:
	case set.Soak.Stage != s.name:
		set.Soak = store.Soak{Stage: s.name, Since: d.Now}
		return d.turn(store.SetSoaking, "stage %s soaks for %s: %s", s.name, s.soak, describe(s.counts))
	case d.isSoaking(s):
		d.wakeAt(soakEnd)
		return false
	case set.Soak.Since.Before(d.Started) && d.hold(s.soak):
		return false
	}
	set.Soak, set.Passed = store.Soak{}, append(slices.Clone(set.Passed), s.name)
	return d.turn(store.SetStagePassed, "stage %s passed: %s", s.name, describe(s.counts))
}

// isSoaking reports whether a stage's soak has begun, and has time left.
func (d *decider) isSoaking(s *stage) bool {
	return d.set.Soak.Stage == s.name && d.Now.Before(d.set.Soak.Since.Add(s.soak))
}

func (d *decider) watchDeadlines() {
	for _, s := range d.stages {
		for _, m := range s.members {
			if m.state == v1alpha1.MemberUpdating {
				d.wakeAt(m.started.Add(s.deadline))
			}
		}
	}
}
