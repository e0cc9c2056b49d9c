package apply

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spokewire/spokewire/pkg/kube"
)

// This file spares the reads whose answers the caller's watches have, and gives those the pass's own.

// noSuchVersion makes an apply a create: the server ignores it for a new object, and for any other it is a conflict.
const noSuchVersion = "9223372036854775807"

// announce tells the caller of targets and of the record.
func (p *pass) announce(targets []*target) *kube.Expectation {
	if p.options.Expect == nil {
		return nil
	}
	manifests := map[kube.Ref]*unstructured.Unstructured{p.recordRef(p.spec.Header): nil}
	for _, t := range targets {
		manifests[t.ref] = t.manifest
	}
	expected := p.options.Expect(p.spec.Header, manifests)
	for _, t := range targets {
		t.unseen = expected.Unseen(t.ref)
	}
	return expected
}

func passOn(expected *kube.Expectation, targets []*target) {
	for _, t := range targets {
		if t.Live != nil {
			expected.Answered(t.ref, t.Live)
		}
	}
}

func (r *record) passOn(expected *kube.Expectation) {
	if r != nil && r.lastAnswer != nil {
		expected.Answered(r.ref(), r.lastAnswer)
	}
}

// wasThereAfterAll is true of the refusal to create what the watch had yet to see.
func wasThereAfterAll(err error) bool {
	return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err)
}

// createUnread is not for an object that may well exist: a quota is charged even for a create that then finds it there.
func (p *pass) createUnread(ctx context.Context, t *target, s situation) (done bool, _ error) {
	t.unseen = false
	p.look(t, &s, nil)
	next, err := p.plan(ctx, &s)
	if err != nil || next.verb == leave || p.record.mind(ctx, t) != nil {
		return false, nil
	}
	if next.verb == serverSideApply {
		mapAt(next.body, "metadata")["resourceVersion"] = noSuchVersion
	}
	written, err := send(ctx, p.client, t.ref, next, s.strategy, nil)
	if err != nil {
		return !wasThereAfterAll(err) && !apierrors.IsNotFound(err), err // A read tells a missing Namespace from a kind that has gone.
	}
	t.wrote(written, nil)
	p.note(t, next)
	return true, nil
}
