package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// rememberedRevisions bounds the lists in a course, which each of its events repeats.
const rememberedRevisions = 64

var (
	setResource = v1alpha1.GroupVersion.WithResource("bundlesets").GroupResource()

	errSetDeleting = errors.New("it is being deleted; apply it again in a moment")
)

// GetSet returns a set.
func (s *Store) GetSet(ctx context.Context, name string) (*v1alpha1.BundleSet, error) {
	return read(ctx, s, func(v view) (*v1alpha1.BundleSet, error) {
		set, err := v.existingSet(name, Preconditions{})
		if err != nil {
			return nil, err
		}
		return v.renderSet(set, false)
	})
}

// CreateSet stores a new set. If the name was used before, revisions go on rising.
func (s *Store) CreateSet(ctx context.Context, r Request, want *v1alpha1.BundleSet) (*v1alpha1.BundleSet, error) {
	d, err := s.newSetDraft(want)
	if err != nil {
		return nil, err
	}
	return write(ctx, s, r, func(tx *Tx) (*v1alpha1.BundleSet, error) {
		set, err := tx.set(want.Name)
		if err != nil {
			return nil, err
		} else if set.Exists {
			return nil, apierrors.NewAlreadyExists(setResource, want.Name)
		}
		edit := SetEdit{objectEdit: objectEdit{UID: uuid.NewUUID(), Metadata: d.metadata}, Generation: set.Generation + 1, Policy: d.policy}
		edit.Course = Course{Target: Origin{set.Target.Revision + 1, d.hash}, Since: tx.now}
		if protects(d.template.Options) {
			edit.Course.Protective = []Origin{edit.Course.Target}
		}
		return tx.editSet(set, SetCreated, edit, d)
	})
}

// UpdateSet replaces a set's spec, labels and annotations. No change makes no event. Unless it is
// confirmed, it refuses to take the set from more clusters than that allows.
func (s *Store) UpdateSet(ctx context.Context, r Request, want *v1alpha1.BundleSet, confirmed bool) (*v1alpha1.BundleSet, error) {
	d, err := s.newSetDraft(want)
	if err != nil {
		return nil, err
	}
	return write(ctx, s, r, func(tx *Tx) (*v1alpha1.BundleSet, error) {
		set, err := tx.set(want.Name)
		if err == nil {
			err = cmp.Or(tx.checkBasis(set.object, set.Generation, r, want), set.check(setResource, preconditionsOf(want.ObjectMeta)), set.checkOpen(r))
		}
		if err != nil {
			return nil, err
		}
		edit := SetEdit{objectEdit: objectEdit{Metadata: d.metadata}, Generation: set.Generation + 1, Policy: d.policy, Course: set.Course}
		switch {
		case d.hash != set.Target.Template:
			edit.Course, err = tx.nextCourse(set, d.hash, d.template.storedTemplate)
		case !equality.Semantic.DeepEqual(d.policy, set.Policy):
		case d.metadata.equal(set.Metadata):
			return tx.renderSet(set, false)
		default:
			edit.Generation, edit.OwnersOnly = set.Generation, d.metadata.sameValues(set.Metadata)
		}
		if err == nil && !confirmed && want.Annotations[v1alpha1.ConfirmRemovalAnnotation] != strconv.FormatInt(set.Generation, 10) {
			err = tx.checkRemoval(set, d.policy.Selector)
		}
		if err != nil {
			return nil, err
		}
		return tx.editSet(set, SetUpdated, edit, d)
	})
}

func (t *Tx) editSet(set *Set, eventType string, edit SetEdit, d setDraft) (*v1alpha1.BundleSet, error) {
	if err := t.putBlobs(d.blobs); err != nil {
		return nil, err
	}
	if err := t.changeSet(set, eventType, edit); err != nil {
		return nil, err
	}
	return t.renderSet(set, false)
}

