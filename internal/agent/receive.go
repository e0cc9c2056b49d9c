package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/batch"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/statussync"
	"github.com/spokewire/spokewire/pkg/transport"
)

// maxIDBytes keeps a bundle's key within what the state can store.
const maxIDBytes = 1024

func (a *Agent) receive(ctx context.Context, m transport.Message) {
	message, err := inbox.Read(m.Event)
	if err = cmp.Or(m.Err, err); err == nil {
		err = a.dispatch(ctx, m, message)
	}
	if err != nil {
		a.refuse(m, err)
	}
}

func (a *Agent) dispatch(ctx context.Context, m transport.Message, message codec.Message) error {
	switch message := message.(type) {
	case codec.Spec:
		if err := a.checkAddress(m.Topic, message.Header); err != nil {
			return err
		}
		select {
		case a.specs <- message.Spec:
		case <-ctx.Done():
		}
	case codec.StatusResync:
		if err := a.checkAddress(m.Topic, bundle.Header{Source: message.Source, Cluster: cmp.Or(message.Cluster, a.Cluster)}); err != nil {
			return err
		}
		a.outbox.resync(message)
	default:
		return errors.New("only an agent sends this type of event")
	}
	return nil
}

// checkAddress trusts the topic, which the broker guards, over what the event says of itself.
func (a *Agent) checkAddress(topic string, h bundle.Header) error {
	switch {
	case h.Cluster != a.Cluster:
		return fmt.Errorf("the event is for cluster %.64q", h.Cluster)
	case h.Source != transport.AddressOf(topic).Source:
		return fmt.Errorf("the event names source %.64q, and its topic does not", h.Source)
	case len(h.ID) > maxIDBytes:
		return fmt.Errorf("the resource ID has more than %d bytes", maxIDBytes)
	}
	return nil
}

// refuse counts and logs a malformed event, and tells its source if it names a bundle.
func (a *Agent) refuse(m transport.Message, cause error) {
	a.metrics.specs.WithLabelValues(string(inbox.Malformed)).Inc()
	h, named := codec.Identify(m.Event)
	h.Cluster = cmp.Or(h.Cluster, a.Cluster)
	if !named || a.checkAddress(m.Topic, h) != nil {
		a.Logger.Warn("malformed event dropped", "topic", m.Topic, "error", cause)
		return
	}
	a.Logger.Warn("malformed spec refused", "bundle", h.NameOrID(), "version", h.Version, "error", cause)
	// The digest is not echoed: that would tell the hub that the version is held.
	h.Annotations = nil
	// The event's own time makes the answer to a resend the same, which the hub then drops.
	at := m.Event.Time()
	if at.IsZero() {
		at = time.Now()
	}
	a.outbox.refuse(bundle.Status{Header: h, Work: statussync.Refused(h.Version, cause, at)})
}

// admitSpecs makes specs durable before anything acts on them or reports them.
func (a *Agent) admitSpecs(ctx context.Context) error {
	for specs := range batch.From(ctx, a.specs) {
		held := make([]bundle.Spec, len(specs))
		verdicts := make([]inbox.Verdict, len(specs))
		err := a.state.update(func(tx *stateTx) (err error) {
			for i := 0; err == nil && i < len(specs); i++ {
				held[i], verdicts[i], err = admit(tx, specs[i])
			}
			return err
		})
		if err != nil {
			a.Logger.Error("cannot store specs; they stay unacknowledged", "specs", len(specs), "error", err)
			continue
		}
		for i, spec := range specs {
			a.Logger.Debug("spec received", "bundle", held[i].NameOrID(), "version", spec.Version, "verdict", verdicts[i])
			if verdicts[i] == inbox.Accepted {
				a.reportNoSpoke(ctx, held[i])
				a.schedule(headerKey(spec.Header))
			} else { // The source may have missed the first answer.
				a.outbox.answer(held[i])
			}
			a.metrics.specs.WithLabelValues(string(verdicts[i])).Inc()
		}
	}
	return nil
}

// admit returns the spec that is held afterwards.
func admit(tx *stateTx, spec bundle.Spec) (bundle.Spec, inbox.Verdict, error) {
	var held *inbox.Entry
	if _, err := tx.get(inboxBucket, headerKey(spec.Header), &held); err != nil {
		return bundle.Spec{}, "", err
	}
	entry, verdict := inbox.Admit(held, spec)
	if verdict != inbox.Accepted {
		return entry.Spec, verdict, nil
	}
	return entry.Spec, verdict, tx.put(inboxBucket, headerKey(spec.Header), entry)
}
