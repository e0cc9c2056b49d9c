package replay

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/pkg/statussync"
)

const (
	requestTimeout = time.Minute
	retryEvery     = 250 * time.Millisecond
)

// scratch does on a spoke what an agent's workers do, for one bundle at a time.
type scratch struct {
	Spoke
	engine  *apply.Engine
	watcher *statussync.Watcher[*applied]
	changed chan struct{}
	bundles map[*tracked]*applied
}

// applied is a bundle on the spoke, as its last pass left it.
type applied struct {
	spec     bundle.Spec
	result   apply.Result
	err      error
	finished statussync.Finished
	// isUnblocked means that another bundle has given up what this one wanted.
	isUnblocked bool
}

func (s Spoke) open(ctx context.Context) (_ *scratch, stop func(), _ error) {
	c := &scratch{Spoke: s, engine: apply.New(apply.Config{Client: s.Client, Hub: identity}), changed: make(chan struct{}, 1), bundles: map[*tracked]*applied{}}
	if err := c.engine.Prepare(ctx); err != nil {
		return nil, nil, err
	}
	c.watcher = statussync.NewWatcher(s.Client, kube.WatchOptions{Logger: slog.New(slog.DiscardHandler)}, func(*applied) {
		select {
		case c.changed <- struct{}{}:
		default:
		}
	})
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { _ = c.watcher.Run(ctx) }) // A reading says what cannot be watched.
	return c, func() { cancel(); watching.Wait() }, nil
}

func (c *scratch) take(ctx context.Context, t *tracked, spec bundle.Spec) {
	if t.isOmitted {
		c.warn("version %d of %s was too large to record, and is not applied", spec.Version, t.nameOrID())
		return
	}
	a := c.bundles[t]
	if a == nil {
		a = &applied{}
		c.bundles[t] = a
	}
	if a.spec.IsDelete() && a.needsPass() { // As the agent does, finish it before the name is used again.
		_ = wait.PollUntilContextTimeout(ctx, retryEvery, c.Timeout, true, func(context.Context) (bool, error) {
			c.pass(ctx, a)
			return !a.needsPass(), nil
		})
	}
	// Under the recorded identity, the next replay of another cluster's recording would find the name taken.
	spec.Name, spec.Source, spec.Cluster, spec.ID = t.nameOrID(), identity, identity, t.nameOrID()
	a.spec = spec
	c.pass(ctx, a)
}

func (c *scratch) pass(ctx context.Context, a *applied) {
	if a.isUnblocked = false; a.spec.IsDelete() {
		a.result, a.err = c.engine.Delete(ctx, a.spec)
		a.finished = nil
	} else {
		a.result, a.err = c.engine.Apply(ctx, a.spec, a.result.Memory.WithComplete(a.isComplete))
	}
	for _, h := range a.result.Unblocked {
		for _, other := range c.bundles {
			other.isUnblocked = other.isUnblocked || other.spec.ID == h.ID
		}
	}
	var refs []kube.Ref
	for _, outcome := range a.result.Outcomes {
		if ref, resolved := outcome.Ref(); resolved {
			refs = append(refs, ref)
		}
	}
	c.watcher.Track(a, refs)
	for i, outcome := range a.result.Outcomes {
		if ref, _ := outcome.Ref(); outcome.Live != nil {
			c.watcher.Observe(ref, outcome.Live)
			a.result.Outcomes[i].Live = nil
		}
	}
}

func (a *applied) isComplete(m workv1.ManifestResourceMeta, live *unstructured.Unstructured) bool {
	return meta.IsStatusConditionTrue(a.build(nil, statussync.Object{Meta: m, Live: live}).Conditions, workv1.WorkComplete)
}

func (a *applied) build(err error, objects ...statussync.Object) workv1.ManifestWorkStatus {
	return statussync.Build(statussync.Input{Spec: a.spec, Objects: objects, Err: err, Finished: a.finished, Now: time.Now()})
}

func (a *applied) needsPass() bool {
	return a.isUnblocked || len(a.result.Terminating) > 0 || apply.Retryable(a.err) ||
		slices.ContainsFunc(a.result.Outcomes, func(o apply.Outcome) bool { return apply.Retryable(o.Err) })
}

func (c *scratch) status(ctx context.Context, a *applied) workv1.ManifestWorkStatus {
	switch {
	case !a.spec.IsDelete():
	case a.err != nil:
		return statussync.Deleting(workv1.ManifestWorkStatus{}, a.spec.Version, a.err.Error(), time.Now())
	case len(a.result.Terminating) > 0:
		return statussync.Deleting(workv1.ManifestWorkStatus{}, a.spec.Version, fmt.Sprintf("waiting for %s to go", a.result.Terminating[0]), time.Now())
	default:
		return statussync.Deleted(workv1.ManifestWorkStatus{}, time.Now())
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	objects := make([]statussync.Object, len(a.result.Outcomes))
	var refs []kube.Ref
	var watched []*statussync.Object
	for i, outcome := range a.result.Outcomes {
		objects[i] = statussync.Object{Meta: outcome.Meta, ApplyErr: outcome.Err, HideContent: outcome.Withheld, HeldBack: outcome.HeldBack}
		if ref, resolved := outcome.Ref(); resolved {
			refs, watched = append(refs, ref), append(watched, &objects[i])
		}
	}
	for i, reading := range c.watcher.Read(ctx, a, refs) {
		watched[i].Live, watched[i].ReadErr, watched[i].Reading = reading.Object, reading.Err, &reading
	}
	status := a.build(a.err, objects...)
	a.finished = a.finished.After(status)
	return status
}

// compare fills in each bundle's comparison, once none differs or the timeout is over.
func (c *scratch) compare(ctx context.Context, bundles []Final) error {
	timeout, patience := time.After(c.Timeout), time.After(time.Second)
	for {
		open, retry := c.compareOnce(ctx, bundles)
		if open == 0 {
			return ctx.Err()
		}
		select {
		case <-c.changed:
		case <-retry:
		case <-patience:
			fmt.Fprintf(c.Progress, "Waiting up to %s for %d bundle(s) to reach their recorded status\n", c.Timeout, open)
		case <-timeout:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// compareOnce returns how many bundles are worth waiting for, and when to give one of them another pass.
func (c *scratch) compareOnce(ctx context.Context, bundles []Final) (open int, retry <-chan time.Time) {
	for i, b := range bundles {
		a := c.bundles[b.tracked]
		if a == nil {
			continue
		}
		if a.needsPass() {
			c.pass(ctx, a)
		}
		bundles[i].Spoke = compare(b.tracked, a.spec.Version, c.status(ctx, a))
		if result := bundles[i].Spoke.Result; result == Differs || (result == NotCompared && a.needsPass()) {
			if open++; retry == nil && (a.needsPass() || len(bundles) > 1) { // A later one may have unblocked it.
				retry = time.After(retryEvery)
			}
		}
	}
	return open, retry
}
