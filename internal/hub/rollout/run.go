package rollout

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/spokewire/spokewire/internal/hub/store"
)

const (
	actor = "hub:rollout"
	// gatherFor lets many statuses share a decision, which looks at every member.
	gatherFor, gatherPerMember = 25 * time.Millisecond, 20 * time.Microsecond
	// progressEvery bounds the events that only say how the counts stand.
	progressEvery = 500 * time.Millisecond
	retryAfter    = 5 * time.Second
)

type controller struct {
	store   *store.Store
	logger  *slog.Logger
	started time.Time
	rolls   store.Rolls
	timers  map[string]timers
}

// timers is the soft state of a set.
type timers struct {
	// wake is when to decide though nothing has happened, or zero. Until quiet, nothing is decided.
	wake, quiet, reported time.Time
}

// Run works until ctx ends. It fails only if the store cannot be read.
func Run(ctx context.Context, s *store.Store, logger *slog.Logger) error {
	c := controller{store: s, logger: logger, started: time.Now(), timers: map[string]timers{}}
	for {
		changed := s.Changed()
		if err := s.UpdateRolls(ctx, &c.rolls); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("rollout: %w", err)
		}
		busy, wake := c.pass(ctx)
		if busy {
			continue
		}
		select {
		case <-changed:
			wake = time.After(c.gatherTime())
		case <-wake:
			continue
		case <-ctx.Done():
		}
		select {
		case <-wake:
		case <-ctx.Done():
		}
	}
}

func (c *controller) gatherTime() time.Duration {
	var largest int
	for _, roll := range c.rolls.ByName {
		largest = max(largest, len(roll.Members))
	}
	return gatherFor + time.Duration(largest)*gatherPerMember
}

// pass gives each set one turn, so that a large one holds up no other. It reports whether one has more to do at once.
func (c *controller) pass(ctx context.Context) (busy bool, wake <-chan time.Time) {
	var first time.Time
	maps.DeleteFunc(c.timers, func(name string, _ timers) bool { return c.rolls.ByName[name] == nil })
	for _, name := range slices.Sorted(maps.Keys(c.rolls.ByName)) {
		roll, t, now := c.rolls.ByName[name], c.timers[name], time.Now()
		if !now.Before(t.quiet) && (roll.Changed || (!t.wake.IsZero() && !now.Before(t.wake))) {
			more, err := c.decide(ctx, roll, &t, now)
			if err != nil && ctx.Err() == nil {
				c.logger.Error("cannot go on with a rollout; trying again", "set", name, "error", err)
				t.quiet, t.wake = now.Add(retryAfter), now.Add(retryAfter)
			}
			c.timers[name], busy = t, busy || more
		}
		if !t.wake.IsZero() && (first.IsZero() || t.wake.Before(first)) {
			first = t.wake
		}
	}
	if !first.IsZero() {
		wake = time.After(time.Until(first))
	}
	return busy, wake
}

func (c *controller) decide(ctx context.Context, roll *store.Roll, t *timers, now time.Time) (more bool, _ error) {
	if roll.Changed = false; roll.Fault != nil {
		return false, roll.Fault
	}
	set := roll.Set
	d := Decide(set, roll.Members, Clock{Now: now.UTC(), Started: c.started})
	t.wake = d.Wake
	switch next := t.reported.Add(progressEvery); {
	case reflect.DeepEqual(*d.Progress, set.Progress):
		d.Progress = nil
	case len(d.Turns) == 0 && set.Progress.ObservedGeneration == set.Generation && set.Seq != set.Decided && now.Before(next):
		if d.Progress = nil; t.wake.IsZero() || next.Before(t.wake) {
			t.wake = next
		}
	default:
		t.reported = now
	}
	if len(d.Turns) == 0 && len(d.Moves) == 0 && d.Progress == nil {
		return false, nil
	}

	// Whatever has outdated the plan is an event, which brings the next.
	if err := c.store.Enact(ctx, store.Request{Actor: actor}, set, d.Plan); errors.Is(err, store.ErrOutdated) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	for _, turn := range d.Turns {
		level := slog.LevelInfo
		if turn.Type == store.SetHalted {
			level = slog.LevelWarn
		}
		c.logger.Log(ctx, level, "rollout has moved on", "set", set.Name, "revision", set.Target.Revision, "phase", turn.Course.Phase(), "step", turn.Message)
	}
	return len(d.Moves) == movesPerPlan, nil
}
