package apply

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
	"github.com/spokewire/spokewire/pkg/kube"
)

var dryRun = []string{metav1.DryRunAll}

// write sends a step to the cluster, after the checks that must come before it.
func (p *pass) write(ctx context.Context, t *target, s *situation, next step) (*unstructured.Unstructured, error) {
	if next.trial != nil {
		_, err := send(ctx, p.client, t.ref, step{verb: serverSideApply, body: next.trial}, s.strategy, dryRun)
		if conflict := p.realConflict(ctx, t, s, next.trial, err); conflict != nil {
			return nil, conflict
		}
	}
	// A manifest may hold just a part of a role, so only the write itself shows all that it grants.
	if s.live != nil {
		if err := p.preventEscalation(ctx, t, next); err != nil {
			return nil, err
		}
	}
	if err := p.record.mind(ctx, t); err != nil {
		return nil, err
	}

	written, err := send(ctx, p.client, t.ref, next, s.strategy, nil)
	if !isFieldConflict(err) {
		return written, err
	}
	if conflict := p.realConflict(ctx, t, s, next.body, err); conflict != nil {
		return nil, conflict
	}
	guard(next.body, s.live)
	return send(ctx, p.client, t.ref, next, s.strategy.forced(), nil)
}

// realConflict returns nil if an apply may be forced, or was not refused. The server looks
// for conflicts before it rewrites values, and so takes 0.5 for a change from "500m". A dry
// run shows such fields, and the body gets the live spelling of them.
func (p *pass) realConflict(ctx context.Context, t *target, s *situation, body map[string]any, refusal error) *ConflictError {
	conflict := s.standing(s.explainConflict(refusal))
	if conflict == nil || s.live == nil {
		return conflict
	}
	result, err := send(ctx, p.client, t.ref, step{verb: serverSideApply, body: body}, s.strategy.forced(), dryRun)
	if err != nil {
		return conflict
	}
	return conflict.without(func(c Conflict) bool {
		value := s.schema.Get(s.live.Object, c.path)
		if c.path == nil || !merge.Equal(value, s.schema.Get(result.Object, c.path)) {
			return false
		}
		s.schema.Set(body, c.path, runtime.DeepCopyJSONValue(value), s.live.Object)
		return true
	})
}

// send validates fields strictly, as kubectl does: a misspelt one is an error.
func send(ctx context.Context, to *kube.Client, ref kube.Ref, s step, how strategy, dryRun []string) (*unstructured.Unstructured, error) {
	client := to.For(ref)
	options := metav1.PatchOptions{FieldManager: workv1.DefaultFieldManager, FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun}
	switch s.verb {
	case create:
		return client.Create(ctx, &unstructured.Unstructured{Object: s.body},
			metav1.CreateOptions{FieldManager: options.FieldManager, FieldValidation: options.FieldValidation, DryRun: dryRun})
	case mergePatch:
		return client.Patch(ctx, ref.Name, types.MergePatchType, encode(s.body), options)
	default:
		options.FieldManager, options.Force = how.manager, &how.force
		return client.Patch(ctx, ref.Name, types.ApplyPatchType, encode(s.body), options)
	}
}

// causesOf returns what the server found wrong with a write, field by field.
func causesOf(err error) []metav1.StatusCause {
	if status, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus && status.ErrStatus.Details != nil {
		return status.ErrStatus.Details.Causes
	}
	return nil
}

// get returns nil if the object does not exist.
func (e *Engine) get(ctx context.Context, ref kube.Ref) (*unstructured.Unstructured, error) {
	live, err := e.client.For(ref).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// destroy deletes an object if it is still as it was read, and returns it if it lingers.
// The resource version guards against another bundle becoming an owner meanwhile.
func (e *Engine) destroy(ctx context.Context, ref kube.Ref, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	err := e.client.For(ref).Delete(ctx, ref.Name, metav1.DeleteOptions{
		PropagationPolicy: new(metav1.DeletePropagationBackground),
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return live, err
	}
	after, err := e.get(ctx, ref)
	if after != nil && after.GetUID() != live.GetUID() {
		return nil, nil
	}
	return after, err
}
