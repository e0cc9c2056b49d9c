package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

const (
	// objectTimeout bounds the requests for one object, a webhook's time included.
	objectTimeout = time.Minute
	// finishGrace lets a pass that is cancelled hear, and so remember, what became of its last write.
	finishGrace = 2 * time.Second
	// maxSteps is more than any object needs, unless something undoes the steps that prepare its write.
	maxSteps = 6
)

var (
	errTerminating = errors.New("it is being deleted, and will be created again when it is gone")
	raceBackoff    = wait.Backoff{Steps: 10, Duration: 2 * time.Millisecond, Factor: 1.5, Jitter: 1}
)

// isRace reports whether someone else wrote between our read and our write. A conflict
// between field managers has the same code, but no retry cures it.
func isRace(err error) bool {
	return apierrors.IsAlreadyExists(err) || (apierrors.IsConflict(err) && !isFieldConflict(err))
}

// situate returns a target's situation, but for the live object, the peers and the owner.
func (p *pass) situate(t *target) (s situation, err error) {
	s = situation{strategy: t.strategy, owned: t.owned, last: p.result.Memory.applied[t.id()], desired: t.manifest}
	if t.strategy.isReadOnly() {
		return s, nil
	}
	desired, err := desiredState(t.manifest, t.ref.Namespace, t.strategy)
	if err != nil {
		return s, err
	}
	s.desired, s.content = desired, contentOf(desired, t.strategy)
	s.ignore, err = compileIgnoreRules(t.ignoreFields, t.manifest, desired)
	s.request = lastApplied{Strategy: t.strategy, Manifest: encode(s.content), Ignoring: s.ignore.ignoring}
	return s, err
}

// look puts the live object in a situation, and notes in the target if a change is held back.
func (p *pass) look(t *target, s *situation, live *unstructured.Unstructured) {
	// What the bundle never applied is someone else's run, and says nothing of this manifest.
	s.live, s.complete = live, p.isComplete != nil && p.isComplete(t.Meta, live) && s.last.Manifest != nil && !s.strategy.isReadOnly()
	t.HeldBack, t.staysGone = s.complete && !s.isRepeat(), s.staysGone()
}

// applyTarget brings one object in line, and leaves the outcome in the target.
func (p *pass) applyTarget(ctx context.Context, t *target) {
	if ctx.Err() != nil {
		t.fail(ctx.Err())
		return
	}
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), objectTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(finishGrace, cancel) })()

	t.Action, t.Err = Unchanged, nil
	s, err := p.situate(t)
	if err == nil {
		err = p.authorize(finishing, t, s.desired)
	}
	if t.authorized = false; err == nil {
		err = p.convergeAlone(finishing, t, s)
		t.authorized = !errors.Is(err, ErrExecutor)
	}
	if t.Live != nil && t.Live.GetDeletionTimestamp() != nil && !t.strategy.isReadOnly() && !t.staysGone {
		err = errTerminating
	}
	if err != nil {
		t.fail(hideSecretData(withoutQuotedObject(err), s.desired, t.Live))
	}
}

func (p *pass) convergeAlone(ctx context.Context, t *target, s situation) error {
	peers, unlock, err := p.claims.lock(ctx, p.claimant(), t.id())
	if err != nil {
		return fmt.Errorf("wait for another bundle that has this object: %w", err)
	}
	defer unlock()
	s.peers, s.owner = peers, p.record.reference()
	if t.unseen && len(peers) == 0 && s.last.Manifest == nil {
		if done, err := p.createUnread(ctx, t, s); done {
			return err
		}
	}
	return retry.OnError(raceBackoff, isRace, func() error { return p.converge(ctx, t, &s) })
}

func (p *pass) converge(ctx context.Context, t *target, s *situation) error {
	if err := p.read(ctx, t); err != nil {
		return err
	}
	for range maxSteps {
		p.look(t, s, t.Live)
		next, err := p.plan(ctx, s)
		if err != nil {
			return err
		}
		err = p.take(ctx, t, s, next)
		if apierrors.IsInvalid(err) && s.live != nil && next.whole != nil {
			if immutable := explainImmutable(err); immutable != nil && s.mayRecreate() {
				return p.recreate(ctx, t, s, next)
			} else if immutable != nil {
				return immutable
			} else if patch := s.untangle(err); patch != nil {
				next = step{verb: mergePatch, body: guard(patch, s.live), prepares: true, drift: next.drift}
				err = p.take(ctx, t, s, next)
			}
		}
		if err != nil || !next.prepares {
			return cmp.Or(err, next.refusal)
		}
	}
	return errors.New("the cluster keeps undoing changes to its owners or managedFields")
}

// plan fetches the schema if the pure plan asks for it.
func (p *pass) plan(ctx context.Context, s *situation) (step, error) {
	next, err := plan(*s)
	if !errors.Is(err, errNeedsSchema) {
		return next, err
	}
	if s.schema, err = p.schemas.of(ctx, s.desired.GroupVersionKind()); err != nil {
		return step{}, err
	}
	return plan(*s)
}

// read does not take a 404 for an unknown path to mean that the object is gone.
func (p *pass) read(ctx context.Context, t *target) (err error) {
	if t.Live, err = p.client.For(t.ref).Get(ctx, t.ref.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	if namesObject(err, t.ref.Name) {
		return nil
	}
	before, action := t.ref, t.Action
	p.client.Forget(t.ref.GroupVersion())
	if p.place(ctx, t); t.Err == nil && t.ref != before {
		return errors.New("its kind has just been defined anew")
	}
	t.Action = action
	return t.Err
}

// take carries out a step, and notes what came of it.
func (p *pass) take(ctx context.Context, t *target, s *situation, next step) error {
	if next.verb != leave {
		written, err := p.write(ctx, t, s, next)
		if err != nil {
			return err
		}
		t.wrote(written, next.drift)
	}
	p.note(t, next)
	return nil
}

func (p *pass) note(t *target, next step) {
	if next.content != nil {
		next.remember = new(next.remember.answered(string(t.Live.GetUID()), next.content, t.Live.Object))
	}
	if !next.prepares {
		p.remember(t.id(), next.remember)
	}
}

func (t *target) wrote(written *unstructured.Unstructured, drift *Drift) {
	if t.Live == nil {
		t.Action, t.Drift = Created, drift
	} else if written.GetResourceVersion() != t.Live.GetResourceVersion() {
		t.Action, t.Drift = Updated, cmp.Or(drift, t.Drift)
	}
	t.Live = written
}
