// Package gate stands between a hub and its broker, which it does not trust.
//
// What it lets in is from a registered cluster, within that cluster's quota and, if the cluster is enrolled,
// signed by its agent. What it lets out to such a cluster is signed and sealed. A closed cluster gets nothing.
package gate

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/spokewire/spokewire/internal/envelope"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/hub/enrolment"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/quota"
	"github.com/spokewire/spokewire/internal/trust"
	"github.com/spokewire/spokewire/pkg/transport"
)

const (
	memoBytes = 128 << 20
	// warnEvery keeps a flood of refusals to one line for each cluster.
	warnEvery = time.Minute
)

// The reasons for a refusal, beside those of [trust.Reason].
const reasonClosed, reasonRate = "closed", "rate"

var (
	errClosed = errors.New("its cluster is revoked, waits to be enrolled or is not registered")
	errRate   = errors.New("its cluster sends more than --cluster-event-rate or --cluster-byte-rate allows")
)

// Config is what a Gate needs.
type Config struct {
	Store  *store.Store
	Office *enrolment.Office
	Rates  quota.Rates
	Logger *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Gate is a transport once it has one to wrap.
type Gate struct {
	transport.Transport
	Config
	clusters *clusters
	quotas   *quota.Quotas
	memo     *trust.Memo
	renewals *renewals
	refused  *prometheus.CounterVec

	// Only the transport's handler touches these. The empty name stands for every cluster that is not registered.
	warned map[string]time.Time
	// arrived is the size of the last message as the broker gave it.
	arrived int
}

// New must come before any command runs on the store. Its context must last as long as the gate is used.
func New(ctx context.Context, config Config) (*Gate, error) {
	g := &Gate{Config: config, quotas: quota.New(config.Rates), memo: trust.NewMemo(memoBytes), warned: map[string]time.Time{}}
	var err error
	if g.clusters, err = newClusters(ctx, config.Store); err != nil {
		return nil, err
	}
	g.Store.OnCluster(g.quotas.Forget, store.ClusterDeleted)
	metrics := promauto.With(config.Metrics)
	g.refused = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "spokewire_hub_events_refused_total", Help: "Events that the hub dropped unread, by the reason.",
	}, []string{"reason"})
	for _, reason := range []string{trust.Reason(trust.ErrUnsigned), trust.Reason(trust.ErrSignature), reasonClosed, reasonRate} {
		g.refused.WithLabelValues(reason)
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "spokewire_hub_certificates_expiring", Help: "Clusters whose certificate has less than a third of its life left, or has expired.",
	}, g.clusters.expiring)
	return g, nil
}

// Wrap puts the gate, and the envelope, before a transport. Understands is asked only about clusters without keys.
func (g *Gate) Wrap(inner transport.Transport, topics transport.Topics, understands func(topic string) bool) transport.Transport {
	g.renewals = &renewals{gate: g, topics: topics}
	g.Transport = envelope.Wrap(metered{inner, g}, func(topic string) bool {
		r, _ := g.clusters.get(transport.AddressOf(topic).Cluster)
		return len(r.Agents) > 0 || understands(topic)
	})
	return g
}

// IsClosed reports whether a cluster is to be sent nothing.
func (g *Gate) IsClosed(cluster string) bool {
	r, _ := g.clusters.get(cluster)
	return r.Closed != ""
}

func (g *Gate) channel(r store.Registration) trust.Channel {
	channel := g.Office.Keys().Channel(r)
	channel.Memo = g.memo
	return channel
}

// Publish implements [transport.Transport].
func (g *Gate) Publish(ctx context.Context, topic string, e event.Event) error {
	to := transport.AddressOf(topic)
	r, err := g.clusters.get(to.Cluster)
	if err == nil && len(r.Agents) == 0 { // Another replica may just have enrolled it, and what leaves in the clear cannot be taken back.
		r, err = g.clusters.read(to.Cluster)
	}
	switch {
	case err != nil:
	case !r.IsOpen():
		err = transport.ErrOffline
	case len(r.Agents) > 0:
		e, err = g.channel(r).Protect(to, e)
	}
	if err != nil {
		return err
	}
	return g.Transport.Publish(ctx, topic, e)
}

// Run implements [transport.Transport].
func (g *Gate) Run(ctx context.Context, sub transport.Subscription) error {
	deliver := sub.OnMessage
	sub.OnMessage = func(ctx context.Context, m transport.Message) {
		if g.admit(&m) {
			deliver(ctx, m)
		}
	}
	running, ctx := errgroup.WithContext(ctx)
	running.Go(g.renewals.start(ctx))
	running.Go(func() error { return g.Transport.Run(ctx, sub) })
	return running.Wait()
}

// metered is below the envelope, where a refusal costs nothing and a chunk holds no memory yet.
type metered struct {
	transport.Transport
	gate *Gate
}

func (t metered) Run(ctx context.Context, sub transport.Subscription) error {
	deliver := sub.OnMessage
	sub.OnMessage = func(ctx context.Context, m transport.Message) {
		g := t.gate
		r, isOpen := g.sender(m)
		if g.arrived = envelope.Size(m.Event); isOpen && !g.quotas.Of(r.Cluster).Allow(time.Now(), g.arrived) {
			g.refuse(r, m, reasonRate, errRate)
		} else if isOpen {
			deliver(ctx, m)
		}
	}
	return t.Transport.Run(ctx, sub)
}

// sender goes by the topic alone. It refuses the message unless the cluster is open.
func (g *Gate) sender(m transport.Message) (_ store.Registration, isOpen bool) {
	r, err := g.clusters.get(transport.AddressOf(m.Topic).Cluster)
	if err != nil || !r.IsOpen() {
		g.refuse(r, m, reasonClosed, errors.Join(errClosed, err))
		return r, false
	}
	return r, true
}

// admit opens a whole event in place, and reports whether it is for the hub's other parts.
func (g *Gate) admit(m *transport.Message) bool {
	r, isOpen := g.sender(*m)
	if !isOpen {
		return false
	}
	unpacked := envelope.Size(m.Event)
	if envelope.IsChunk(m.Event) { // It is damaged, and may have been unpacked up to the limit.
		unpacked = envelope.MaxEventBytes
	}
	if g.quotas.Of(r.Cluster).Charge(time.Now(), unpacked-g.arrived); len(r.Agents) == 0 {
		return true
	}
	signed, peer, err := m.Event, 0, m.Err
	if err == nil {
		m.Event, peer, err = g.channel(r).Open(transport.AddressOf(m.Topic), signed)
	}
	switch {
	case err != nil:
		g.refuse(r, *m, trust.Reason(err), err)
		return false
	case m.Event.Type() == trust.RenewalType:
		g.renewals.answer(r.Cluster, signed)
		return false
	case heartbeat.Is(m.Event) && g.Office.WantsRenewal(r.Agents[peer]):
		g.renewals.prompt(r.Cluster)
	}
	return true
}

func (g *Gate) refuse(r store.Registration, m transport.Message, reason string, cause error) {
	g.refused.WithLabelValues(reason).Inc()
	if time.Since(g.warned[r.Cluster]) < warnEvery {
		return
	}
	g.warned[r.Cluster] = time.Now()
	log := g.Logger.With("topic", m.Topic, "error", cause)
	if errors.Is(cause, trust.ErrUnsigned) {
		log = log.With("hint", `the cluster is enrolled with keys; upgrade its agent and give it the whole folder; OCM's needs "hub cluster revoke" and "hub cluster add --no-keys"`)
	}
	log.Warn("event refused")
}
