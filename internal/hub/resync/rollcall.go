package resync

import (
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/bundle"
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
	})
	if !ours {
		r.keepOnRoll(name)
	}
}

func (r *Resync) keepOnRoll(name string) {
	r.with(name, func(c *cluster) {
		if !c.onRoll {
			c.onRoll = true
			r.tasks.AddAfter(task{name, queueRollCall}, rollCallEvery)
		}
	})
}

// callRoll asks for every status.
func (r *Resync) callRoll(ctx context.Context, name string) error {
	r.with(name, func(c *cluster) { c.onRoll = false })
	if _, err := r.Store.GetCluster(ctx, name); apierrors.IsNotFound(err) || r.Presence.LinkOf(name).HasHeartbeat() {
		return nil
	}
	r.keepOnRoll(name)
	bundles, err := r.Store.ClusterBundles(ctx, name)
	if err != nil {
		return err
	}
	expected := map[string]bool{}
	for _, b := range bundles {
		if b.Received {
			expected[b.ID] = true
		}
	}
	wait := answerWait + time.Duration(len(expected))*waitPerBundle
	r.with(name, func(c *cluster) { c.unanswered = expected })
	if err := r.sendRequest(ctx, name, nil); err != nil {
		return err
	}
	r.tasks.AddAfter(task{name, closeRoll}, wait)
	return nil
}

// closeRoll delivers again each bundle that got no answer.
func (r *Resync) closeRoll(ctx context.Context, name string) error {
	var unanswered []string
	r.with(name, func(c *cluster) { unanswered, c.unanswered = slices.Sorted(maps.Keys(c.unanswered)), nil })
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
