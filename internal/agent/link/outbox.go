package link

import (
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
)

// maxRefusals bounds the answers to malformed events that wait for the broker. More are dropped.
const maxRefusals = 1024

// outbox holds the newest status of each bundle, and knows which are to be sent.
// It is no queue: however long the broker is away, a bundle costs one status.
type outbox struct {
	wake chan struct{}

	mu sync.Mutex
	// A status in newest has a sequence ID only if it is from before this start. It is sent
	// under that ID, since a crash may have kept a later one from being stored.
	newest map[inbox.Key]bundle.Status
	// replayed has the bundles for which such a status was sent, and so may have been dropped.
	replayed map[inbox.Key]bool
	unsent   map[inbox.Key]codec.Action
	pauses   map[inbox.Key]*pause
	refusals map[inbox.Key]bundle.Status

	// terms has what the broker last took of each live bundle, and digests their sum for each source.
	terms   map[inbox.Key]heartbeat.Digest
	digests map[string]heartbeat.Digest
}

func newOutbox() *outbox {
	return &outbox{
		wake: make(chan struct{}, 1), newest: map[inbox.Key]bundle.Status{}, replayed: map[inbox.Key]bool{},
		unsent: map[inbox.Key]codec.Action{}, pauses: map[inbox.Key]*pause{}, refusals: map[inbox.Key]bundle.Status{},
		terms: map[inbox.Key]heartbeat.Digest{}, digests: map[string]heartbeat.Digest{},
	}
}

// restore takes a status that is not news: one from before this start, or that of a lost bundle.
func (o *outbox) restore(s bundle.Status) error {
	hash, err := codec.StatusHash(s.Work)
	o.edit(func() { o.newest[inbox.KeyOf(s.Header)] = s })
	o.told(s, hash)
	return err
}

// told counts a status in its source's digest.
func (o *outbox) told(s bundle.Status, hash string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	k := inbox.KeyOf(s.Header)
	digest := o.digests[s.Source].Toggle(o.terms[k])
	if delete(o.terms, k); !s.IsDeleted() {
		o.terms[k] = heartbeat.Term(s.ID, s.Version, hash)
	}
	o.digests[s.Source] = digest.Toggle(o.terms[k])
}

func (o *outbox) digest(source string) heartbeat.Digest {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.digests[source]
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
func (o *outbox) current(k inbox.Key) bundle.Status {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.newest[k]
}

// offer sends a status if it says something new. Someone waits for what became of a version, so that is urgent.
func (o *outbox) offer(s bundle.Status) (isNews bool) {
	o.edit(func() {
		k := inbox.KeyOf(s.Header)
		before := o.newest[k]
		o.newest[k], before.Sequence = s, 0
		if isNews = !equality.Semantic.DeepEqual(before, s); isNews || o.replayed[k] {
			o.pace(k, o.replayed[k] || s.IsDeleted() || s.Version != before.Version || evaluatedVersion(s) != evaluatedVersion(before))
		}
		delete(o.replayed, k)
	})
	return isNews
}

// evaluatedVersion lags behind the header's in an answer that only says that a version is received.
func evaluatedVersion(s bundle.Status) int64 {
	if applied := meta.FindStatusCondition(s.Work.Conditions, workv1.WorkApplied); applied != nil {
		return applied.ObservedGeneration
	}
	return 0
}

// lostStatus says which version is on the cluster, and nothing else.
func lostStatus(entry inbox.Entry) bundle.Status {
	return bundle.Status{Header: heartbeat.AsLost(entry.Spec.Header)}
}

func isLost(s bundle.Status) bool {
	_, lost := heartbeat.Lost(s.Header)
	return lost
}

// answer sends the current status again, for a spec that changed nothing. If the held
// version has no status yet, the answer says only that it is received.
func (o *outbox) answer(entry inbox.Entry) {
	o.edit(func() {
		held := entry.Spec
		k := inbox.KeyOf(held.Header)
		s, reported := o.newest[k]
		// What was said of a delete must not be taken for news of what follows it.
		ofDelete := s.IsDeleted() || meta.IsStatusConditionTrue(s.Work.Conditions, workv1.WorkDeleting)
		if ofDelete && (!held.IsDelete() || s.Version != held.Version) {
			s.Work = workv1.ManifestWorkStatus{}
		}
		if entry.Lost {
			s = lostStatus(entry)
		} else if !reported || s.Version != held.Version || isLost(s) {
			s.Header = held.Header
		}
		o.newest[k], o.unsent[k] = s, codec.Update
	})
}

// refuse answers a malformed spec. Where that is no news about the held version,
// the true status follows, so that the source does not end up showing the refusal.
func (o *outbox) refuse(refusal bundle.Status) {
	o.edit(func() {
		k := inbox.KeyOf(refusal.Header)
		if len(o.refusals) < maxRefusals {
			o.refusals[k] = refusal
		}
		if s, reported := o.newest[k]; reported && s.Version >= refusal.Version && (s.Digest() != "" || s.Version > refusal.Version) {
			o.unsent[k] = codec.Update
		}
	})
}

// resync sends the statuses that a source lacks. An empty list asks for those of every live bundle.
// Only a Spokewire hub knows what to make of the status of a lost bundle.
func (o *outbox) resync(request codec.StatusResync, fromHub bool) {
	o.edit(func() {
		for _, known := range request.Known {
			k := inbox.KeyOf(bundle.Header{Source: request.Source, ID: known.ID})
			if s, reported := o.newest[k]; reported && (fromHub || !isLost(s)) {
				if hash, err := codec.StatusHash(s.Work); err != nil || hash != known.Hash {
					o.unsent[k] = codec.ResyncResponse
				}
			}
		}
		if len(request.Known) > 0 {
			return
		}
		for k, s := range o.newest {
			if s.Source == request.Source && !s.IsDeleted() && (fromHub || !isLost(s)) {
				o.unsent[k] = codec.ResyncResponse
			}
		}
	})
}

// outgoing is a status on its way to the broker.
type outgoing struct {
	codec.Status
	refusal bool
}

// take empties the outbox of what is to be sent, refusals first.
func (o *outbox) take() (statuses []outgoing) {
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
	return statuses
}

// putBack undoes take for what was not sent, and wakes no one. A refusal is not
// kept: its source repeats the event if it cares.
func (o *outbox) putBack(statuses []outgoing) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range statuses {
		if !s.refusal {
			o.unsent[inbox.KeyOf(s.Header)] = s.Action
		}
	}
}
