package agent

import (
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
)

// maxRefusals bounds the answers to malformed events that wait for the broker. More are dropped.
const maxRefusals = 1024

// outbox holds the newest status of each bundle, and knows which are to be sent.
// It is no queue: however long the broker is away, a bundle costs one status.
type outbox struct {
	agent *Agent
	wake  chan struct{}

	mu sync.Mutex
	// A status in newest has a sequence ID only if it is from before this start. It is sent
	// under that ID, since a crash may have kept a later one from being stored.
	newest map[key]bundle.Status
	// replayed has the bundles for which such a status was sent, and so may have been dropped.
	replayed map[key]bool
	unsent   map[key]codec.Action
	pauses   map[key]*pause
	refusals map[key]bundle.Status
	askSpecs bool

	// Only run touches these. No ID above reserved has been used.
	sequence, reserved int64
}

func emptyOutbox(a *Agent) *outbox {
	return &outbox{
		agent: a, wake: make(chan struct{}, 1), newest: map[key]bundle.Status{}, replayed: map[key]bool{},
		unsent: map[key]codec.Action{}, pauses: map[key]*pause{}, refusals: map[key]bundle.Status{},
	}
}

func newOutbox(a *Agent) (*outbox, error) {
	o := emptyOutbox(a)
	err := a.state.view(func(tx *stateTx) error {
		_, err := tx.get(metaBucket, sequenceKey, &o.reserved)
		return err
	})
	if err != nil {
		return nil, err
	}
	o.sequence = o.reserved
	return o, each(a.state, statusBucket, func(s bundle.Status) { o.newest[headerKey(s.Header)] = s })
}

// edit runs change under the lock, and wakes the sender.
func (o *outbox) edit(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// current returns the newest status of a bundle, or the zero value.
func (o *outbox) current(k key) bundle.Status {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.newest[k]
}

// offer sends a status if it says something new. Someone waits for what became of a version, so that is urgent.
func (o *outbox) offer(s bundle.Status) {
	o.edit(func() {
		k := headerKey(s.Header)
		before := o.newest[k]
		o.newest[k], before.Sequence = s, 0
		if o.replayed[k] || !equality.Semantic.DeepEqual(before, s) {
			o.pace(k, o.replayed[k] || s.IsDeleted() || s.Version != before.Version || evaluatedVersion(s) != evaluatedVersion(before))
		}
		delete(o.replayed, k)
	})
}

// evaluatedVersion lags behind the header's in an answer that only says that a version is received.
func evaluatedVersion(s bundle.Status) int64 {
	if applied := meta.FindStatusCondition(s.Work.Conditions, workv1.WorkApplied); applied != nil {
		return applied.ObservedGeneration
	}
	return 0
}

// answer sends the current status again, for a spec that changed nothing. If the held
// version has no status yet, the answer says only that it is received.
func (o *outbox) answer(held bundle.Spec) {
	o.edit(func() {
		k := headerKey(held.Header)
		s, reported := o.newest[k]
		// What was said of a delete must not be taken for news of what follows it.
		ofDelete := s.IsDeleted() || meta.IsStatusConditionTrue(s.Work.Conditions, workv1.WorkDeleting)
		if ofDelete && (!held.IsDelete() || s.Version != held.Version) {
			s.Work = workv1.ManifestWorkStatus{}
		}
		if !reported || s.Version != held.Version {
			s.Header = held.Header
		}
		o.newest[k], o.unsent[k] = s, codec.Update
	})
}

// refuse answers a malformed spec. Where that is no news about the held version,
// the true status follows, so that the source does not end up showing the refusal.
func (o *outbox) refuse(refusal bundle.Status) {
	o.edit(func() {
		k := headerKey(refusal.Header)
		if len(o.refusals) < maxRefusals {
			o.refusals[k] = refusal
		}
		if s, reported := o.newest[k]; reported && s.Version >= refusal.Version && (s.Digest() != "" || s.Version > refusal.Version) {
			o.unsent[k] = codec.Update
		}
	})
}

// resync sends the statuses that a source lacks. An empty list asks for those of every live bundle.
func (o *outbox) resync(request codec.StatusResync) {
	o.edit(func() {
		for _, known := range request.Known {
			k := keyOf(request.Source, known.ID)
			if s, reported := o.newest[k]; reported {
				if hash, err := codec.StatusHash(s.Work); err != nil || hash != known.Hash {
					o.unsent[k] = codec.ResyncResponse
				}
			}
		}
		if len(request.Known) > 0 {
			return
		}
		for k, s := range o.newest {
			if s.Source == request.Source && !s.IsDeleted() {
				o.unsent[k] = codec.ResyncResponse
			}
		}
	})
}

// connected asks the sources for what the agent has missed, and resumes sending.
func (o *outbox) connected() { o.edit(func() { o.askSpecs = true }) }

// outgoing is a status on its way to the broker.
type outgoing struct {
	codec.Status
	refusal bool
}

// take empties the outbox of what is to be sent, refusals first.
func (o *outbox) take() (statuses []outgoing, askSpecs bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range o.refusals {
		statuses = append(statuses, outgoing{codec.Status{Status: s}, true})
	}
	for k, action := range o.unsent {
		statuses = append(statuses, outgoing{codec.Status{Status: o.newest[k], Action: action}, false})
		if o.newest[k].Sequence != 0 {
			o.replayed[k] = true
		}
		if p := o.pauses[k]; p != nil {
			p.taken = o.newest[k]
		}
	}
	clear(o.refusals)
	clear(o.unsent)
	askSpecs, o.askSpecs = o.askSpecs, false
	return statuses, askSpecs
}

// putBack undoes take for what was not sent, and wakes no one. A refusal is not
// kept: its source repeats the event if it cares.
func (o *outbox) putBack(statuses []outgoing, askSpecs bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.askSpecs = o.askSpecs || askSpecs
	for _, s := range statuses {
		if !s.refusal {
			o.unsent[headerKey(s.Header)] = s.Action
		}
	}
}
