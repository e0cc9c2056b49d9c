package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
)

// Pause lets no further cluster start on a revision that is not yet stable, until Resume.
func (s *Store) Pause(ctx context.Context, r Request, name string) (*v1alpha1.BundleSet, error) {
	return s.command(ctx, r, name, Preconditions{}, func(tx *Tx, set *Set) error {
		if err := set.checkOpen(r); err != nil || set.Paused {
			return err
		}
		c := set.Course
		c.Paused = true
		return tx.turn(set, Turn{Type: SetPaused, Message: "paused", Course: c})
	})
}

// Resume ends a pause or a halt. After a halt, deadlines begin again.
func (s *Store) Resume(ctx context.Context, r Request, name string) (*v1alpha1.BundleSet, error) {
	return s.command(ctx, r, name, Preconditions{}, func(tx *Tx, set *Set) error {
		if err := set.checkOpen(r); err != nil || (!set.Paused && set.Halt == "") {
			return err
		}
		c := set.Course
		if c.Halt != "" {
			c.Resumed = tx.now
		}
		c.Paused, c.Halt = false, ""
		return tx.turn(set, Turn{Type: SetResumed, Message: "resumed", Course: c})
	})
}

// Undo makes a new revision with the template of an earlier one, unless the set has that template.
// Revision 0 is the last good one.
func (s *Store) Undo(ctx context.Context, r Request, name string, to int32) (*v1alpha1.BundleSet, error) {
	return s.command(ctx, r, name, Preconditions{}, func(tx *Tx, set *Set) error {
		if err := set.checkOpen(r); err != nil {
			return err
		}
		return tx.undo(set, to)
	})
}

func (t *Tx) undo(set *Set, to int32) error {
	back, err := t.undoTarget(set, to)
	if err != nil || back.Template == set.Target.Template {
		return err
	}
	earlier, _, err := t.shownTemplate(back.Template)
	if err != nil {
		return err
	} else if earlier.erasedBy != 0 {
		return apierrors.NewConflict(setResource, set.Name, errErased("revision", back.Revision, earlier.erasedBy))
	}
	c, err := t.nextCourse(set, back.Template, earlier.storedTemplate)
	if err != nil {
		return err
	}
	if back.completed {
		c.AtOnce, c.Stable = true, c.Target
	}
	c.Paused, c.Undone, c.UndoneHalt, c.Abandoned = false, set.Target.Revision, set.Halt, remember(c.Abandoned, set.Target.Revision)
	c.Protective = slices.DeleteFunc(slices.Clone(c.Protective), func(o Origin) bool { return o.Revision > back.Revision && o != c.Target })
	return t.changeSet(set, SetUndone, SetEdit{objectEdit{Metadata: set.Metadata}, set.Generation + 1, set.Policy, c, back.Revision})
}

type pastRevision struct {
	Origin
	completed bool
}

// undoTarget prefers the last revision that was rolled out whole. Unless asked, it takes none that was abandoned.
func (v view) undoTarget(set *Set, to int32) (best pastRevision, _ error) {
	past := eventlog.Selection{Streams: []string{setStream + set.Name}, Types: append(slices.Clone(setEditTypes), SetCompleted), UpTo: present, NewestFirst: true}
	for e, err := range v.reader.Select(past) {
		var step struct {
			Course Course `json:"course"`
		}
		if err == nil {
			err = decode(e, &step)
		}
		if err != nil {
			return best, err
		}
		r := pastRevision{step.Course.Target, step.Course.Target == step.Course.Stable}
		isCandidate := to == 0 && r.Template != set.Target.Template && !slices.Contains(set.Abandoned, r.Revision)
		if r.Revision == to || (isCandidate && r.completed) {
			return r, nil
		} else if isCandidate && best.Revision == 0 {
			best = r
		}
		if e.Type == SetCreated {
			break
		}
	}
	advice := fmt.Sprintf(`"hub rollout history %s" lists its revisions`, set.Name)
	switch {
	case to != 0:
		return best, notFound("set %s has no revision %d; %s", set.Name, to, advice)
	case best.Revision == 0:
		return best, apierrors.NewConflict(setResource, set.Name, errors.New("it has no good revision to go back to; apply a corrected one, or delete the set; "+advice))
	}
	return best, nil
}

// SetSteps visits the edits, turns and erasures of a set, newest first, until visit reports false.
func (s *Store) SetSteps(ctx context.Context, name string, visit func(Step) (bool, error)) (head int64, _ error) {
	return read(ctx, s, func(v view) (int64, error) {
		if set, err := v.set(name); err != nil {
			return 0, err
		} else if set.Events == 0 {
			return 0, notFound(`there has never been a set %q; "hub rollout list" lists them`, name)
		}
		steps := eventlog.Selection{
			Streams: []string{setStream + name, hubStream}, Types: slices.Concat(setEditTypes, turnTypes, []string{HubErased}), UpTo: present, NewestFirst: true,
		}
		for e, err := range v.reader.Select(steps) {
			more, isOwn := true, true
			if err == nil && e.Type == HubErased {
				e, isOwn, err = narrowErasure(e, func(stream string) bool { return stream == setStream+name })
			}
			if err == nil && isOwn {
				more, err = visit(Step{Event: e, Scope: Scope{Set: name}, view: v})
			}
			if err != nil {
				return 0, err
			} else if !more {
				break
			}
		}
		return v.reader.Head()
	})
}

// SetEdits returns the edit of a set that the event is, and the one before it. Either is nil if there is none.
func (s Step) SetEdits() (before, after *SetEdit, _ error) {
	if !slices.Contains(setEditTypes, s.Type) {
		return nil, nil, nil
	}
	if err := s.Decode(&after); err != nil || s.Type == SetCreated {
		return nil, after, err
	}
	earlier, err := s.view.reader.Latest(s.Stream, setEditTypes, s.Seq-1)
	if err == nil && len(earlier) > 0 {
		err = decode(earlier[len(earlier)-1], &before)
	}
	return before, after, err
}

// Template returns that of a revision.
func (s Step) Template(o Origin) (v1alpha1.Template, error) {
	_, shown, err := s.view.shownTemplate(o.Template)
	return shown, err
}
