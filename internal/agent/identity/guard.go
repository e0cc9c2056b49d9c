package identity

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/spokewire/spokewire/internal/trust"
	"github.com/spokewire/spokewire/pkg/transport"
)

// guard is the agent's transport, without what the hub has not signed.
type guard struct {
	transport.Transport
	id       *Identity
	topics   transport.Topics
	logger   *slog.Logger
	refused  *prometheus.CounterVec
	warnings rate.Sometimes

	prompts, connects chan struct{}
	grants            chan event.Event
}

// Guard returns a transport that protects what it publishes, drops what the hub has not signed for
// this cluster, and keeps the identity renewed while it runs. Metrics may be nil.
func (id *Identity) Guard(inner transport.Transport, topics transport.Topics, logger *slog.Logger, metrics prometheus.Registerer) transport.Transport {
	g := &guard{
		Transport: inner, id: id, topics: topics, logger: logger, warnings: rate.Sometimes{Interval: time.Minute},
		prompts: make(chan struct{}, 1), connects: make(chan struct{}, 1), grants: make(chan event.Event, 1),
	}
	g.refused = promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "spokewire_agent_events_refused_total", Help: "Events that the agent dropped unread, by the reason.",
	}, []string{"reason"})
	g.refused.WithLabelValues(trust.Reason(trust.ErrUnsigned))
	g.refused.WithLabelValues(trust.Reason(trust.ErrSignature))
	promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "spokewire_agent_certificate_expiry_timestamp_seconds", Help: "When the agent's certificate ends, or 0 if it has none.",
	}, func() float64 { return float64(max(id.Grant().Expires.Unix(), 0)) })
	return g
}

func (g *guard) Publish(ctx context.Context, topic string, e event.Event) error {
	e, err := g.id.channel().Protect(transport.AddressOf(topic), e)
	if err != nil {
		return err
	}
	return g.Transport.Publish(ctx, topic, e)
}

func (g *guard) Run(ctx context.Context, sub transport.Subscription) error {
	outer := sub
	outer.OnMessage = func(ctx context.Context, m transport.Message) {
		if g.admit(&m) {
			sub.OnMessage(ctx, m)
		}
	}
	outer.OnConnect = func() {
		if offer(g.connects, struct{}{}); sub.OnConnect != nil {
			sub.OnConnect()
		}
	}
	outer.OnDisconnect = func(cause error) {
		// The broker has refused the certificate in TLS. A restored hub may not know its CA, and still knows the agent's key.
		if strings.Contains(fmt.Sprint(cause), "remote error: tls:") {
			offer(g.prompts, struct{}{})
		}
		if sub.OnDisconnect != nil {
			sub.OnDisconnect(cause)
		}
	}
	if sub.Will != nil {
		outer.Will = func() (string, event.Event) {
			topic, e := sub.Will()
			e, err := g.id.channel().Protect(transport.AddressOf(topic), e)
			if err != nil {
				return "", e
			}
			return topic, e
		}
	}

	var renewing sync.WaitGroup
	defer renewing.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	renewing.Go(func() { g.keepRenewed(ctx) })
	return g.Transport.Run(ctx, outer)
}

// admit opens an event in place, and reports whether it is for the rest of the agent. What it
// refuses gets no answer, since that would be the agent's signed word on a forgery.
func (g *guard) admit(m *transport.Message) bool {
	err := m.Err
	if err == nil {
		m.Event, _, err = g.id.channel().Open(transport.AddressOf(m.Topic), m.Event)
	}
	switch {
	case err != nil:
		g.refused.WithLabelValues(trust.Reason(err)).Inc()
		g.warnings.Do(func() { g.logger.Warn("event refused", "topic", m.Topic, "error", err) })
	case m.Event.Type() == trust.PromptType:
		offer(g.prompts, struct{}{})
	case m.Event.Type() == trust.RenewedType:
		offer(g.grants, m.Event)
	default:
		return true
	}
	return false
}

func offer[T any](to chan<- T, item T) {
	select {
	case to <- item:
	default:
	}
}
