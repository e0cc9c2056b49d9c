// Package hub joins the parts of a hub: the store, its API and dashboard, the broker, the exchange with agents, expiry and retention.
package hub

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/hub/api"
	"github.com/spokewire/spokewire/internal/hub/exchange"
	"github.com/spokewire/spokewire/internal/hub/expiry"
	"github.com/spokewire/spokewire/internal/hub/presence"
	"github.com/spokewire/spokewire/internal/hub/rollout"
	"github.com/spokewire/spokewire/internal/hub/web"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/pkg/transport"
)

// Config holds the flags of "hub serve".
type Config struct {
	DataDir string
	// Source is empty for the ID that the broker configuration or the log has.
	Source string
	API    Endpoint
	// Broker is the embedded one, which runs unless BrokerConfig names an mqtt.yaml.
	Broker       Endpoint
	BrokerConfig string
	BrokerDriver driver.Name
	// StatusRetention is 0 to keep every status.
	StatusRetention time.Duration
	Logger          *slog.Logger
}

// Run serves until ctx ends. It then finishes the requests in progress, stops every
// loop, and closes the log last.
func Run(ctx context.Context, config Config) (err error) {
	external, source, err := loadExternalBroker(config.BrokerDriver, config.BrokerConfig, config.Source)
	if err != nil {
		return err
	}
	data, err := openDataDir(ctx, config.DataDir, source)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, data.close()) }()
	h := &hub{Config: config, data: data, metrics: process.NewRegistry()}

	listener, address, err := config.API.listen(ctx)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer listener.Close()
	if external != nil {
		h.link, err = h.externalLink(*external)
	} else {
		h.link, err = h.embeddedLink(ctx)
	}
	if err != nil {
		return err
	}
	return h.run(ctx, listener, address)
}

type hub struct {
	Config
	data     *dataDir
	link     *link
	metrics  *prometheus.Registry
	presence *presence.Tracker
}

func (h *hub) run(ctx context.Context, listener net.Listener, address string) error {
	connected := make(chan struct{})
	h.data.store.OnClusterDeleted(h.link.disconnect)
	x, err := exchange.New(ctx, exchange.Config{
		Store: h.data.store, Transport: h.link.client, Topics: h.link.topics, OnConnect: sync.OnceFunc(func() { close(connected) }),
		Jitter: rand.Float64, Logger: h.Logger, Metrics: h.metrics,
	})
	if err != nil {
		return err
	}
	h.presence = x.Presence

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return h.link.runBroker(ctx) })
	g.Go(func() error { return x.Run(ctx) })
	g.Go(func() error { return expiry.Run(ctx, h.data.store, h.Logger) })
	g.Go(func() error { return rollout.Run(ctx, h.data.store, h.Logger) })
	g.Go(func() error { return h.compactLog(ctx) })
	g.Go(func() error {
		// An external broker may be down for long, and the API must work without it.
		if h.BrokerConfig == "" {
			select {
			case <-connected:
			case <-ctx.Done():
				return nil
			}
		}
		return h.serveAPI(ctx, listener, address)
	})
	return g.Wait()
}

func (h *hub) serveAPI(ctx context.Context, listener net.Listener, address string) error {
	tlsConfig, err := h.data.servingTLS(servedHosts(listener, address))
	if err != nil {
		return err
	}
	promauto.With(h.metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "spokewire_hub_broker_connected", Help: "1 while the hub is subscribed at its broker.",
	}, func() float64 { return process.Indicator(h.link.client.Connected()) })
	mux := process.Probes(h.metrics, func() error {
		if !h.link.client.Connected() {
			return transport.ErrOffline
		}
		return nil
	})
	dashboard := web.New(web.Config{
		Store: h.data.store, Online: h.link.client.Connected, SessionsFile: h.data.file(sessionsFile), Stopping: ctx.Done(), Logger: h.Logger,
	})
	mux.Handle("/", dashboard.Before(api.NewHandler(api.Config{
		Store: h.data.store, Enrol: h.enrol, LastSeen: h.presence.LastSeen, Backup: h.data.backup,
		Verify: h.data.verify, RecordTraffic: h.recordTraffic, Online: h.link.client.Connected,
		Login: dashboard.Login, Stopping: ctx.Done(), Logger: h.Logger, Metrics: h.metrics,
	})))

	kubeconfig, err := h.data.writeAdminKubeconfig("https://" + address)
	if err != nil {
		return err
	}
	h.Logger.Info("hub is serving", "api", "https://"+address, "broker", h.link.credentials.BrokerHost,
		"source", h.data.store.Source(), "kubeconfig", kubeconfig, "build", process.Version())
	return process.Serve(ctx, listener, mux, tlsConfig, h.Logger)
}
