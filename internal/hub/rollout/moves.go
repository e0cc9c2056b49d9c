package rollout

import (
	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

func (d *decider) move(action store.Action, m *store.Member) {
	if len(d.Moves) < movesPerPlan {
		d.Moves = append(d.Moves, store.Move{Action: action, Member: m})
	}
}

func (d *decider) planMoves() {
	for _, m := range d.members {
		if m.Origin != (store.Origin{}) && (d.set.Deleting || !m.Selected) {
			d.move(store.Remove, m)
		}
	}
	if d.set.Deleting {
		return
	}
	current := d.current()
	isOpen := d.set.Complete || (d.set.Halt == "" && !d.set.Paused && !d.holding)
	for i, s := range d.stages {
		var slots int
		switch {
		case !isOpen || i > current:
		case i < current || s.concurrency == nil:
			slots = unlimited
		default:
			slots = s.slots()
		}
		d.planStage(s, slots)
	}
}

// planStage gives the revision to as many as there are slots. An offline cluster takes none, and so gets it
// only where there is no limit: otherwise many that return together would all start at once.
func (d *decider) planStage(s *stage, slots int) {
	isLimited := slots != unlimited
	for _, m := range s.members {
		switch wants := m.Obstacle == "" && m.Origin.Template != d.set.Target.Template; {
		case wants && (!isLimited || (slots > 0 && m.state == v1alpha1.MemberPending)):
			d.move(store.Advance, m.Member)
			slots--
		case isWithdrawn(d.set.Course, m.Member):
			if m.CanRevert {
				d.move(store.Revert, m.Member)
			}
		case m.CanStart:
			d.move(store.Start, m.Member)
		case m.Outdated:
			d.move(store.Refresh, m.Member)
		}
	}
}
