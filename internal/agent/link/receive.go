package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

const (
	// maxIDBytes keeps a bundle's key within what the state can store.
	maxIDBytes = 1024
	// maxFloor leaves room for sequence IDs above whatever a hub says it has.
	maxFloor = 1 << 62
)

func (l *Link) receive(ctx context.Context, m transport.Message) {
	if err := l.dispatch(ctx, m); err != nil {
		l.refuseMalformed(m, err)
	}
}

func (l *Link) dispatch(ctx context.Context, m transport.Message) (err error) {
	var message any
	switch {
	case m.Err != nil:
		return m.Err
	case heartbeat.Is(m.Event):
		message, err = heartbeat.Decode(m.Event)
	default:
		message, err = inbox.Read(m.Event)
	}
	if err != nil {
		return err
	}

	fromHub := envelope.IsMarked(m.Event)
	switch message := message.(type) {
	case codec.Spec:
		if err = l.noteSender(m, message.Header); err == nil {
			select {
			case l.specs <- message.Spec:
			case <-ctx.Done():
			}
		}
	case codec.StatusResync:
		if err = l.noteSender(m, bundle.Header{Source: message.Source, Cluster: cmp.Or(message.Cluster, l.Cluster)}); err == nil {
			if l.outbox.resync(message, fromHub); !fromHub {
				l.contact(func(c *contacts, now time.Time) { c.prompted(message.Source, now) })
			}
		}
	case heartbeat.Probe:
		if err = l.noteSender(m, bundle.Header{Source: m.Event.Source(), Cluster: l.Cluster}); err == nil {
			if message.Sequence < maxFloor && message.Sequence > l.floor.Load() {
				l.floor.Store(message.Sequence)
			}
			l.contact(func(c *contacts, now time.Time) { c.probed(m.Event.Source(), message, now) })
		}
	default:
		err = errors.New("only an agent sends this type of event")
	}
	return err
}

// noteSender checks an event's address, and learns from it what kind of source has sent it.
func (l *Link) noteSender(m transport.Message, h bundle.Header) error {
	if err := l.checkAddress(m.Topic, h); err != nil {
		return err
	}
	var hubs []string
	var changed bool
	l.contact(func(c *contacts, now time.Time) {
		if changed = c.heard(h.Source, envelope.IsMarked(m.Event), now); changed {
			hubs = c.hubNames()
		}
	})
	if changed {
		l.logUnsaved(l.Store.SaveHubs(hubs))
	}
	return nil
}

// checkAddress trusts the topic, which the broker guards, over what the event says of itself.
func (l *Link) checkAddress(topic string, h bundle.Header) error {
	switch {
	case h.Cluster != l.Cluster:
		return fmt.Errorf("the event is for cluster %.64q", h.Cluster)
	case h.Source != transport.AddressOf(topic).Source:
		return fmt.Errorf("the event names source %.64q, and its topic does not", h.Source)
	case len(h.ID) > maxIDBytes:
		return fmt.Errorf("the resource ID has more than %d bytes", maxIDBytes)
	}
	return nil
}

// refuseMalformed counts and logs an event, and tells its source if it names a bundle.
func (l *Link) refuseMalformed(m transport.Message, cause error) {
	l.specsSeen.WithLabelValues(string(inbox.Malformed)).Inc()
	h, named := codec.Identify(m.Event)
	h.Cluster = cmp.Or(h.Cluster, l.Cluster)
	if !named || l.checkAddress(m.Topic, h) != nil {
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
	l.outbox.refuse(bundle.Status{Header: heartbeat.AsRefused(h), Work: statussync.Refused(h.Version, cause, sent)})
}

// admitSpecs makes specs durable before anything acts on them or reports them.
func (l *Link) admitSpecs(ctx context.Context) error {
	for specs := range batch.From(ctx, l.specs) {
		l.admit(ctx, specs)
	}
	return nil
}

func (l *Link) admit(ctx context.Context, specs []bundle.Spec) {
	l.admitting.Lock()
	defer l.admitting.Unlock()
	keys := make([]inbox.Key, len(specs))
	for i, spec := range specs {
		keys[i] = inbox.KeyOf(spec.Header)
	}
	entries, verdicts := make([]inbox.Entry, len(specs)), make([]inbox.Verdict, len(specs))
	err := l.Store.ChangeEntries(keys, func(i int, held *inbox.Entry) *inbox.Entry {
		// A stock source answers a request to all sources with a delete for each bundle of the others.
		if held == nil && specs[i].IsDelete() && specs[i].Name == "" && l.heldIDs.Has(specs[i].ID) {
			return nil
		}
		if entries[i], verdicts[i] = inbox.Admit(held, specs[i]); verdicts[i] != inbox.Accepted {
			return nil
		}
		return &entries[i]
	})
	if err != nil {
		l.Logger.Error("cannot store specs; they stay unacknowledged", "specs", len(specs), "error", err)
		for _, spec := range specs {
			l.refuse(spec.Header, spec.Time, fmt.Errorf("cannot store it: %w", err))
		}
		l.contact((*contacts).askSoon)
		return
	}

	// An answer tells what is held now, which a later spec of this batch may have changed.
	latest := make(map[inbox.Key]inbox.Entry, len(keys))
	for i, k := range keys {
		if verdicts[i] != "" {
			latest[k] = entries[i]
		}
	}
	for i, spec := range specs {
		if verdicts[i] == "" {
			continue
		}
		l.Logger.Debug("spec received", "bundle", entries[i].Spec.NameOrID(), "version", spec.Version, "verdict", verdicts[i])
		l.specsSeen.WithLabelValues(string(verdicts[i])).Inc()
		if verdicts[i] == inbox.Accepted {
			l.heldIDs.Insert(spec.ID)
			l.OnAccepted(ctx, entries[i].Spec)
		} else { // The source may have missed the first answer.
			l.outbox.answer(latest[keys[i]])
		}
	}
}
