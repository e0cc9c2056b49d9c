package hub

import (
	"context"
	"math/rand/v2"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/spokewire/spokewire/internal/hub/exchange"
	"github.com/spokewire/spokewire/internal/hub/expiry"
	"github.com/spokewire/spokewire/internal/hub/gate"
	"github.com/spokewire/spokewire/internal/hub/presence"
	"github.com/spokewire/spokewire/internal/hub/rollout"
	"github.com/spokewire/spokewire/internal/hub/store"
)

// term is what a hub has only while it leads. On SQLite that is for as long as it runs.
type term struct {
	*connection
	presence *presence.Tracker
	// metrics begin anew with each term.
	metrics *prometheus.Registry
	// ctx ends with the term.
	ctx context.Context
}

type loop = func(context.Context) error

// leaderLoops lists what must run in one place only.
func (h *hub) leaderLoops(t *term, s *store.Store, x *exchange.Exchange) []loop {
	return []loop{
		t.runBroker,
		x.Run,
		func(ctx context.Context) error { return expiry.Run(ctx, s, h.Logger) },
		func(ctx context.Context) error { return rollout.Run(ctx, s, h.Logger) },
		func(ctx context.Context) error { return h.compactLog(ctx, s) },
	}
}

// lead serves one term, until ctx ends or a loop fails. It runs more loops with its own.
func (h *hub) lead(ctx context.Context, s *store.Store, more ...loop) (err error) {
	g, ctx := errgroup.WithContext(ctx)
	t := &term{metrics: prometheus.NewRegistry(), ctx: ctx}
	if t.connection, err = h.link.connect(ctx, t.metrics); err != nil {
		return err
	}
	defer t.close()
	guard, err := gate.New(ctx, gate.Config{Store: s, Office: h.office, Rates: h.ClusterRates, Logger: h.Logger, Metrics: t.metrics})
	if err != nil {
		return err
	}
	s.OnCluster(t.disconnect, store.ClusterDeleted, store.ClusterRevoked, store.ClusterAwaited)
	x, err := exchange.New(ctx, exchange.Config{
		Store: s, Transport: t.client, Gate: guard, Topics: h.link.credentials.Topics, OnConnect: h.settle,
		Jitter: rand.Float64, Logger: h.Logger, Metrics: t.metrics,
	})
	if err != nil {
		return err
	}
	t.presence = x.Presence
	h.term.Store(t)
	defer h.term.Store(nil)
	if h.link.credentials.External { // That may be down for long, and the API must work without it.
		h.settle()
	}

	loops := append(h.leaderLoops(t, s, x), more...)
	if h.data.shared != nil {
		loops = append(loops, t.presence.Share)
	}
	for _, run := range loops {
		g.Go(func() error { return run(ctx) })
	}
	return g.Wait()
}
