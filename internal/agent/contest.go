package agent

import (
	"fmt"
	"strings"
	"time"

	"github.com/spokewire/spokewire/pkg/apply"
)

const (
	// freeRepairs of one object follow each other without a pause. The pause then doubles.
	freeRepairs = 5
	firstPause  = 100 * time.Millisecond
	maxPause    = 30 * time.Second
	// calmAfter is how long a repair must hold, beyond its pause, to end a contest.
	calmAfter = 30 * time.Second
)

// contest paces the repairs of one object, against a controller that undoes each of them.
type contest struct {
	repairs int
	last    time.Time
	// drift is what the last repair undid, or nil if it failed.
	drift *apply.Drift
}

func (c contest) after(drift *apply.Drift, now time.Time) contest {
	if c.isOver(now) {
		c.repairs = 0
	}
	return contest{repairs: c.repairs + 1, last: now, drift: drift}
}

// nextRepair is the earliest time for another.
func (c contest) nextRepair() time.Time {
	const maxDoublings = 16
	if c.repairs < freeRepairs {
		return c.last
	}
	return c.last.Add(min(firstPause<<min(c.repairs-freeRepairs, maxDoublings), maxPause))
}

func (c contest) end() time.Time { return c.nextRepair().Add(calmAfter) }

func (c contest) isOver(now time.Time) bool { return !now.Before(c.end()) }

// describe returns "" unless there is a fight. It has no count, so that a fight makes one status and not one a round.
func (c contest) describe(now time.Time) string {
	if c.repairs < freeRepairs || c.drift == nil || c.isOver(now) {
		return ""
	}
	who, what := "something", "changing the object"
	if len(c.drift.Managers) > 0 {
		who = fmt.Sprintf("manager %q", strings.Join(c.drift.Managers, ", "))
	}
	if c.drift.Deleted {
		what = "deleting the object"
	} else if len(c.drift.Fields) > 0 {
		what = "changing " + strings.Join(c.drift.Fields, ", ")
	}
	return fmt.Sprintf("%s keeps %s, so drift is repaired with a backoff of up to %s; "+
		"to end the fight, stop that controller, remove the field from the manifest, or list it in ignoreFields", who, what, maxPause)
}
