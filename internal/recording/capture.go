package recording

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spokewire/spokewire/internal/envelope"
	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/internal/trust"
	"github.com/spokewire/spokewire/pkg/transport"
)

// Capture records what passes a broker. It publishes nothing, and slows no one down.
type Capture struct {
	NewClient func(clientID string, logger *slog.Logger) (transport.Transport, error)
	Topics    transport.Topics
	// Cluster, if set, narrows the topics.
	Cluster     string
	ShowSecrets bool
	// OnLost, if set, is told why a connection has ended. The next is tried for ever.
	OnLost func(error)
}

// Run writes to w until ctx ends, starting with the header once it is subscribed.
// It fails, having written nothing, if its first attempt to subscribe does.
func (c Capture) Run(ctx context.Context, w io.Writer) error {
	topics, err := c.Topics.For(transport.Address{Cluster: c.Cluster})
	if err != nil {
		return err
	}
	// With another client's ID it would take over that one's connection. MQTT promises 23 characters.
	client, err := c.NewClient("record-"+strings.ToLower(rand.Text()[:16]), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	var redactor *redact.Redactor
	if !c.ShowSecrets {
		redactor = redact.Random()
	}

	g, ctx := errgroup.WithContext(ctx)
	t := &tap{lines: NewQueue[Line](), header: HeaderLine(FromBroker, redactor), refused: make(chan error, 1), onLost: c.OnLost}
	g.Go(func() error {
		return envelope.Wrap(client, nil).Run(ctx, transport.Subscription{
			Filters: unshared(topics), OnMessage: t.received, OnConnect: t.connected, OnDisconnect: t.disconnected,
		})
	})
	g.Go(func() error {
		select {
		case err := <-t.refused:
			return err
		case <-ctx.Done():
			return nil
		}
	})
	g.Go(func() error {
		writer := &Writer{w, redactor}
		return t.lines.Drain(ctx, writer.Write, func(count int64) error {
			return writer.Write(Gap(fmt.Sprintf("%d events came faster than they could be written", count), time.Now()))
		})
	})
	return g.Wait()
}

// Outage returns the gap that follows a reconnect.
func Outage(since time.Time) Line {
	return Gap("the recorder had no connection since "+since.UTC().Format(time.RFC3339), time.Now())
}

// unshared leaves every $share group, in which the recorder would get events instead of a member.
func unshared(topics transport.Topics) []string {
	filters := []string{topics.SourceEvents, topics.AgentEvents, topics.SourceBroadcast, topics.AgentBroadcast}
	for i, filter := range filters {
		if grouped, isShared := strings.CutPrefix(filter, "$share/"); isShared {
			_, filters[i], _ = strings.Cut(grouped, "/")
		}
	}
	return slices.DeleteFunc(filters, func(filter string) bool { return filter == "" })
}

// tap turns a transport's callbacks into lines.
type tap struct {
	lines   *Queue[Line]
	header  Line
	refused chan error
	onLost  func(error)

	mu      sync.Mutex
	started bool
	// lostAt is zero while the connection is up.
	lostAt time.Time
}

func (t *tap) received(_ context.Context, m transport.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.started {
		t.closeGap() // A message may come before the last of the subscriptions is in place.
		t.lines.Put(Line{Event: trust.Outline(m.Event), Time: time.Now(), Topic: m.Topic, Err: m.Err}, len(m.Event.Data()))
	}
}

func (t *tap) connected() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.started {
		t.started = true
		t.lines.Put(t.header, 0)
	}
	t.closeGap()
}

func (t *tap) closeGap() {
	if !t.lostAt.IsZero() {
		t.lines.Put(Outage(t.lostAt), 0)
		t.lostAt = time.Time{}
	}
}

func (t *tap) disconnected(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !t.started:
		select {
		case t.refused <- fmt.Errorf("cannot subscribe: %w", cause):
		default:
		}
	case t.lostAt.IsZero():
		if t.lostAt = time.Now(); t.onLost != nil {
			t.onLost(cause)
		}
	}
}
