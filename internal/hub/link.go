package hub

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	client transport.Transport
	// newClient returns another, with the same rights.
	newClient func(clientID string, logger *slog.Logger) (transport.Transport, error)
	// topics has the hub's source ID filled in.
	topics transport.Topics
	// credentials is the part of an agent's that is the same for every cluster.
	credentials v1alpha1.Credentials
	usesTLS     bool

	runBroker  func(context.Context) error
	disconnect func(cluster string)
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

func (h *hub) newLink(config driver.Broker, logger *slog.Logger) (*link, error) {
	source := h.data.store.Source()
	topics, err := config.Topics.For(transport.Address{Source: source})
	if err != nil {
		return nil, err
	}
	client, err := config.NewClient(source+"-source", logger)
	return &link{
		client: client, newClient: config.NewClient, topics: topics,
		credentials: v1alpha1.Credentials{
			Driver: string(config.Driver), BrokerHost: config.Host, WebSocket: config.WebSocket, WebSocketPath: config.WebSocketPath,
		},
		runBroker: func(context.Context) error { return nil }, disconnect: func(string) {},
	}, err
}

func (h *hub) externalLink(config driver.Broker) (*link, error) {
	l, err := h.newLink(config, h.Logger)
	if err != nil {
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
	listener, address, err := h.Broker.listen(ctx)
	if err != nil {
		return nil, fmt.Errorf("--broker-listen: %w", err)
	}
	tlsConfig, err := h.data.authority.ServerTLS(servedHosts(listener, address), tls.RequireAndVerifyClientCert)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	embedded := broker.New(broker.Config{TLS: tlsConfig, Authenticate: h.authenticateAgent, Logger: h.Logger, Metrics: h.metrics})
	l, err := h.newLink(driver.Broker{
		Driver: driver.MQTT, Host: address, Topics: transport.DefaultTopics(),
		NewClient: func(clientID string, logger *slog.Logger) (transport.Transport, error) {
			// A pipe within the process cannot go silent, so it needs no keepalive.
			config := mqtt.Config{BrokerHost: address, KeepAlive: new(uint16(0))}
			return mqtt.New(config, mqtt.Options{ClientID: clientID, Dial: embedded.DialLocal, Logger: logger})
		},
	}, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	l.usesTLS, l.credentials.BrokerCA = true, h.data.authority.CertificatePEM()
	l.runBroker = func(ctx context.Context) error { return embedded.Run(ctx, listener) }
	l.disconnect = embedded.Disconnect
	return l, nil
}

// authenticateAgent lets in the agents of registered clusters, each to its own topics.
func (h *hub) authenticateAgent(ctx context.Context, cert *x509.Certificate) (broker.Identity, error) {
	subject := pki.SubjectOf(cert)
	if subject.Role != pki.Cluster {
		return broker.Identity{}, errors.New(`this certificate is not from "hub cluster add"`)
	}
	cluster, err := h.data.store.GetCluster(ctx, subject.Name)
	if apierrors.IsNotFound(err) || (err == nil && string(cluster.UID) != subject.UID) {
		return broker.Identity{}, fmt.Errorf(`cluster %q was removed; get new credentials with "hub cluster add"`, subject.Name)
	} else if err != nil {
		return broker.Identity{}, err
	}
	own, err := transport.DefaultTopics().For(transport.Address{Cluster: cluster.Name})
	return broker.Identity{
		Name:      cluster.Name,
		Publish:   []string{own.AgentEvents, own.AgentBroadcast},
		Subscribe: []string{own.SourceEvents, own.SourceBroadcast},
	}, err
}

// enrol never passes on the hub's own credentials for an external broker.
func (h *hub) enrol(cluster *v1alpha1.Cluster, request v1alpha1.CredentialsRequest) (credentials v1alpha1.Credentials, err error) {
	credentials = h.link.credentials
	if credentials.Topics, err = h.link.topics.For(transport.Address{Cluster: cluster.Name}); err != nil {
		return credentials, apierrors.NewBadRequest("the hub's --broker-config does not cover this cluster: " + err.Error())
	}
	if h.link.usesTLS {
		subject := pki.Subject{Role: pki.Cluster, Name: cluster.Name, UID: string(cluster.UID)}
		credentials.Certificate, err = h.data.authority.SignRequest(request.CertificateRequest, subject)
	}
	return credentials, err
}
