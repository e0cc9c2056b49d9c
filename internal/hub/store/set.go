package store

import (
	"slices"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
)

// setsTable has NAME -> Set, tombstones included.
const setsTable = "sets"

// Sets is the kind of a BundleSet.
var Sets = Kind{setsTable, setStream, setTypes, func(key string) projection { return &Set{object: object{Name: key}} }}

// Set is the projection of a set's events.
type Set struct {
	object
	Generation int64 `json:"generation"`
	Policy
	Course
	Progress v1alpha1.Progress `json:"progress"`
	// Decided is the number of the last event that a decision depends on.
	Decided int64 `json:"decided"`
}

func (s *Set) fold(e eventlog.Event) (err error) {
	switch {
	case slices.Contains(setEditTypes, e.Type):
		var edit SetEdit
		if err = decode(e, &edit); e.Type == SetCreated {
			s.create(e, edit.objectEdit)
			s.Progress = v1alpha1.Progress{}
		}
		s.Metadata, s.Generation, s.Policy, s.Course, s.Decided = edit.Metadata, edit.Generation, edit.Policy, edit.Course, e.Seq
	case slices.Contains(turnTypes, e.Type):
		var turn Turn
		err = decode(e, &turn)
		s.Course, s.Exists, s.Decided = turn.Course, e.Type != SetDeleted, e.Seq
		if turn.Progress != nil {
			s.Progress = *turn.Progress
		}
	case e.Type == SetProgressed:
		s.Progress = v1alpha1.Progress{}
		err = decode(e, &s.Progress)
	default:
		return unknownEvent(e)
	}
	s.Seq, s.Events = e.Seq, e.Version
	return err
}

// Phase sums a course up.
func (c Course) Phase() v1alpha1.Phase {
	switch {
	case c.Deleting:
		return v1alpha1.Deleting
	case c.Halt != "":
		return v1alpha1.Halted
	case c.Paused:
		return v1alpha1.Paused
	case c.Complete:
		return v1alpha1.Complete
	}
	return v1alpha1.Progressing
}

// IsGated reports whether the revision has to earn its way through stages.
func (s *Set) IsGated() bool { return s.Rollout != nil && !s.AtOnce }

// Withdraws reports whether a revision must not reach a cluster that holds another.
func (c Course) Withdraws(o, held Origin) bool {
	switch o.Template {
	case "", c.Stable.Template, held.Template:
		return false
	case c.Target.Template:
		return c.Halt != ""
	}
	return slices.Contains(c.Abandoned, o.Revision)
}

// heldOf returns what a bundle's cluster holds. One that has lost the bundle, as a site that was
// installed anew has, holds nothing, unless there is no stable revision to give it instead.
func (c Course) heldOf(b *Bundle) Held {
	if !b.MissingSince.IsZero() && c.Stable != (Origin{}) {
		return Held{}
	}
	return b.Held
}

// isWithdrawn is the gate that holds from the commit of a halt or an undo on, however long the reverts take.
func (v view) isWithdrawn(b *Bundle) (bool, error) {
	if !b.awaitsSet() {
		return false, nil
	}
	s, err := v.set(b.Name)
	return s.Withdraws(b.Current.Origin, s.heldOf(b).Origin), err
}

// isProvisional also holds for a version that a halt may yet withdraw. No later one may wait behind that.
func (v view) isProvisional(b *Bundle) (bool, error) {
	if !b.awaitsSet() {
		return false, nil
	}
	s, err := v.set(b.Name)
	o := b.Current.Origin
	isUnproven := o.Template != s.Stable.Template && o.Template != b.Held.Origin.Template
	return (s.Rollout != nil && isUnproven) || s.Withdraws(o, s.heldOf(b).Origin), err
}

func (b *Bundle) awaitsSet() bool { return b.isOwned() && !b.Received && b.Diverged == nil }

func (v view) set(name string) (*Set, error) {
	s, err := load[Set](v, setsTable, name)
	s.Name = name
	return &s, err
}

func (v view) existingSet(name string, p Preconditions) (*Set, error) {
	s, err := v.set(name)
	if err != nil {
		return nil, err
	}
	return s, s.check(setResource, p)
}

func (t *Tx) changeSet(s *Set, eventType string, payload any) error {
	e, err := t.append(setStream+s.Name, s.Events+1, eventType, payload)
	if err == nil {
		err = s.fold(e)
	}
	if err != nil {
		return err
	}
	return t.save(setsTable, s.Name, s)
}

func (t *Tx) turn(s *Set, turn Turn) error {
	if turn.Course.Since = s.Since; turn.Course.Phase() != s.Phase() {
		turn.Course.Since = t.now
	}
	return t.changeSet(s, turn.Type, turn)
}
