package hub

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	certutil "k8s.io/client-go/util/cert"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/broker"
	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
)

// link is the hub's way to its agents, over the embedded broker or an external one.
type link struct {
	// credentials is the part of an agent's that is the same for every cluster. Its topics have the hub's source ID filled in.
	credentials v1alpha1.Credentials
	usesTLS     bool

	// connect prepares a term's use of the broker.
	connect func(context.Context, prometheus.Registerer) (*connection, error)
	// newExternalClient is nil for the embedded broker, which only the leader has.
	newExternalClient newClient
}

// newClient returns a client with the hub's rights.
type newClient = func(clientID string, logger *slog.Logger) (transport.Transport, error)

// connection is the leader's client, and the embedded broker if there is one.
type connection struct {
	client       transport.Transport
	newClient    newClient
	runBroker    func(context.Context) error
	disconnect   func(cluster string)
	disconnectIf func(func(*x509.Certificate) bool)
	close        func()
}

// loadExternalBroker returns nil if there is no file, and the source ID that the flag or the file gives.
// It runs before the log is opened, which fixes that ID for good.
func loadExternalBroker(name driver.Name, path, source string) (*driver.Broker, string, error) {
	if _, err := transport.DefaultTopics().For(transport.Address{Source: source}); err != nil {
		return nil, "", fmt.Errorf("--source-id: %w", err)
	}
	if path == "" {
		return nil, source, nil
	}
	config, err := driver.Load(name, path)
	if err != nil {
		return nil, "", fmt.Errorf("--broker-config: %w", err)
	}
	source = cmp.Or(source, transport.AddressOf(config.Topics.SourceEvents).Source)
	if _, err := config.Topics.For(transport.Address{Source: source}); err != nil {
		return nil, "", fmt.Errorf("--source-id does not fit %s: %w", path, err)
	}
	return &config, source, nil
}

func (h *hub) newLink(config driver.Broker) (*link, error) {
	topics, err := config.Topics.For(transport.Address{Source: h.data.store.Source()})
	return &link{credentials: v1alpha1.Credentials{
		Driver: string(config.Driver), Topics: topics, BrokerHost: config.Host, WebSocket: config.WebSocket, WebSocketPath: config.WebSocketPath,
	}}, err
}

// newConnection uses one client ID on every replica, so that the broker drops a leader that is frozen.
func (h *hub) newConnection(newClient newClient, logger *slog.Logger) (*connection, error) {
	client, err := newClient(h.data.store.Source()+"-source", logger)
	return &connection{
		client: client, newClient: newClient,
		runBroker: func(context.Context) error { return nil }, close: func() {},
		disconnect: func(string) {}, disconnectIf: func(func(*x509.Certificate) bool) {},
	}, err
}

func (h *hub) externalLink(config driver.Broker) (*link, error) {
	l, err := h.newLink(config)
	if err != nil {
		return nil, err
	}
	l.newExternalClient = config.NewClient
	l.connect = func(context.Context, prometheus.Registerer) (*connection, error) {
		return h.newConnection(config.NewClient, h.Logger)
	}
	// A follower must not find out only at a takeover that its file is of no use.
	if _, err := h.newConnection(config.NewClient, h.Logger); err != nil {
		return nil, err
	}
	l.credentials.External = true
	l.usesTLS = config.UseTLS
	ca := config.CAData
	if len(ca) == 0 && config.CAFile != "" {
		if ca, err = os.ReadFile(config.CAFile); err != nil {
			return nil, err
		}
	}
	if len(ca) == 0 {
		return l, nil
	}
	// Only the certificates go to agents: the file may hold a key too.
	certs, err := certutil.ParseCertsPEM(ca)
	if err == nil {
		l.credentials.BrokerCA, err = certutil.EncodeCertificates(certs...)
	}
	l.usesTLS = true
	return l, err
}

func (h *hub) embeddedLink(ctx context.Context) (*link, error) {
	address, listen, err := h.brokerPort(ctx)
	if err != nil {
		return nil, fmt.Errorf("--broker-listen: %w", err)
	}
	l, err := h.newLink(driver.Broker{Driver: driver.MQTT, Host: address, Topics: transport.DefaultTopics()})
	l.usesTLS = true
	l.connect = func(ctx context.Context, metrics prometheus.Registerer) (*connection, error) {
		listener, err := listen(ctx)
		if err != nil {
			return nil, fmt.Errorf("--broker-listen: %w", err)
		}
		c, err := h.embedBroker(listener, address, metrics)
		if err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		return c, nil
	}
	return l, err
}

// brokerPort returns the address for agents. A replica opens the port only while it leads, which is how a balancer finds the leader.
func (h *hub) brokerPort(ctx context.Context) (advertised string, listen func(context.Context) (net.Listener, error), err error) {
	if h.data.shared == nil {
		listener, advertised, err := h.Broker.listen(ctx)
		return advertised, func(context.Context) (net.Listener, error) { return listener, nil }, err
	}
	bound, err := net.ResolveTCPAddr("tcp", h.Broker.Listen)
	if err != nil {
		return "", nil, err
	} else if bound.Port == 0 {
		return "", nil, errors.New("a replica needs a fixed port, since it opens that anew each time it leads")
	}
	advertised, err = h.Broker.advertised(bound.String())
	return advertised, func(ctx context.Context) (net.Listener, error) {
		return new(net.ListenConfig).Listen(ctx, "tcp", h.Broker.Listen)
	}, err
}

func (h *hub) embedBroker(listener net.Listener, address string, metrics prometheus.Registerer) (*connection, error) {
	tlsConfig, err := h.followingKeys(func(trusted pki.Authorities) (*tls.Config, error) {
		return trusted[0].ServerTLS(servedHosts(listener, address), tls.RequireAndVerifyClientCert)
	})
	if err != nil {
		return nil, err
	}
	embedded := broker.New(broker.Config{TLS: tlsConfig, Authenticate: h.authenticateAgent, Rates: h.ClusterRates, Logger: h.Logger, Metrics: metrics})
	c, err := h.newConnection(func(clientID string, logger *slog.Logger) (transport.Transport, error) {
		// A pipe within the process cannot go silent, so it needs no keepalive.
		config := mqtt.Config{BrokerHost: address, KeepAlive: new(uint16(0))}
		return mqtt.New(config, mqtt.Options{ClientID: clientID, Dial: embedded.DialLocal, Logger: logger})
	}, slog.New(slog.DiscardHandler))
	c.runBroker = func(ctx context.Context) error { return embedded.Run(ctx, listener) }
	c.disconnect, c.disconnectIf, c.close = embedded.Disconnect, embedded.DisconnectIf, func() { _ = listener.Close() }
	return c, err
}

// authenticateAgent lets in the agents of registered clusters, each to its own topics.
func (h *hub) authenticateAgent(ctx context.Context, cert *x509.Certificate) (broker.Identity, error) {
	cluster, err := h.office.Authenticate(ctx, cert)
	if err != nil {
		return broker.Identity{}, err
	}
	own, err := transport.DefaultTopics().For(transport.Address{Cluster: cluster})
	return broker.Identity{
		Name:      cluster,
		Publish:   []string{own.AgentEvents, own.AgentBroadcast},
		Subscribe: []string{own.SourceEvents, own.SourceBroadcast},
	}, err
}
