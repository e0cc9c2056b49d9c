package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/pkg/statussync"
)

// pass acts on what the inbox holds, reports, and then stores its progress. A crash
// before that last step only repeats the pass.
func (a *Agent) pass(ctx context.Context, k key, t *tracker) {
	t.retryAt = time.Time{}
	entry, memory, err := a.load(k)
	if err == nil && entry.Lost { // What was scheduled has turned out to be older than what is on the cluster.
		a.forget(k, t)
	} else if err == nil {
		err = a.act(ctx, k, t, entry, memory)
	}
	if err != nil {
		a.Logger.Error("cannot use the agent's state; trying again", "bundle", entry.Spec.NameOrID(), "error", err)
		t.retry()
	}
}

func (a *Agent) load(k key) (entry inbox.Entry, memory apply.Memory, _ error) {
	err := a.state.view(func(tx *stateTx) error {
		_, entryErr := tx.get(inboxBucket, k, &entry)
		_, memoryErr := tx.get(memoryBucket, k, &memory)
		return errors.Join(entryErr, memoryErr)
	})
	return entry, memory, err
}

// act returns an error only if the state cannot be written.
func (a *Agent) act(ctx context.Context, k key, t *tracker, entry inbox.Entry, memory apply.Memory) error {
	previous := t.failure()
	if !equality.Semantic.DeepEqual(t.spec.Work.ManifestConfigs, entry.Spec.Work.ManifestConfigs) {
		t.cache = statussync.Cache{}
	}
	t.spec, t.outcomes, t.terminating, t.record, t.err = entry.Spec, nil, nil, kube.Ref{}, nil
	t.spec.Work.Workload.Manifests = nil

	if err := a.catchUp(ctx, k, t, entry.Earlier, &memory); err != nil {
		return err
	}
	result := apply.Result{Memory: memory}
	if t.err == nil {
		result = a.converge(ctx, k, t, entry, memory)
	}
	if ctx.Err() != nil {
		return a.settle(k, t, entry.Spec, result.Memory, false)
	}
	a.logPass(t, previous, entry.Settled)
	a.watch(k, t)
	// A terminating object may have gone before its watch began.
	if t.curable() || len(t.terminating) > 0 {
		t.retry()
	}
	if entry.Spec.IsDelete() {
		return a.concludeDelete(k, t, entry.Spec)
	}
	if len(t.terminating) == 0 {
		t.hasNews.Store(false) // What follows reads all that is watched.
	}
	if a.report(ctx, k, t); result.Finish != nil && result.Finish(ctx) != nil {
		t.retry() // That pass reports the failure, if it lasts.
	}
	if t.retryAt.IsZero() {
		t.backoff = retryBackoff
	}
	return a.settle(k, t, entry.Spec, result.Memory, t.failure() == nil)
}

// converge runs the engine, and notes its result in the tracker.
func (a *Agent) converge(ctx context.Context, k key, t *tracker, entry inbox.Entry, memory apply.Memory) (result apply.Result) {
	switch {
	case entry.IsTombstone(): // Only its last status is still to be sent.
	case entry.Spec.IsDelete():
		if !meta.IsStatusConditionTrue(a.link.Current(k).Work.Conditions, workv1.WorkDeleting) {
			a.reportDeleting(k, t)
		}
		result, t.err = a.engine.Delete(ctx, entry.Spec)
	default:
		result, t.err = a.engine.Apply(ctx, entry.Spec, a.sparingComplete(t, memory))
	}
	t.outcomes, t.terminating, t.record = result.Outcomes, result.Terminating, result.Record
	t.repairs = t.repairs.of(result.Outcomes)
	for _, outcome := range result.Outcomes {
		if outcome.Drift != nil && outcome.Action != apply.Failed { // Such as drift from while the agent was down.
			a.noteDrift(t, outcome)
		}
	}
	a.unblock(result.Unblocked)
	return result
}

