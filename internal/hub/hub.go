// Package hub joins the parts of a hub: the store, its API and dashboard, the broker, and what only the leader
// of its replicas runs: the exchange with agents, rollouts, expiry and retention.
package hub

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/hub/api"
	"github.com/spokewire/spokewire/internal/hub/enrolment"
	"github.com/spokewire/spokewire/internal/hub/presence"
	"github.com/spokewire/spokewire/internal/hub/web"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/internal/quota"
)

// Config holds the flags of "hub serve".
type Config struct {
	Storage
	// Source is empty for the ID that the broker configuration or the log has.
	Source string
	API    Endpoint
	// Broker is the embedded one, which runs unless BrokerConfig names an mqtt.yaml.
	Broker       Endpoint
	BrokerConfig string
	BrokerDriver driver.Name
	// StatusRetention is 0 to keep every status.
	StatusRetention time.Duration
	// CertificateLifetime is that of an enrolled agent's, or 0 for the default.
	CertificateLifetime time.Duration
	ClusterRates        quota.Rates
	Logger              *slog.Logger
}

// Run serves until ctx ends. It then finishes the requests in progress, stops every
// loop, and closes the log last.
func Run(ctx context.Context, config Config) (err error) {
	external, source, err := loadExternalBroker(config.BrokerDriver, config.BrokerConfig, config.Source)
	if err != nil {
		return err
	}
	data, err := openDataDir(ctx, config.Storage, source, config.Logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, data.close()) }()
	h := &hub{Config: config, data: data}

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
	if err == nil && data.shared != nil {
		err = h.checkBrokerKind(ctx)
	}
	if err != nil {
		return err
	}
	h.office, err = enrolment.New(ctx, enrolment.Config{
		Store: data.store, FirstAuthority: data.authority, API: "https://" + address,
		Broker: h.link.credentials, UsesTLS: h.link.usesTLS, Lifetime: config.CertificateLifetime, Logger: h.Logger,
	})
	if err != nil {
		return err
	}
	return h.run(ctx, listener, address)
}

type hub struct {
	Config
	data   *dataDir
	link   *link
	office *enrolment.Office

	// settle lets the API start, once the hub leads or knows why it does not.
	settle func()
	// term is nil unless the hub leads. cannotLead means that it has failed to, and seen no other leader since.
	term       atomic.Pointer[term]
	cannotLead atomic.Bool
	mirror     presence.Mirror
}

func (h *hub) run(ctx context.Context, listener net.Listener, address string) error {
	settled := make(chan struct{})
	h.settle = sync.OnceFunc(func() { close(settled) })
	g, ctx := errgroup.WithContext(ctx)
	if h.data.shared == nil {
		g.Go(func() error { return h.lead(ctx, h.data.store) })
	} else {
		g.Go(func() error { return h.campaign(ctx) })
		g.Go(func() error { return h.mirror.Run(ctx, h.data.store) })
	}
	g.Go(func() error {
		select {
		case <-settled:
			return h.serveAPI(ctx, listener, address)
		case <-ctx.Done():
			return nil
		}
	})
	return g.Wait()
}

func (h *hub) serveAPI(ctx context.Context, listener net.Listener, address string) error {
	tlsConfig, err := h.followingKeys(func(trusted pki.Authorities) (*tls.Config, error) {
		return h.data.servingTLS(trusted[0], servedHosts(listener, address))
	})
	if err != nil {
		return err
	}
	registry, metrics := h.newMetrics()
	mux := process.Probes(metrics, h.ready)
	dashboard := web.New(web.Config{
		Store: h.data.store, Online: h.isOnline, SessionsFile: h.data.file(sessionsFile), Stopping: ctx.Done(), Logger: h.Logger,
	})
	mux.Handle("/", dashboard.Before(api.NewHandler(api.Config{
		Store: h.data.store, Enrolment: h.office, LastSeen: h.lastSeen, Backup: h.data.backup,
		Verify: h.data.verify, RecordTraffic: h.recordTraffic, Online: h.isOnline,
		Login: dashboard.Login, Stopping: ctx.Done(), Logger: h.Logger, Metrics: registry,
	})))

	keys := h.office.Keys()
	if err := h.data.writeAdminFiles(h.office.API, keys); err != nil {
		return err
	}
	h.Logger.Info("hub is serving", "api", h.office.API, "broker", h.link.credentials.BrokerHost,
		"source", h.data.store.Source(), "kubeconfig", h.data.file(kubeconfigFile), "build", process.Version())
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return process.Serve(ctx, listener, h.withoutRetired(mux), tlsConfig, h.Logger) })
	g.Go(func() error { return h.office.Follow(ctx, keys, h.keysChanged) })
	return g.Wait()
}

func (h *hub) keysChanged(keys *enrolment.Keys) {
	if t := h.term.Load(); t != nil {
		t.disconnectIf(func(cert *x509.Certificate) bool { return !keys.Authorities.Include(cert) })
	}
	if err := h.data.writeAdminFiles(h.office.API, keys); err != nil {
		h.Logger.Error("cannot write the admin's kubeconfig for the new keys; the next start does", "error", err)
	}
}
