package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/internal/specdiff"
)

// OfSet returns the edits of a set and the steps of its rollouts: the newest so many, or all if limit is 0.
func OfSet(ctx context.Context, s *store.Store, name string, limit int) (h v1alpha1.History, err error) {
	redactor := redact.Keyed(s.RedactionKey())
	h.Sequence, err = s.SetSteps(ctx, name, func(step store.Step) (bool, error) {
		if h.Truncated = limit > 0 && len(h.Items) == limit; h.Truncated {
			return false, nil
		}
		r, err := ofSet(step, redactor)
		h.Items = append(h.Items, v1alpha1.Entry{
			Sequence: step.Seq, Time: step.Time, Bundle: name, Actor: step.Actor, Type: r.kind, Version: r.version, Message: r.message,
		})
		return true, err
	})
	slices.Reverse(h.Items)
	return h, err
}

var turnEntries = map[string]v1alpha1.EntryType{
	store.SetHalted: v1alpha1.EntryFailed, store.SetDeleting: v1alpha1.EntryDelete, store.SetDeleted: v1alpha1.EntryDeleted,
}

func ofSet(step store.Step, redactor *redact.Redactor) (remark, error) {
	if step.Type == store.HubErased {
		return ofErasure(step)
	}
	before, after, err := step.SetEdits()
	if err != nil {
		return remark{}, err
	} else if after != nil {
		return ofSetEdit(step, before, after, redactor)
	}
	var turn store.Turn
	err = step.Decode(&turn)
	r := remark{v1alpha1.EntryRollout, turn.Course.Target.Revision, turn.Message}
	if kind, isSpecial := turnEntries[step.Type]; isSpecial {
		r.kind = kind
	}
	if step.Type == store.SetHalted {
		r.message = "halted: " + r.message
	}
	return r, err
}

func ofSetEdit(step store.Step, before, after *store.SetEdit, redactor *redact.Redactor) (remark, error) {
	r := remark{kind: v1alpha1.EntryEdit, version: after.Course.Target.Revision}
	var lead string
	var changes []string
	switch {
	case before == nil:
		lead, before = "created: ", &store.SetEdit{}
	case after.UndoneTo != 0:
		r.kind, lead = v1alpha1.EntryRollback, fmt.Sprintf("back to revision %d: ", after.UndoneTo)
	case after.OwnersOnly:
		changes = []string{ownersChanged}
	case after.Generation == before.Generation:
		changes = []string{"its labels or annotations changed"}
	}
	var err error
	if before.Course.Target != after.Course.Target {
		changes, err = templateChanges(step, before.Course.Target, after.Course.Target, redactor)
	}
	if selector := store.SelectorOf(after.Policy.Selector); !equality.Semantic.DeepEqual(before.Policy.Selector, after.Policy.Selector) && selector.Empty() {
		changes = append(changes, "it selects every cluster")
	} else if !equality.Semantic.DeepEqual(before.Policy.Selector, after.Policy.Selector) {
		changes = append(changes, "it selects "+selector.String())
	}
	if before.Policy.Selector = after.Policy.Selector; step.Type != store.SetCreated && !equality.Semantic.DeepEqual(before.Policy, after.Policy) {
		changes = append(changes, "its rollout or maxRemoval changed")
	}
	r.message = lead + strings.Join(changes, "; ")
	return r, err
}

func templateChanges(step store.Step, from, to store.Origin, redactor *redact.Redactor) (changes []string, _ error) {
	now, err := step.Template(to)
	if err != nil {
		return nil, err
	}
	old := now
	if old.Spec.Workload.Manifests = nil; from != (store.Origin{}) {
		if old, err = step.Template(from); err != nil {
			return nil, err
		}
	}
	differences, err := specdiff.Specs(old.Spec, now.Spec, redactor)
	if len(differences) > 0 {
		changes = append(changes, specdiff.Summary(differences))
	}
	if !equality.Semantic.DeepEqual(old.Defaults, now.Defaults) || !maps.Equal(old.Metadata.Labels, now.Metadata.Labels) {
		changes = append(changes, "the template's defaults or labels changed")
	}
	if len(changes) == 0 {
		return []string{"the manifests are in another order"}, err
	}
	return changes, err
}
