// Package broker is the hub's embedded MQTT 5 endpoint.
//
// It is narrow on purpose: QoS 0 and 1, clean sessions, wildcards, wills, keepalive
// and WebSocket. It stores nothing, so it has no retained messages, and it has no
// shared subscriptions or QoS 2. A client that reads too slowly is disconnected,
// which makes it resync, rather than left to miss messages in silence.
package broker

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/spokewire/spokewire/internal/quota"
)

const (
	maxPacketBytes  = 16 << 20
	maxConnectBytes = 64 << 10
	connectTimeout  = 30 * time.Second
	acceptPause     = 100 * time.Millisecond
)

// Identity is who a client is and what it may do.
type Identity struct {
	// Name scopes client IDs, so that no client can take over another's.
	Name string
	// Publish and Subscribe are topic filters. A subscription must lie within one.
	Publish, Subscribe []string
}

// Config is what a Broker needs.
type Config struct {
	// TLS must require and verify client certificates.
	TLS *tls.Config
	// Authenticate decides on a verified certificate. Its error goes to the client.
	Authenticate func(context.Context, *x509.Certificate) (Identity, error)
	// Rates hold up an identity that publishes faster, on all its connections together.
	Rates   quota.Rates
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Broker routes messages between its clients.
type Broker struct {
	config Config
	router *router
	lobby  *lobby
	local  chan net.Conn
	quotas *quota.Quotas
	// disconnects counts the calls of Disconnect and DisconnectIf.
	disconnects atomic.Uint64

	connections prometheus.Gauge
	refusals    *prometheus.CounterVec
}

// New returns a broker that serves no one until Run.
func New(config Config) *Broker {
	metrics := promauto.With(config.Metrics)
	return &Broker{
		config: config,
		router: newRouter(),
		lobby:  newLobby(),
		quotas: quota.New(config.Rates),
		local:  make(chan net.Conn),
		connections: metrics.NewGauge(prometheus.GaugeOpts{
			Name: "spokewire_broker_connections", Help: "Clients connected to the embedded broker, the hub included.",
		}),
		refusals: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "spokewire_broker_refusals_total", Help: "Requests that the embedded broker refused.",
		}, []string{"request"}),
	}
}

// Run serves MQTT and MQTT over WebSocket, both in TLS, on the one listener. When ctx
// ends it closes that and every connection.
func (b *Broker) Run(ctx context.Context, listener net.Listener) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	running.Go(func() {
		defer listener.Close()
		for {
			select {
			case conn := <-b.local:
				running.Go(func() { b.serve(ctx, conn, nil) })
			case <-ctx.Done():
				return
			}
		}
	})
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			if tcp, ok := conn.(*net.TCPConn); ok {
				_ = tcp.SetKeepAlive(false) // MQTT has its own, and a site may pay by the byte.
				limitUnsent(tcp)
			}
			guest := b.lobby.enter(ctx, conn)
			running.Go(func() { b.serve(ctx, conn, guest) })
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // Such as no free file descriptor, which passes.
			b.config.Logger.Warn("cannot accept a broker connection", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

// DialLocal connects a client in this process. It may use every topic, and when
// it falls behind, publishers wait for it.
func (b *Broker) DialLocal(ctx context.Context, _, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case b.local <- server:
		return client, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Disconnect ends every connection of an identity.
func (b *Broker) Disconnect(name string) {
	b.disconnects.Add(1)
	b.quotas.Forget(name)
	for _, s := range b.router.sessionsOf(name) {
		s.end(refusal{packets.DisconnectNotAuthorized, "its cluster was removed or revoked"})
	}
}

// DisconnectIf ends every connection whose certificate is no longer good.
func (b *Broker) DisconnectIf(isVoid func(*x509.Certificate) bool) {
	b.disconnects.Add(1)
	for _, s := range b.router.allSessions() {
		if s.certificate != nil && isVoid(s.certificate) {
			s.end(refusal{packets.DisconnectNotAuthorized, "the CA of its certificate was retired"})
		}
	}
}

// serve takes no guest for a client in this process.
func (b *Broker) serve(ctx context.Context, conn net.Conn, guest *guest) {
	s := newSession(ctx, b, conn)
	defer s.close()
	if err := s.handshake(guest); err != nil {
		if ctx.Err() == nil && !isHangUp(err) { // Port probes hang up.
			b.refusals.WithLabelValues("connect").Inc()
			b.config.Logger.Warn("broker client refused", "address", conn.RemoteAddr().String(), "error", err)
		}
		return
	}
	b.connections.Inc()
	defer b.connections.Dec()

	err := s.run()
	if ctx.Err() == nil && !isHangUp(err) {
		b.config.Logger.Warn("broker client disconnected", "cluster", s.identity.Name, "error", err)
	}
}
