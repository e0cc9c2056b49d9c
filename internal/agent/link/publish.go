package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

const (
	// publishers keep a link with a long round trip busy. Sequence IDs restore the order.
	publishers = 16
	// sequenceLease is how far ahead IDs are reserved, which saves a write for each status.
	sequenceLease = time.Second
	// statusHashExtension spares hashing each status a second time.
	statusHashExtension = "statushash"
)

// publishBackoff follows a broker's refusal: 0.1 s at first, 5 to 7.5 s at most.
var publishBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 5 * time.Second, Steps: math.MaxInt32}

// send publishes until ctx ends. After a failure it waits, however much there is to send.
func (l *Link) send(ctx context.Context) error {
	timer := time.NewTimer(math.MaxInt64)
	defer timer.Stop()
	for backoff := publishBackoff; ; {
		select {
		case <-l.outbox.wake:
		case <-timer.C:
		case <-ctx.Done():
			return nil
		}
		if !l.Transport.Connected() { // The next connect wakes it.
			continue
		}
		// Statuses go first, so that a heartbeat's digest covers them.
		err := l.flush(ctx)
		next, errandsErr := l.runErrands(ctx)
		if !next.IsZero() {
			timer.Reset(time.Until(next))
		}
		if err = cmp.Or(err, errandsErr); err == nil || errors.Is(err, transport.ErrOffline) || ctx.Err() != nil {
			backoff = publishBackoff
			continue
		}
		l.Logger.Warn("cannot publish; trying again", "error", err)
		select {
		case <-time.After(backoff.Step()):
			timer.Reset(0)
		case <-ctx.Done():
			return nil
		}
	}
}

func (l *Link) flush(ctx context.Context) error {
	statuses := l.outbox.take()
	if len(statuses) == 0 {
		return nil
	}
	l.number(statuses)

	errs := make([]error, len(statuses))
	var sending errgroup.Group
	sending.SetLimit(publishers)
	for i, s := range statuses {
		sending.Go(func() error {
			errs[i] = l.publishStatus(ctx, s)
			return errs[i]
		})
		if s.refusal { // The true status, if it follows, must also arrive after it.
			_ = sending.Wait()
		}
	}
	sendErr := sending.Wait()

	var sent []bundle.Status
	var failed []outgoing
	for i, s := range statuses {
		if errs[i] != nil {
			failed = append(failed, s)
		} else if !s.refusal {
			sent = append(sent, s.Status.Status)
		}
	}
	l.outbox.putBack(failed)
	l.logUnsaved(l.Store.SaveStatuses(sent)) // So that a restart does not say it again.
	return sendErr
}

// number gives each new status its sequence ID. The IDs go on rising after a restart, even if the
// clock steps back, because they are reserved in the state first. If that is lost, the hub's word counts.
func (l *Link) number(statuses []outgoing) {
	now := l.Now()
	l.sequence = max(l.sequence, l.floor.Load())
	for i := range statuses {
		if statuses[i].Agent, statuses[i].Time = l.ClientID, now; statuses[i].Sequence == 0 {
			l.sequence = codec.NextSequence(l.sequence, now)
			statuses[i].Sequence = l.sequence
		}
	}
	if l.sequence <= l.reserved {
		return
	}
	reserved := codec.NextSequence(l.sequence, now.Add(sequenceLease))
	if err := l.Store.SaveSequence(reserved); err != nil {
		l.logUnsaved(err)
	} else {
		l.reserved = reserved
	}
}

// logUnsaved does no more than that: a full disk is no reason to stop reporting.
func (l *Link) logUnsaved(err error) {
	if err != nil {
		l.Logger.Error("cannot store what was reported", "error", err)
	}
}

// publishStatus falls back on the bundle's own conditions if the whole status is too large.
func (l *Link) publishStatus(ctx context.Context, s outgoing) error {
	to := transport.Address{Source: s.Source, Cluster: s.Cluster}
	if transport.AddressOf(l.Topics.AgentEvents).Source != "" {
		to.Source = "" // As in OCM, the configured source gets every status.
	}
	var e event.Event
	publish := func() (err error) {
		if e, err = encode(s.Status); err != nil {
			return err
		}
		return l.publish(ctx, l.Topics.AgentEvents, to, e)
	}
	err := publish()
	if errors.Is(err, transport.ErrTooLarge) {
		l.Logger.Warn("status sent without its manifests", "bundle", s.NameOrID(), "version", s.Version, "error", err)
		s.Work = redact.Numbered().Status(s.Work) // Without the manifests, no one could tell that a message quotes a Secret.
		s.Work.ResourceStatus.Manifests = nil
		err = publish()
	}
	switch {
	case isHopeless(err): // Trying again would only hold up every other bundle.
		l.Logger.Error("status dropped", "bundle", s.NameOrID(), "version", s.Version, "error", err)
	case err != nil:
		return err
	default:
		l.statusesSent.Inc()
		if hash, _ := e.Extensions()[statusHashExtension].(string); !s.refusal {
			l.outbox.told(s.Status.Status, hash)
		}
	}
	return nil
}

func isHopeless(err error) bool {
	return errors.Is(err, transport.ErrTooLarge) || errors.Is(err, transport.ErrInvalid)
}

func encode(message codec.Message) (event.Event, error) {
	e, err := codec.Encode(message)
	if err != nil {
		err = fmt.Errorf("%w: %w", transport.ErrInvalid, err)
	}
	return e, err
}

func (l *Link) publish(ctx context.Context, pattern string, to transport.Address, e event.Event) error {
	topic, err := transport.TopicFor(pattern, to)
	if err != nil {
		return fmt.Errorf("%w: %w", transport.ErrInvalid, err)
	}
	return l.Transport.Publish(ctx, topic, e)
}
