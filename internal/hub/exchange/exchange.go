// Package exchange is a hub's side of the protocol: it joins delivery, ingest, presence
// and resync over one transport. The hub and the simulation both run it.
package exchange

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/spokewire/spokewire/internal/envelope"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/hub/delivery"
	"github.com/spokewire/spokewire/internal/hub/downlink"
	"github.com/spokewire/spokewire/internal/hub/gate"
	"github.com/spokewire/spokewire/internal/hub/ingest"
	"github.com/spokewire/spokewire/internal/hub/presence"
	"github.com/spokewire/spokewire/internal/hub/resync"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

// Config is what an Exchange needs.
type Config struct {
	Store     *store.Store
	Transport transport.Transport
	// Gate is nil to take the broker's word for everything, as the simulation does.
	Gate *gate.Gate
	// Topics has the hub's source ID filled in.
	Topics transport.Topics
	// OnConnect, if set, is called each time the hub is subscribed. It must not block.
	OnConnect func()
	// Jitter returns a number in [0, 1).
	Jitter  func() float64
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Exchange keeps a hub's store and its agents in step.
type Exchange struct {
	Config
	Presence  *presence.Tracker
	delivery  *delivery.Delivery
	ingest    *ingest.Ingest
	resync    *resync.Resync
	connected chan struct{}
}

// New must come before any command runs on the store, and Run must follow.
func New(ctx context.Context, config Config) (*Exchange, error) {
	tracker, err := presence.New(ctx, config.Store, config.Logger, config.Metrics)
	if err != nil {
		return nil, err
	}
	understands := func(topic string) bool { return tracker.LinkOf(transport.AddressOf(topic).Cluster) == store.Online }
	if config.Gate != nil {
		config.Transport = config.Gate.Wrap(config.Transport, config.Topics, understands)
	} else {
		config.Transport = envelope.Wrap(config.Transport, understands)
	}
	x := &Exchange{Config: config, Presence: tracker, connected: make(chan struct{}, 1)}
	down := downlink.Downlink{Transport: x.Transport, Topics: x.Topics, Source: x.Store.Source()}
	x.resync = resync.New(resync.Config{Store: x.Store, Downlink: down, Presence: tracker, Logger: x.Logger, Metrics: x.Metrics})
	x.ingest = ingest.New(ingest.Config{Store: x.Store, OnEvent: x.react, Logger: x.Logger, Metrics: x.Metrics})
	x.delivery = delivery.New(delivery.Config{
		Store: x.Store, Downlink: down, LinkOf: x.linkOf, HoldsDelete: x.resync.HoldsDelete, OnSend: x.ingest.Sent,
		Probe:    func(cluster string) { x.resync.Probe(cluster, true) },
		OnRepeat: func(cluster, id string) { x.resync.Ask(cluster, id) },
		Jitter:   x.Jitter, Logger: x.Logger, Metrics: x.Metrics,
	})
	x.Store.OnCluster(x.resync.Greet, store.ClusterCreated) // On an external broker, its agent may have been there for long.
	x.Store.OnCluster(func(cluster string) {
		x.delivery.Restart(cluster)
		x.resync.Greet(cluster)
	}, store.ClusterEnrolled)
	return x, nil
}

// linkOf takes a closed cluster for offline, even if it was never heard.
func (x *Exchange) linkOf(cluster string) store.Link {
	if x.Gate != nil && x.Gate.IsClosed(cluster) {
		return store.Offline
	}
	return x.Presence.LinkOf(cluster)
}

// Run works until ctx ends. It fails only if the store cannot be read.
func (x *Exchange) Run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	for _, run := range []func(context.Context) error{x.Presence.Run, x.delivery.Run, x.ingest.Run, x.resync.Run, x.greet, x.subscribe} {
		g.Go(func() error { return run(ctx) })
	}
	return g.Wait()
}

func (x *Exchange) subscribe(ctx context.Context) error {
	filters := slices.DeleteFunc([]string{x.Topics.AgentEvents, x.Topics.AgentBroadcast}, func(filter string) bool { return filter == "" })
	return x.Transport.Run(ctx, transport.Subscription{Filters: filters, OnMessage: x.ingest.Receive, OnConnect: func() {
		select {
		case x.connected <- struct{}{}:
		default:
		}
		if x.OnConnect != nil {
			x.OnConnect()
		}
	}})
}

// greet turns to every cluster each time the hub has connected.
func (x *Exchange) greet(ctx context.Context) error {
	for {
		select {
		case <-x.connected:
		case <-ctx.Done():
			return nil
		}
		clusters, err := x.Store.Presences(ctx)
		if err != nil && ctx.Err() == nil {
			return err
		}
		for _, cluster := range slices.Sorted(maps.Keys(clusters)) {
			x.delivery.Restart(cluster)
			x.resync.Greet(cluster)
		}
	}
}

func (x *Exchange) react(ctx context.Context, e ingest.Event) {
	var reaction presence.Reaction
	// The agent before ours may still have statuses on their way.
	if e.Ours || !e.Old || !x.Presence.LinkOf(e.Cluster).HasHeartbeat() {
		var known bool
		if reaction, known = x.Presence.Heard(ctx, e.Cluster, e.Ours, e.Message); !known || reaction.Late {
			return
		}
	}
	// Our agent may list its bundles before it knows that this source takes heartbeats. A hello then follows the probe.
	_, isList := e.Message.(codec.SpecResync)
	if reaction.Probe || reaction.Reply || (isList && e.Ours) {
		x.resync.Probe(e.Cluster, reaction.Reply)
	}
	switch m := e.Message.(type) {
	case heartbeat.Beat:
		x.resync.Compare(ctx, e.Cluster, m)
		x.delivery.Echoed(e.Cluster, presence.TimeOf(m.Echo))
	case codec.SpecResync:
		x.resync.Listed(e.Cluster, e.Unsure)
	case codec.Status:
		x.resync.Answered(e.Cluster, m.Status, e.Ours)
		x.delivery.Answered(e.Cluster, e.Bundle)
		if len(e.Unsure) > 0 {
			x.resync.Ask(e.Cluster, e.Unsure...)
		}
	}
	if reaction.Returned && !e.Ours { // OCM's agent has taken the place of ours.
		x.resync.Greet(e.Cluster)
	}
	if reaction.Returned || (isList && !e.Ours) {
		x.delivery.Restart(e.Cluster)
	}
}