// concludeDelete stores the tombstone before it says Deleted, since the hub then stops sending the delete.
func (a *Agent) concludeDelete(k key, t *tracker, spec bundle.Spec) error {
	if t.err != nil || len(t.terminating) > 0 {
		a.reportDeleting(k, t)
		return nil
	}
	if err := a.settle(k, t, spec, apply.Memory{}, true); err != nil {
		return err
	}
	deleted := statussync.Deleted(a.link.Current(k).Work, time.Now())
	deleted.Conditions[0].ObservedGeneration = int64(spec.Version)
	a.link.Offer(bundle.Status{Header: spec.Header, Work: deleted})
	a.forget(k, t)
	return nil
}

// catchUp acts on the versions that may not be skipped. If it does not get through
// them, the tracker's err says why.
func (a *Agent) catchUp(ctx context.Context, k key, t *tracker, earlier []bundle.Spec, memory *apply.Memory) error {
	for _, spec := range earlier {
		var result apply.Result
		if spec.IsDelete() {
			result, t.err = a.engine.Delete(ctx, spec)
		} else {
			t.err = a.engine.Disown(ctx, spec)
		}
		a.unblock(result.Unblocked)
		if t.terminating = result.Terminating; t.err == nil && len(t.terminating) > 0 {
			t.err = fmt.Errorf("the delete of an earlier bundle of this name is not finished: %s", waitingFor(t.terminating))
		}
		if t.err != nil {
			return nil
		}
		// The inbox only appends to the list, so its first item is still this one.
		err := a.state.update(func(tx *stateTx) error {
			if spec.IsDelete() {
				*memory = apply.Memory{}
				a.watcher.Track(k, nil)
				if err := startAfresh(tx, k, t); err != nil {
					return err
				}
			}
			return editEntry(tx, k, func(entry *inbox.Entry) { entry.Earlier = entry.Earlier[1:] })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// startAfresh leaves nothing of a deleted bundle to the next of its name.
func startAfresh(tx *stateTx, k key, t *tracker) error {
	t.finished, t.repairs = nil, nil
	return errors.Join(tx.delete(memoryBucket, k), putFinished(tx, k, nil), putRepairs(tx, k, t.repairs))
}

// settle stores what the next pass needs and, if this one is done, marks its spec as acted on.
func (a *Agent) settle(k key, t *tracker, acted bundle.Spec, memory apply.Memory, done bool) error {
	return a.state.update(func(tx *stateTx) error {
		if done { // This reads before it writes, so an entry that cannot be read fails no other write of the commit.
			err := editEntry(tx, k, func(entry *inbox.Entry) {
				// A newer spec may have come during the pass.
				entry.Settled = entry.Settled || (len(entry.Earlier) == 0 && sameSpec(entry.Spec, acted))
			})
			if err != nil {
				return err
			}
		}
		switch {
		case !acted.IsDelete():
			return errors.Join(tx.put(memoryBucket, k, memory), putFinished(tx, k, t.finished), putRepairs(tx, k, t.repairs))
		case done:
			return startAfresh(tx, k, t)
		}
		return nil
	})
}

// sameSpec compares the content of a stock source, which has no digest and may change without a new version.
func sameSpec(a, b bundle.Spec) bool {
	if a.Version != b.Version || a.Digest() != b.Digest() || !a.DeletedAt.Equal(b.DeletedAt) {
		return false
	}
	return a.Digest() != "" || (equality.Semantic.DeepEqual(a.Header, b.Header) && equality.Semantic.DeepEqual(a.Work, b.Work))
}

func editEntry(tx *stateTx, k key, edit func(*inbox.Entry)) error {
	var entry inbox.Entry
	if _, err := tx.get(inboxBucket, k, &entry); err != nil {
		return err
	}
	edit(&entry)
	return tx.put(inboxBucket, k, entry)
}

func (a *Agent) reportDeleting(k key, t *tracker) {
	message := "The bundle's objects are being removed"
	if t.err != nil {
		message = t.err.Error()
	} else if len(t.terminating) > 0 {
		message = waitingFor(t.terminating)
	}
	a.link.Offer(bundle.Status{Header: t.spec.Header, Work: statussync.Deleting(a.link.Current(k).Work, t.spec.Version, message, time.Now())})
}

func waitingFor(terminating []kube.Ref) string {
	return fmt.Sprintf("waiting for %d object(s) to go, such as %s", len(terminating), terminating[0])
}
