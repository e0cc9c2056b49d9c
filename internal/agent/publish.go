package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

const (
	// publishers keep a link with a long round trip busy. Sequence IDs restore the order.
	publishers = 16
	// sequenceLease is how far ahead IDs are reserved, which saves a write for each status.
	sequenceLease = time.Second
)

// run publishes until ctx ends. After a failure it waits, however much there is to send.
func (o *outbox) run(ctx context.Context) error {
	backoff := retryBackoff
	for {
		select {
		case <-o.wake:
		case <-ctx.Done():
			return nil
		}
		err := o.flush(ctx)
		if err == nil || errors.Is(err, transport.ErrOffline) || ctx.Err() != nil { // The next connect wakes it.
			backoff = retryBackoff
			continue
		}
		o.agent.Logger.Warn("cannot publish; trying again", "error", err)
		select {
		case <-time.After(backoff.Step()):
			o.edit(func() {})
		case <-ctx.Done():
			return nil
		}
	}
}

func (o *outbox) flush(ctx context.Context) error {
	if !o.agent.Transport.Connected() {
		return transport.ErrOffline
	}
	statuses, askSpecs := o.take()
	var askErr error
	if askSpecs {
		askErr = o.askForSpecs(ctx)
	}
	o.number(statuses, time.Now())

	errs := make([]error, len(statuses))
	var sending errgroup.Group
	sending.SetLimit(publishers)
	for i, s := range statuses {
		sending.Go(func() error {
			errs[i] = o.publishStatus(ctx, s.Status)
			return errs[i]
		})
		if s.refusal { // The true status, if it follows, must also arrive after it.
			_ = sending.Wait()
		}
	}
	sendErr := sending.Wait()

	var sent, failed []outgoing
	for i, s := range statuses {
		if errs[i] != nil {
			failed = append(failed, s)
		} else if !s.refusal {
			sent = append(sent, s)
		}
	}
	o.putBack(failed, askErr != nil)
	o.remember(sent)
	return cmp.Or(askErr, sendErr)
}

// number gives each new status its sequence ID. The IDs go on rising after a restart,
// even if the clock steps back, because they are reserved in the state first.
func (o *outbox) number(statuses []outgoing, now time.Time) {
	for i := range statuses {
		if statuses[i].Agent, statuses[i].Time = o.agent.ClientID, now; statuses[i].Sequence == 0 {
			o.sequence = codec.NextSequence(o.sequence, now)
			statuses[i].Sequence = o.sequence
		}
	}
	if o.sequence <= o.reserved {
		return
	}
	reserved := codec.NextSequence(o.sequence, now.Add(sequenceLease))
	if o.save(func(tx *stateTx) error { return tx.put(metaBucket, sequenceKey, reserved) }) {
		o.reserved = reserved
	}
}

// remember stores what the broker took, so that a restart does not say it again.
func (o *outbox) remember(sent []outgoing) {
	o.save(func(tx *stateTx) error {
		for _, s := range sent {
			var stored bundle.Status
			_, _ = tx.get(statusBucket, headerKey(s.Header), &stored) // What cannot be read is replaced.
			if stored.Sequence = s.Sequence; equality.Semantic.DeepEqual(stored, s.Status.Status) {
				continue // A repeat is not worth a write.
			}
			if err := tx.put(statusBucket, headerKey(s.Header), s.Status.Status); err != nil {
				return err
			}
		}
		return nil
	})
}

// save only logs a failure: a full disk is no reason to stop reporting.
func (o *outbox) save(write func(*stateTx) error) bool {
	err := o.agent.state.update(write)
	if err != nil {
		o.agent.Logger.Error("cannot store what was reported", "error", err)
	}
	return err == nil
}

// publishStatus falls back on the bundle's own conditions if the whole status is too large.
func (o *outbox) publishStatus(ctx context.Context, s codec.Status) error {
	to := transport.Address{Source: s.Source, Cluster: s.Cluster}
	if transport.AddressOf(o.agent.Topics.AgentEvents).Source != "" {
		to.Source = "" // As in OCM, the configured source gets every status.
	}
	err := o.publish(ctx, o.agent.Topics.AgentEvents, to, s)
	if errors.Is(err, transport.ErrTooLarge) {
		o.agent.Logger.Warn("status sent without its manifests", "bundle", s.NameOrID(), "version", s.Version, "error", err)
		s.Work.ResourceStatus.Manifests = nil
		err = o.publish(ctx, o.agent.Topics.AgentEvents, to, s)
	}
	if err == nil {
		o.agent.metrics.statuses.Inc()
	} else if errors.Is(err, transport.ErrTooLarge) || errors.Is(err, transport.ErrInvalid) {
		// Trying again would only hold up every other bundle.
		o.agent.Logger.Error("status dropped", "bundle", s.NameOrID(), "version", s.Version, "error", err)
		return nil
	}
	return err
}

// askForSpecs lists what the agent holds, so that its sources send the rest.
func (o *outbox) askForSpecs(ctx context.Context) error {
	a := o.agent
	pattern := cmp.Or(a.Topics.AgentBroadcast, a.Topics.AgentEvents)
	request := codec.SpecResync{Agent: a.ClientID, Cluster: a.Cluster, Time: time.Now()}
	err := each(a.state, inboxBucket, func(entry inbox.Entry) {
		if !entry.IsTombstone() {
			request.Held = append(request.Held, codec.HeldVersion{ID: entry.Spec.ID, Version: int64(entry.Spec.Version)})
		}
	})
	if err == nil {
		err = o.publish(ctx, pattern, transport.Address{Cluster: a.Cluster}, request)
	}
	if errors.Is(err, transport.ErrTooLarge) || errors.Is(err, transport.ErrInvalid) {
		a.Logger.Warn("cannot ask for missed specs", "error", err)
		return nil
	}
	return err
}

func (o *outbox) publish(ctx context.Context, pattern string, to transport.Address, message codec.Message) error {
	topic, topicErr := transport.TopicFor(pattern, to)
	e, err := codec.Encode(message)
	if err = errors.Join(topicErr, err); err != nil {
		return fmt.Errorf("%w: %w", transport.ErrInvalid, err)
	}
	return o.agent.Transport.Publish(ctx, topic, e)
}
