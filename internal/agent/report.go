package agent

import (
	"context"
	"errors"
	"time"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/pkg/statussync"
)

// report offers the outbox a status from the last pass and the watches, having stored what has finished.
func (a *Agent) report(ctx context.Context, k key, t *tracker) {
	if t.spec.ID == "" {
		return // No pass has got as far as reading the inbox.
	}
	in := a.statusInput(t, a.observe(ctx, k, t)...)
	if ctx.Err() != nil {
		return // Failures that a stop caused are no news.
	}
	in.Previous = a.link.Current(k).Work
	status := statussync.Build(in)
	if resumes := a.storeFinished(k, t, t.finished.After(status)); resumes {
		t.retrySoon() // That pass reports. This status would pass for its result.
		return
	}
	t.repairs.show(status)
	a.link.Offer(bundle.Status{Header: t.spec.Header, Work: status})
}

func (a *Agent) statusInput(t *tracker, objects ...statussync.Object) statussync.Input {
	return statussync.Input{
		Spec: t.spec, Objects: objects, Err: t.err, AllowSecretData: a.AllowSecretData, Now: time.Now(), Finished: t.finished, Cache: &t.cache,
	}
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
			object.Live, object.ReadErr, object.Reading = readings[0].Object, readings[0].Err, &readings[0]
			readings = readings[1:]
		}
		objects[i] = object
	}
	return objects
}
