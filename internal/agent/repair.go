package agent

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spokewire/spokewire/internal/agent/journal"
	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/kube"
)

// repair puts back what has drifted since the last look, and reports whether there was anything to look at.
func (a *Agent) repair(ctx context.Context, k key, t *tracker) bool {
	changed := a.outdated(ctx, t)
	if len(changed) == 0 {
		return false
	}
	entry, memory, err := a.load(k)
	if err != nil || entry.Spec.IsDelete() || !equality.Semantic.DeepEqual(entry.Spec.Header, t.spec.Header) {
		t.retry() // A pass will report the error, or is due anyway.
		return false
	}

	previous := t.failure()
	result, err := a.engine.Repair(ctx, entry.Spec, a.sparingComplete(t, memory), changed)
	a.unblock(result.Unblocked)
	for _, outcome := range result.Outcomes {
		if int(outcome.Meta.Ordinal) < len(t.outcomes) && (ctx.Err() == nil || outcome.Action != apply.Failed) {
			a.noteRepair(t, outcome)
		}
	}
	if stateErr := a.settle(k, t, entry.Spec, result.Memory, false); err != nil || stateErr != nil || ctx.Err() != nil {
		t.retrySoon()
	}
	t.terminating = append(t.terminating, result.Terminating...)
	a.watch(k, t)
	a.logFailure(t, previous)
	return true
}

// outdated returns the objects that have changed and are due for a look, as the watches show them.
func (a *Agent) outdated(ctx context.Context, t *tracker) map[kube.Ref]*unstructured.Unstructured {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	now := time.Now()
	maps.DeleteFunc(t.contests, func(_ kube.Ref, c contest) bool { return c.isOver(now) })

	changed := map[kube.Ref]*unstructured.Unstructured{}
	for i, outcome := range t.outcomes[:min(len(t.outcomes), len(t.looked))] { // A pass that was cut short has watched none.
		ref, resolved := outcome.Ref()
		if !resolved {
			continue
		}
		live, err := a.watcher.Get(ctx, ref)
		if err != nil || versionOf(live) == t.looked[i] {
			continue
		}
		if outcome.Outdated(live) {
			if next := t.contests[ref].nextRepair(); next.After(now) {
				t.lookAgain(next)
				continue
			}
			changed[ref] = live
		}
		t.looked[i] = versionOf(live)
	}
	return changed
}

func versionOf(live *unstructured.Unstructured) string {
	if live == nil {
		return ""
	}
	return live.GetResourceVersion()
}

func (a *Agent) noteRepair(t *tracker, outcome apply.Outcome) {
	t.outcomes[outcome.Meta.Ordinal] = outcome
	ref, _ := outcome.Ref()
	switch outcome.Action {
	case apply.Unchanged:
	case apply.Failed:
		if t.contests[ref] = t.contests[ref].after(outcome.Drift, time.Now()); apply.Retryable(outcome.Err) {
			t.retry()
		}
	default:
		if !t.retryAt.IsZero() && outcome.Action == apply.Created && t.contests[ref].repairs < freeRepairs {
			t.retrySoon() // What failed may have lacked this object, such as its Namespace.
		}
		a.noteDrift(t, outcome)
	}
}

// noteDrift counts and tells of a write that has undone a change on the cluster.
func (a *Agent) noteDrift(t *tracker, outcome apply.Outcome) {
	ref, _ := outcome.Ref()
	before, now := t.contests[ref], time.Now()
	t.contests[ref] = before.after(outcome.Drift, now)
	fight := t.contests[ref].describe(now)
	t.repairs.add(outcome, t.spec.Version, fight != "", now)

	a.metrics.repairs.Inc()
	log := a.Logger.With("bundle", t.spec.NameOrID(), "version", t.spec.Version, "object", ref.String())
	if fight == "" {
		log.Info("drift repaired", "deleted", outcome.Drift.Deleted, "fields", outcome.Drift.Fields, "managers", outcome.Drift.Managers)
		a.journal.Did(journal.Repaired, t.spec.Header, resourcemeta.Title(outcome.Meta)+": "+describeDrift(*outcome.Drift))
	} else if before.describe(now) == "" {
		log.Warn("object contested", "cause", fight)
		a.journal.Did(journal.Repaired, t.spec.Header, resourcemeta.Title(outcome.Meta)+": "+fight)
	}
}

// recordLost reports, once, that someone has deleted the bundle's record.
func (a *Agent) recordLost(ctx context.Context, t *tracker) bool {
	if t.record.Name == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	live, err := a.watcher.Get(ctx, t.record)
	if err != nil || (t.recordLooked != nil && *t.recordLooked == versionOf(live)) {
		return false
	}
	t.recordLooked = new(versionOf(live))
	return live == nil || live.GetDeletionTimestamp() != nil
}
