package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/uuid"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// Action is what a rollout does to a member's bundle.
type Action string

// The actions.
const (
	// Advance gives it the newest revision.
	Advance Action = "advance"
	// Start gives the stable revision to one that has nothing, or calls off a delete.
	Start Action = "start"
	// Refresh fills its own revision in again.
	Refresh Action = "refresh"
	// Revert takes back a withdrawn revision that it has not received.
	Revert Action = "revert"
	Remove Action = "remove"
)

// Move is an action on a member.
type Move struct {
	Action
	*Member
}

// Plan is what a rollout has decided, in the order in which it is stored.
type Plan struct {
	Turns []Turn
	// Undo follows a halt. Nothing else of the plan then counts.
	Undo  bool
	Moves []Move
	// Progress is nil if it is not worth an event.
	Progress *v1alpha1.Progress
}

// Enact stores a plan that was made for a set. It fails with [ErrOutdated] if someone has changed the set
// since, and leaves out each move whose member has changed.
func (s *Store) Enact(ctx context.Context, r Request, planned *Set, p Plan) error {
	return s.Transact(ctx, r, func(tx *Tx) error {
		set, err := tx.set(planned.Name)
		if err != nil || set.Decided != planned.Decided {
			return cmp.Or(err, ErrOutdated)
		}
		for i, turn := range p.Turns {
			if i == len(p.Turns)-1 {
				turn.Progress = p.Progress
			}
			if err := tx.turn(set, turn); err != nil {
				return err
			}
		}
		if p.Undo {
			return tx.undo(set, set.Stable.Revision)
		}
		members := newRoster(set)
		for _, move := range p.Moves {
			if err := members.move(tx, move); err != nil {
				return fmt.Errorf("%s on cluster %s: %w", move.Action, move.Cluster, err)
			}
		}
		if p.Progress == nil || len(p.Turns) > 0 {
			return nil
		}
		return tx.changeSet(set, SetProgressed, p.Progress)
	})
}

func (r *roster) move(t *Tx, move Move) error {
	c, err := t.cluster(move.Cluster)
	if err != nil {
		return err
	}
	m, s, err := r.member(t.view, c)
	if err != nil || m == nil || m.basis != move.basis {
		return err
	}
	switch move.Action {
	case Advance:
		return r.advance(t, s, r.set.Target)
	case Start:
		if s.bundle.awaitsDelete() {
			return r.revert(t, s)
		}
		return r.place(t, s, r.set.Stable)
	case Refresh:
		return r.place(t, s, m.Origin)
	case Revert:
		return r.revert(t, s)
	default:
		if err := r.protect(t, s, r.set.Target.Revision+1); err != nil {
			return err
		}
		return t.startDelete(s.bundle)
	}
}

func (r *roster) advance(t *Tx, s seat, to Origin) error {
	if err := r.protect(t, s, to.Revision); err != nil {
		return err
	}
	return r.place(t, s, to)
}

// place makes a revision of the set the bundle's next version.
func (r *roster) place(t *Tx, s seat, o Origin) error {
	f, err := r.templates.fit(t.view, o, s.site)
	isStored := s.bundle.isOwned() && s.bundle.Current.Values == f.values.Hash // And in use, so not erased.
	if err = cmp.Or(err, f.misfit); err == nil && f.values.Hash != "" && !isStored {
		err = t.putBlobs([]eventlog.Blob{f.values})
	}
	if err != nil {
		return err
	}
	return t.writeForSet(s.bundle, f.revision(r.set.Name))
}

func (t *Tx) writeForSet(b *Bundle, next Revision) error {
	edit, eventType := bundleEdit{objectEdit: objectEdit{Metadata: metadata{Labels: next.Labels, Annotations: b.Metadata.Annotations}}}, BundleUpdated
	if !b.Exists {
		edit.UID, edit.ID, edit.Metadata.Annotations, eventType = uuid.NewUUID(), bundle.ResourceID(t.source, b.Cluster, b.Name), nil, BundleCreated
	}
	return t.revise(b, eventType, edit, next)
}

func (r *roster) revertProvisional(t *Tx, s seat) error {
	if provisional, err := t.isProvisional(s.bundle); err != nil || !provisional {
		return err
	}
	return r.revert(t, s)
}

// revert goes back to the later of the stable revision and what the agent holds. Without either, the bundle stays, and is not sent.
func (r *roster) revert(t *Tx, s seat) error {
	b, stable, last := s.bundle, r.set.Stable, r.set.heldOf(s.bundle)
	if stable != (Origin{}) && stable.Revision >= last.Origin.Revision {
		if f, err := r.templates.fit(t.view, stable, s.site); err != nil || f.misfit == nil {
			return cmp.Or(err, r.place(t, s, stable))
		}
	}
	held, err := t.heldRevision(b, last)
	if err != nil || held.Version == 0 {
		return err
	}
	if held.Origin == (Origin{}) { // It was written by hand, and may have got its label later.
		held.Labels = b.Metadata.Labels
	}
	return t.writeForSet(b, held)
}

// heldRevision returns the version that a cluster holds. It is zero if there is none, or if that is erased.
func (v view) heldRevision(b *Bundle, held Held) (Revision, error) {
	if held.Version == 0 {
		return Revision{}, nil
	}
	r, err := v.revision(b, held.Version)
	if err != nil {
		return r, err
	}
	if _, erasedBy, err := v.join(r); err != nil || erasedBy != 0 {
		return Revision{}, err
	}
	return r, nil
}

// protect gives a bundle the orphaning and ReadOnly of the revisions that it skips on its way to another, but none of their manifests.
func (r *roster) protect(t *Tx, s seat, before int32) error {
	b := s.bundle
	if !b.isOwned() || len(r.set.Protective) == 0 {
		return nil
	} else if err := r.revertProvisional(t, s); err != nil {
		return err
	}
	for _, o := range r.set.Protective {
		if o.Revision <= b.Current.Origin.Revision || o.Revision >= before {
			continue
		}
		skipped, err := r.templates.fit(t.view, o, s.site) // A rule whose value is missing names no object.
		if err != nil {
			return err
		}
		options, guard := skipped.bindings.FillOptions(skipped.Options), b.Current
		if guard.Options.DeleteOption = options.DeleteOption; slices.ContainsFunc(options.ManifestConfigs, isReadOnly) {
			guard.Options.ManifestConfigs = options.ManifestConfigs
		}
		if equality.Semantic.DeepEqual(guard.Options, b.Current.Options) {
			continue
		}
		if err := t.revise(b, BundleUpdated, bundleEdit{objectEdit: objectEdit{Metadata: b.Metadata}}, guard); err != nil {
			return err
		}
	}
	return nil
}

func isReadOnly(config workv1.ManifestConfigOption) bool {
	return config.UpdateStrategy != nil && config.UpdateStrategy.Type == workv1.UpdateStrategyTypeReadOnly
}
