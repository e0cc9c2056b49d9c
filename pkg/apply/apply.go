// Package apply makes a cluster match a bundle.
//
// Each bundle has a record on the cluster, an AppliedManifestWork as OCM names it,
// which lists and owns its objects. An object is listed before it is first written,
// gets its owner in that same write, and is deleted only while no other bundle has it.
// A manifest that fails does not stop the others, and an object that is in line gets
// no write.
//
// The engine watches nothing and stores nothing. Its caller keeps each bundle's
// [Memory], runs [Engine.Apply] for a new version and after a failure that is
// [Retryable], and runs [Engine.Repair] when an [Outcome] is outdated.
//
// Calls for different bundles may run at once. Calls for one bundle must not.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
)

// Config is what an Engine needs.
type Config struct {
	Client *kube.Client
	// Hub is the broker's host:port as configured. Its hash starts every record's name.
	Hub string
}

// Options may be left at their zero values.
type Options struct {
	// Expect, if set, is told of objects before Apply first asks for them, with their manifests, which it must not change;
	// the record has none. A caller that watches them returns its watcher's expectation, and so spares both sides their reads.
	Expect func(bundle.Header, map[kube.Ref]*unstructured.Unstructured) *kube.Expectation
	// ReturnEarly lets Apply leave a new record's last write to [Result.Finish], so that the caller can report first.
	ReturnEarly bool
}

// Engine applies bundles to one cluster.
type Engine struct {
	client  *kube.Client
	hubHash string
	schemas *schemas
	claims  *claims
	options *Options
	// crdMet is when the records' CRD was first seen, or installed.
	crdMet atomic.Pointer[time.Time]
}

// New makes no request.
func New(config Config) *Engine { return NewWith(config, Options{}) }

// NewWith is [New] with options.
func NewWith(config Config, options Options) *Engine {
	return &Engine{client: config.Client, hubHash: hexSHA256([]byte(config.Hub)), schemas: newSchemas(config.Client), claims: newClaims(), options: &options}
}

// pass is one call's work on one bundle.
type pass struct {
	*Engine
	spec    bundle.Spec
	record  *record
	targets []*target
	// placed has the first target for each object.
	placed map[objectID]*target
	// isComplete may be nil.
	isComplete func(workv1.ManifestResourceMeta, *unstructured.Unstructured) bool
	result     Result
	// keepsClaims leaves it to a later pass to end claims, and to name the bundles that this unblocks.
	keepsClaims bool
}

func (e *Engine) newPass(spec bundle.Spec, memory Memory) *pass {
	return &pass{Engine: e, spec: spec, placed: map[objectID]*target{}, isComplete: memory.isComplete, result: Result{Memory: memory.clone()}}
}

// Apply runs one pass: it applies each manifest by its strategy, and then prunes what
// the bundle no longer has. The error is about the bundle as a whole; the result is
// valid even then.
func (e *Engine) Apply(ctx context.Context, spec bundle.Spec, memory Memory) (Result, error) {
	p := e.newPass(spec, memory)
	err := p.apply(ctx)
	return p.result, err
}

func (p *pass) apply(ctx context.Context) error {
	if p.spec.IsDelete() {
		return errors.New("a delete cannot be applied")
	}
	p.resolve(ctx)
	known, custom := p.splitByDefinition()
	all := slices.Concat(known, custom)
	expected := p.announce(known)
	defer func() {
		passOn(expected, known)
		p.record.passOn(expected)
	}()
	if err := p.claimLiveRecord(ctx, all, expected); err != nil {
		return err
	}
	if err := p.record.intend(ctx, all); err != nil {
		return err
	}
	for _, t := range known {
		p.applyTarget(ctx, t)
	}
	p.applyCustom(ctx, custom)
	p.conclude(p.targets)

	kept, dropped := splitRecorded(p.record.updated(p.targets), p.targets)
	remaining, pruneErr := p.releaseAll(ctx, dropped, kept)
	listed := slices.Concat(kept, remaining)
	p.retain(listed)
	p.result.Memory.keepOnly(kept)
	if p.options.ReturnEarly && p.record.isNew && pruneErr == nil {
		p.result.Finish = func(ctx context.Context) error {
			defer p.record.passOn(expected)
			return p.record.list(ctx, listed)
		}
		return nil
	}
	return cmp.Or(pruneErr, p.record.list(ctx, listed))
}

// claimLiveRecord first finishes off a record that someone has deleted, as OCM does.
func (p *pass) claimLiveRecord(ctx context.Context, targets []*target, expected *kube.Expectation) (err error) {
	if p.record, err = p.claimRecord(ctx, targets, expected); err != nil {
		return err
	}
	p.result.Record = p.record.ref()
	if p.record.DeletionTimestamp == nil {
		return nil
	}
	if err = p.releaseRecord(ctx); err == nil && len(p.result.Terminating) == 0 {
		p.result.Memory = Memory{}.clone()
		p.record, err = p.claimRecord(ctx, targets, nil)
	}
	if err == nil && p.record.DeletionTimestamp != nil {
		err = fmt.Errorf("someone has deleted AppliedManifestWork %s; the bundle is applied again when it is gone", p.record.Name)
	}
	return err
}

func (p *pass) conclude(targets []*target) {
	p.result.Outcomes = slices.Grow(p.result.Outcomes, len(targets))
	for _, t := range targets {
		t.Withheld = p.spec.Work.Executor != nil && !t.authorized
		if t.authorized && !t.strategy.isReadOnly() {
			t.enforced, t.seen = true, digestOf(t.Live)
		}
		p.result.Outcomes = append(p.result.Outcomes, t.Outcome)
		if errors.Is(t.Err, errTerminating) {
			p.result.Terminating = append(p.result.Terminating, t.ref)
		}
	}
}

// Delete releases every object of a bundle, and removes its record once they are gone.
// The spec's Work is that of the last version, and says what to keep. The bundle is
// deleted when there is no error and nothing is terminating.
func (e *Engine) Delete(ctx context.Context, spec bundle.Spec) (_ Result, err error) {
	p := e.newPass(spec, Memory{})
	if p.record, err = e.findRecord(ctx, spec.Header); p.record != nil {
		err = p.releaseRecord(ctx)
	} else if err == nil {
		p.retain(nil)
	}
	return Result{Terminating: p.result.Terminating, Unblocked: p.result.Unblocked}, err
}

// Disown gives up the objects that a version orphans or only reads, and applies
// nothing. It stands in for a version that [bundle.CanSkip] does not let pass.
func (e *Engine) Disown(ctx context.Context, spec bundle.Spec) (err error) {
	p := e.newPass(spec, Memory{})
	if p.record, err = e.findRecord(ctx, spec.Header); p.record == nil {
		return err
	}
	p.keepsClaims = true
	protected := slices.DeleteFunc(p.record.objects(), func(object recorded) bool { return !bundle.Protects(spec.Work, object.ResourceIdentifier) })
	_, err = p.releaseAll(ctx, protected, nil)
	return err
}