// checkOpen fails unless the set takes changes, and is at the generation that the request is for.
func (s *Set) checkOpen(r Request) error {
	switch {
	case s.Deleting:
		return apierrors.NewConflict(setResource, s.Name, errSetDeleting)
	case r.From != nil && int64(*r.From) != s.Generation:
		return apierrors.NewConflict(setResource, s.Name, fmt.Errorf("it is at generation %d, not %d", s.Generation, *r.From))
	}
	return nil
}

// nextCourse starts the rollout of a template. A pause lasts.
func (t *Tx) nextCourse(set *Set, hash string, next storedTemplate) (Course, error) {
	c := Course{
		Target: Origin{set.Target.Revision + 1, hash}, Stable: set.Stable, Paused: set.Paused, Since: t.now,
		Abandoned: set.Abandoned, Protective: set.Protective,
	}
	if c.AtOnce = hash == c.Stable.Template; c.AtOnce {
		c.Stable = c.Target
	}
	if set.Halt != "" || (set.IsGated() && !set.Complete) {
		c.Abandoned = remember(c.Abandoned, set.Target.Revision)
	}
	previous, err := jsonBlob[storedTemplate](t.view, set.Target.Template)
	if protects(next.Options) && !equality.Semantic.DeepEqual(next.Options, previous.Options) {
		c.Protective = remember(c.Protective, c.Target)
	}
	return c, err
}

func remember[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(slices.Clone(list[max(len(list)+1-rememberedRevisions, 0):]), item)
}

// checkRemoval goes by the stored limit, so that one edit cannot both raise it and use it.
func (v view) checkRemoval(set *Set, next *metav1.LabelSelector) error {
	if equality.Semantic.DeepEqual(set.Selector, next) {
		return nil
	}
	clusters, err := loadAll[*cluster](v, clustersTable, "")
	before, after := SelectorOf(set.Selector), SelectorOf(next)
	clusters = slices.DeleteFunc(clusters, func(c *cluster) bool { return !c.isSelectedBy(before) })
	var lost []string
	for _, c := range clusters {
		if !c.isSelectedBy(after) {
			lost = append(lost, c.Name)
		}
	}
	limit, allowed := v1alpha1.RemovalLimit(set.MaxRemoval, len(clusters))
	if err != nil || len(lost) <= allowed {
		return err
	}
	const named = 5
	names := strings.Join(lost[:min(len(lost), named)], ", ")
	if len(lost) > named {
		names += ", ..."
	}
	stakes := fmt.Sprintf("this edit deletes the set's objects from %d of its %d clusters (%s), and maxRemoval is %s", len(lost), len(clusters), names, limit.String())
	refusal := apierrors.NewConflict(setResource, set.Name, fmt.Errorf(`%s; if that is meant, add the annotation %s: "%d" to the edit, or use "hub apply --confirm-removal"`,
		stakes, v1alpha1.ConfirmRemovalAnnotation, set.Generation))
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: v1alpha1.CauseRemoval, Message: stakes, Field: "spec.clusterSelector"}}
	return refusal
}

func (c *cluster) isSelectedBy(selector labels.Selector) bool {
	return c.Exists && c.Removal == "" && selector.Matches(labels.Set(c.Metadata.Labels))
}

// DeleteSet starts a delete. The set stays until that of each of its bundles has begun.
func (s *Store) DeleteSet(ctx context.Context, r Request, name string, p Preconditions) (*v1alpha1.BundleSet, error) {
	return s.command(ctx, r, name, p, func(tx *Tx, set *Set) error {
		if set.Deleting {
			return nil
		}
		c := set.Course
		c.Deleting = true
		return cmp.Or(set.checkOpen(r), tx.turn(set, Turn{Type: SetDeleting, Message: "asked for the delete", Course: c}))
	})
}

func (s *Store) command(ctx context.Context, r Request, name string, p Preconditions, run func(*Tx, *Set) error) (*v1alpha1.BundleSet, error) {
	return write(ctx, s, r, func(tx *Tx) (*v1alpha1.BundleSet, error) {
		set, err := tx.existingSet(name, p)
		if err == nil {
			err = run(tx, set)
		}
		if err != nil {
			return nil, err
		}
		return tx.renderSet(set, false)
	})
}
