package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/pkg/statussync"
)

// report offers the outbox a status from the last pass and the watches.
func (a *Agent) report(ctx context.Context, k key, t *tracker) {
	if status, ok := a.evaluate(ctx, k, t); ok {
		a.outbox.offer(bundle.Status{Header: t.spec.Header, Work: status})
	}
}

// noteComplete comes before a write, so that an object that has just finished is left alone.
func (a *Agent) noteComplete(ctx context.Context, k key, t *tracker) {
	if len(t.outcomes) > 0 && bundle.CanComplete(t.spec.Work) {
		a.evaluate(ctx, k, t)
	}
}

// evaluate returns the bundle's status, having stored what has finished.
func (a *Agent) evaluate(ctx context.Context, k key, t *tracker) (_ workv1.ManifestWorkStatus, ok bool) {
	if t.spec.ID == "" {
		return workv1.ManifestWorkStatus{}, false // No pass has got as far as reading the inbox.
	}
	objects := a.observe(ctx, k, t)
	if ctx.Err() != nil {
		return workv1.ManifestWorkStatus{}, false // Failures that a stop caused are no news.
	}
	status := statussync.Build(statussync.Input{
		Spec: t.spec, Objects: objects, Err: t.err, AllowSecretData: a.AllowSecretData,
		Previous: a.outbox.current(k).Work, Now: time.Now(), Finished: t.finished, Cache: &t.cache,
	})
	a.storeFinished(k, t, t.finished.After(status))
	return status, true
}

// observe joins each outcome of the last pass with what the watches show now.
func (a *Agent) observe(ctx context.Context, k key, t *tracker) []statussync.Object {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var refs []kube.Ref
	for _, outcome := range t.outcomes {
		if ref, resolved := outcome.Ref(); resolved {
			refs = append(refs, ref)
		}
	}
	readings, now := a.watcher.Read(ctx, k, refs), time.Now()

	objects := make([]statussync.Object, len(t.outcomes))
	for i, outcome := range t.outcomes {
		object := statussync.Object{Meta: outcome.Meta, ApplyErr: outcome.Err, HideContent: outcome.Withheld, HeldBack: outcome.HeldBack}
		if errors.Is(outcome.Err, apply.ErrIgnoreFields) {
			object.ApplyReason = workv1.AppliedManifestSSAIgnoreFieldError
		}
		if ref, resolved := outcome.Ref(); resolved {
			if object.Contest = t.contests[ref].describe(now); object.Contest != "" {
				t.lookAgain(t.contests[ref].end())
			}
			object.See(readings[0])
			readings = readings[1:]
		}
		objects[i] = object
	}
	return objects
}

// storeFinished writes whether or not there is a broker, or a restart could run a Job again.
func (a *Agent) storeFinished(k key, t *tracker, next statussync.Finished) {
	if equality.Semantic.DeepEqual(t.finished, next) {
		return
	}
	before, after := t.finished.Complete(), next.Complete()
	resumes := slices.ContainsFunc(before, func(id workv1.ResourceIdentifier) bool { return !slices.Contains(after, id) })
	// A change that the server refused is held back from now on.
	if resumes || (len(after) > len(before) && t.failure() != nil) {
		t.retrySoon()
	}
	t.finished = next
	if err := a.state.update(func(tx *stateTx) error { return putFinished(tx, k, next) }); err != nil {
		a.Logger.Error("cannot store what has finished; trying again", "bundle", t.spec.NameOrID(), "error", err)
		t.retry()
	} else if len(after) > len(before) {
		a.Logger.Info("objects complete", "bundle", t.spec.NameOrID(), "version", t.spec.Version, "count", len(after))
	}
}

func putFinished(tx *stateTx, k key, finished statussync.Finished) error {
	if len(finished) == 0 {
		return tx.delete(finishedBucket, k)
	}
	return tx.put(finishedBucket, k, finished)
}
