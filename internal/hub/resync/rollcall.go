package resync

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

// OCM's agent keeps specs in memory, asks for them once when it starts, and after an hour
// evicts what it has not got. If that request is lost, only a roll call shows what it lacks.
const (
	rollCallEvery = 20 * time.Minute
	// It publishes at most 50 events a second, and gets twice the time.
	answerWait    = 10 * time.Second
	waitPerBundle = 40 * time.Millisecond
)

// Answered is for any status. Ours says that Spokewire's agent sent it.
func (r *Resync) Answered(name string, status bundle.Status, ours bool) {
	r.with(name, func(c *cluster) {
		c.sequence = max(c.sequence, status.Sequence)
		delete(c.unanswered, status.ID)
		if delete(c.vetted, status.ID); !ours && !c.rolled {
			c.vetted[status.ID] = true
		}
	})
}

// HoldsDelete reports whether an agent without heartbeats has yet to be asked about a bundle. The hub
// may have been restored, and that agent would obey its delete even if it holds a later version.
func (r *Resync) HoldsDelete(name, id string) (holds bool) {
	r.with(name, func(c *cluster) {
		reported, known := c.vetted[id]
		holds = !reported && (known || !c.rolled)
	})
	return holds
}

func (r *Resync) keepOnRoll(name string) {
	r.with(name, func(c *cluster) {
		if !c.onRoll {
			c.onRoll = true
			r.tasks.AddAfter(task{name, queueRollCall}, rollCallEvery)
		}
	})
}

// callRoll asks for every status, unless digests do that job.
func (r *Resync) callRoll(ctx context.Context, name string) error {
	r.with(name, func(c *cluster) { c.onRoll = false })
	if _, err := r.Store.GetCluster(ctx, name); apierrors.IsNotFound(err) {
		r.forget(name)
		return nil
	}
	r.keepOnRoll(name)
	switch r.Presence.LinkOf(name) {
	case store.Online:
		return nil
	case store.Offline:
		return r.knock(ctx, name)
	default:
	}

	bundles, err := r.Store.ClusterBundles(ctx, name)
	if err != nil {
		return err
	}
	expected := map[string]bool{}
	r.with(name, func(c *cluster) {
		for _, b := range bundles {
			if reported, known := c.vetted[b.ID]; b.Received || (known && !reported) {
				expected[b.ID] = true
			}
		}
		c.unanswered = expected
	})
	if err := r.sendRequest(ctx, name, nil); err != nil {
		return err
	}
	r.tasks.AddAfter(task{name, closeRoll}, answerWait+time.Duration(len(bundles))*waitPerBundle)
	return nil
}

// knock finds an agent that has taken the place of the one that went offline, and whose request
// was missed. OCM's answers only for what it holds, so it is given one bundle.
func (r *Resync) knock(ctx context.Context, name string) error {
	spec, err := r.Store.AnySpec(ctx, name)
	if err == nil && spec != nil {
		err = r.Downlink.Send(ctx, name, codec.Spec{Spec: *spec})
	}
	if err != nil && !errors.Is(err, transport.ErrTooLarge) {
		return err
	}
	return r.sendRequest(ctx, name, nil)
}

// closeRoll delivers again each bundle that got no answer.
func (r *Resync) closeRoll(ctx context.Context, name string) error {
	var unanswered []string
	r.with(name, func(c *cluster) {
		maps.DeleteFunc(c.vetted, func(id string, reported bool) bool { return reported || c.unanswered[id] })
		unanswered, c.unanswered, c.rolled = slices.Sorted(maps.Keys(c.unanswered)), nil, true
	})
	if len(unanswered) == 0 || r.Presence.LinkOf(name).HasHeartbeat() {
		return nil
	}
	return r.Store.Transact(ctx, store.Request{Actor: "hub:rollcall"}, func(tx *store.Tx) error {
		for _, id := range unanswered {
			b, err := tx.BundleByID(name, id)
			if err == nil && b != nil && b.Exists && b.Received {
				err = tx.RecordMissing(b)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
