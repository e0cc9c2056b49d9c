package link

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/batch"
	"github.com/spokewire/spokewire/internal/envelope"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/statussync"
	"github.com/spokewire/spokewire/pkg/transport"
)

// maxFloor leaves room for sequence IDs above whatever a hub says it has.
const maxFloor = 1 << 62

// arrival is a valid spec, and the message that brought it.
type arrival struct {
	bundle.Spec
	message transport.Message
}

func (l *Link) receive(ctx context.Context, m transport.Message) {
	message, err := inbox.Receive(m, l.Cluster)
	if err != nil {
		l.refuseMalformed(m, err)
		return
	}
	source, fromHub := m.Event.Source(), envelope.IsMarked(m.Event)
	l.noteSender(source, fromHub)
	switch message := message.(type) {
	case codec.Spec:
		select {
		case l.specs <- &arrival{message.Spec, m}:
		case <-ctx.Done():
		}
	case codec.StatusResync:
		if l.outbox.resync(message, fromHub); !fromHub {
			l.contact(func(c *contacts, now time.Time) { c.prompted(source, now) })
		}
	case heartbeat.Probe:
		if message.Sequence < maxFloor && message.Sequence > l.floor.Load() {
			l.floor.Store(message.Sequence)
		}
		l.contact(func(c *contacts, now time.Time) { c.probed(source, message, now) })
	}
}

// noteSender learns from an event what kind of source has sent it.
func (l *Link) noteSender(source string, isHub bool) {
	var hubs []string
	var changed bool
	l.contact(func(c *contacts, now time.Time) {
		if changed = c.heard(source, isHub, now); changed {
			hubs = c.hubNames()
		}
	})
	if changed {
		l.logUnsaved(l.Store.SaveHubs(hubs))
	}
}

// refuseMalformed counts and logs an event, and tells its source if it names a bundle.
func (l *Link) refuseMalformed(m transport.Message, cause error) {
	l.Observer.Malformed(m)
	l.specsSeen.WithLabelValues(string(inbox.Malformed)).Inc()
	h, named := inbox.Identify(m, l.Cluster)
	if !named {
		l.Logger.Warn("malformed event dropped", "topic", m.Topic, "error", cause)
		return
	}
	l.Logger.Warn("malformed spec refused", "bundle", h.NameOrID(), "version", h.Version, "error", cause)
	l.refuse(h, m.Event.Time(), cause)
}

// refuse takes the spec's own time, which makes the answer to a resend the same. The hub then drops it.
func (l *Link) refuse(h bundle.Header, sent time.Time, cause error) {
	if sent.IsZero() {
		sent = l.Now()
	}
	refusal := bundle.Status{Header: heartbeat.AsRefused(h), Work: statussync.Refused(h.Version, cause, sent)}
	l.Observer.Reported(refusal)
	l.outbox.refuse(refusal)
}

// admitSpecs makes specs durable before anything acts on them or reports them.
func (l *Link) admitSpecs(ctx context.Context) error {
	for specs := range batch.From(ctx, l.specs) {
		l.admit(ctx, specs)
	}
	return nil
}

func (l *Link) admit(ctx context.Context, specs []*arrival) {
	l.admitting.Lock()
	defer l.admitting.Unlock()
	keys := make([]inbox.Key, len(specs))
	for i, spec := range specs {
		keys[i] = inbox.KeyOf(spec.Header)
	}
	decisions, newIDs := make([]inbox.Decision, len(specs)), map[string]inbox.Key{}
	err := l.Store.ChangeEntries(keys, func(i int, held *inbox.Entry) *inbox.Entry {
		id := specs[i].ID
		if decisions[i] = inbox.Decide(held, specs[i].Spec, cmp.Or(l.heldIDs[id], newIDs[id]) != ""); decisions[i].Verdict != inbox.Accepted {
			return nil
		}
		newIDs[id] = keys[i]
		return &decisions[i].After
	})
	if err != nil {
		l.Logger.Error("cannot store specs; they stay unacknowledged", "specs", len(specs), "error", err)
		for _, spec := range specs {
			l.refuse(spec.Header, spec.Time, fmt.Errorf("cannot store it: %w", err))
		}
		l.contact((*contacts).askSoon)
		return
	}
	maps.Copy(l.heldIDs, newIDs)

	// An answer tells what is held now, which a later spec of this batch may have changed.
	latest := make(map[inbox.Key]inbox.Entry, len(keys))
	for i, d := range decisions {
		l.Observer.Decided(specs[i].message, d, l.heldIDs[d.Spec.ID])
		latest[keys[i]] = d.After
	}
	for i, d := range decisions {
		if d.Verdict == inbox.Ignored {
			continue
		}
		l.Logger.Debug("spec received", "bundle", d.After.Spec.NameOrID(), "version", d.Spec.Version, "verdict", d.Verdict)
		l.specsSeen.WithLabelValues(string(d.Verdict)).Inc()
		if d.Verdict == inbox.Accepted {
			l.OnAccepted(ctx, d.After.Spec)
		} else { // The source may have missed the first answer.
			l.outbox.answer(latest[keys[i]])
		}
	}
}
