package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/internal/eventform"
	"github.com/spokewire/spokewire/pkg/transport/internal/uplink"
)

// never stands in where the library insists on a timeout, and the attempt has its own.
const never = 24 * time.Hour

// session speaks NATS on one connection.
type session struct {
	attempt *uplink.Attempt
	conn    *nats.Conn
	inbox   *inbox
	// maxPayload is kept here because the library's getter waits for any write in progress.
	maxPayload int64
}

// dialed hands the library a connection that is open already.
type dialed struct{ conn net.Conn }

func (d dialed) Dial(string, string) (net.Conn, error) { return d.conn, nil }

func connect(a *uplink.Attempt, config Config, name string) (*session, error) {
	options, err := config.security()
	if err != nil {
		return nil, err
	}
	socket, err := a.Dial(config.BrokerHost, nil)
	if err != nil {
		return nil, err
	}
	// The library's own reconnecting would buffer publishes, and its pings take a long download for silence.
	conn, err := nats.Connect("nats://"+config.BrokerHost, append(options,
		nats.Name(name), nats.SetCustomDialer(dialed{socket}), nats.SkipHostLookup(), nats.IgnoreDiscoveredServers(),
		nats.NoReconnect(), nats.PingInterval(never), nats.Timeout(never), nats.FlusherTimeout(never),
		nats.ClosedHandler(func(c *nats.Conn) { a.End(cmp.Or(c.LastError(), nats.ErrConnectionClosed)) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			// Anything else may mean missed messages, which only a new OnConnect makes up for.
			if !isPublishRefusal(err) {
				a.End(err)
			}
		}),
	)...)
	if errors.Is(err, nats.ErrAuthorization) {
		return nil, fmt.Errorf("the broker refused this client; check its credentials: %w", err)
	} else if err != nil {
		return nil, err
	}
	return &session{attempt: a, conn: conn, inbox: newInbox(), maxPayload: conn.MaxPayload()}, nil
}

func isPublishRefusal(err error) bool {
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), "for Publish")
}

func (s *session) subscribe(filters []string, onMessage func(context.Context, transport.Message)) error {
	s.inbox.start(s.attempt, onMessage)
	for _, filter := range filters {
		subject, queue, err := toSubscription(filter)
		if err == nil {
			_, err = s.conn.ChanQueueSubscribe(subject, queue, s.inbox.arrivals)
		}
		if err != nil {
			return fmt.Errorf("subscribe to %s: %w", filter, err)
		}
	}
	// The server answers in order, so any refusal has come by the end of a round trip.
	ctx, done := s.attempt.Publishing(s.attempt.Context(), 0)
	defer done()
	flushErr := s.conn.FlushWithContext(ctx)
	if err := cmp.Or(s.conn.LastError(), flushErr); err != nil {
		// A refusal may have closed the connection already, which leaves a later and duller error.
		return fmt.Errorf("subscribe: %w", cmp.Or(context.Cause(s.attempt.Context()), err))
	}
	return nil
}

// ping needs no result: any byte that arrives counts as the answer.
func (s *session) ping(ctx context.Context) { _ = s.conn.FlushWithContext(ctx) }

func (s *session) publish(ctx context.Context, m *nats.Msg) error {
	if err := eventform.CheckSize(int64(len(m.Data)), s.maxPayload); err != nil {
		return err
	}
	whileConnected, done := s.attempt.Publishing(ctx, int64(len(m.Data)))
	defer done()
	err := s.send(whileConnected, m)
	switch {
	case err == nil:
		return nil
	case ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) && !isPublishRefusal(err):
		return transport.ErrOffline
	}
	return fmt.Errorf("publish on %s: %w", m.Subject, err)
}

// send makes a round trip after the message, since NATS acknowledges nothing.
func (s *session) send(ctx context.Context, m *nats.Msg) error {
	earlier := s.conn.LastError()
	if err := s.conn.PublishMsg(m); err != nil {
		return err
	}
	if err := s.conn.FlushWithContext(ctx); err != nil {
		return err
	}
	if err := s.conn.LastError(); isPublishRefusal(err) && !errors.Is(err, earlier) && strings.Contains(err.Error(), strconv.Quote(m.Subject)) {
		return err
	}
	return nil
}

// leave publishes the will at a clean stop.
func (s *session) leave(topic string, will event.Event) error {
	m, err := toMsg(topic, will)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), uplink.FarewellTimeout)
	defer cancel()
	return s.send(ctx, m)
}

func (s *session) close() {
	s.attempt.End(nil) // Releases a handler that blocks.
	s.conn.Close()
	s.inbox.running.Wait()
}
