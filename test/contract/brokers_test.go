package contract

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/broker"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/pkg/transport/nats"
	"github.com/spokewire/spokewire/test/testenv"
	"github.com/spokewire/spokewire/test/testenv/natsenv"
)

// testBroker is a running broker that takes TLS clients with a certificate from its authority.
type testBroker struct {
	address     string
	authority   *pki.Authority
	stop, start func()
	newClient   func(settings) (transport.Transport, error)
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// settings are what a client of any transport takes.
type settings struct {
	name, address string
	ca, cert, key []byte
	keepAlive     *uint16
	dial          dialFunc
	logger        *slog.Logger
}

func (s settings) mqtt() mqtt.Config {
	return mqtt.Config{BrokerHost: s.address, CAData: s.ca, ClientCertData: s.cert, ClientKeyData: s.key, KeepAlive: s.keepAlive}
}

func newMQTT(webSocket bool) func(settings) (transport.Transport, error) {
	return func(s settings) (transport.Transport, error) {
		config := s.mqtt()
		config.WebSocket = webSocket
		return mqtt.New(config, mqtt.Options{ClientID: s.name, Logger: s.logger, Dial: s.dial})
	}
}

func newNATS(s settings) (transport.Transport, error) {
	config := nats.Config{BrokerHost: s.address, CAData: s.ca, ClientCertData: s.cert, ClientKeyData: s.key, KeepAlive: s.keepAlive}
	return nats.New(config, nats.Options{ClientID: s.name, Logger: s.logger, Dial: s.dial})
}

func (b testBroker) settings(t *testing.T, name string) settings {
	t.Helper()
	cert, key, err := b.authority.IssueClient(pki.Subject{Role: pki.Cluster, Name: name})
	require.NoError(t, err)
	return settings{name: name, address: b.address, ca: b.authority.CertificatePEM(), cert: cert, key: key, logger: testenv.Logger(t)}
}

func (b testBroker) behindProxy(t *testing.T, name string) (*testenv.Proxy, settings) {
	t.Helper()
	proxy, s := testenv.NewProxy(t, b.address), b.settings(t, name)
	s.address = proxy.Address
	return proxy, s
}

func (b testBroker) subscribe(t *testing.T, s settings, sub transport.Subscription) *testenv.Peer {
	t.Helper()
	client, err := b.newClient(s)
	require.NoError(t, err)
	return testenv.Subscribe(t, client, sub)
}

func (b testBroker) connect(t *testing.T, name string, filters ...string) *testenv.Peer {
	t.Helper()
	return b.subscribe(t, b.settings(t, name), transport.Subscription{Filters: filters})
}

func onEveryBroker(t *testing.T, test func(*testing.T, testBroker)) {
	t.Helper()
	onMQTTBrokers(t, test)
	on(t, "nats", startNATS, test)
}

// The Mosquitto that conda-forge builds has no WebSocket.
func onMQTTBrokers(t *testing.T, test func(*testing.T, testBroker)) {
	t.Helper()
	on(t, "embedded", startEmbedded, test)
	on(t, "websocket", startWebSocket, test)
	on(t, "mosquitto", startMosquitto, test)
}

func on(t *testing.T, name string, start func(*testing.T) testBroker, test func(*testing.T, testBroker)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, start(t))
	})
}

func startMosquitto(t *testing.T) testBroker {
	t.Helper()
	m, err := testenv.StartMosquitto(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(m.Kill)
	return testBroker{m.TLSAddress, m.Authority, m.Kill, func() { require.NoError(t, m.Start(t.Context())) }, newMQTT(false)}
}

// startInProcess calls serve for each start.
func startInProcess(t *testing.T, newClient func(settings) (transport.Transport, error), serve func(address string, config *tls.Config) (stop func())) testBroker {
	t.Helper()
	b := testBroker{address: testenv.FreeAddress(), authority: testenv.Authority(t), newClient: newClient}
	tlsConfig, err := b.authority.ServerTLS([]string{"127.0.0.1", testenv.ProxiedHost}, tls.RequireAndVerifyClientCert)
	require.NoError(t, err)
	var stop func()
	b.stop, b.start = func() { stop() }, func() { stop = serve(b.address, tlsConfig) }
	b.start()
	return b
}

func startNATS(t *testing.T) testBroker {
	t.Helper()
	return startInProcess(t, newNATS, func(address string, config *tls.Config) func() {
		return natsenv.Start(t, address, func(o *server.Options) {
			o.TLSConfig, o.TLSVerify, o.TLSTimeout = config, true, testenv.Patience.Seconds()
		})
	})
}

func anyTopic(_ context.Context, cert *x509.Certificate) (broker.Identity, error) {
	return broker.Identity{Name: cert.Subject.CommonName, Publish: []string{"#"}, Subscribe: []string{"#"}}, nil
}

func startEmbedded(t *testing.T) testBroker {
	t.Helper()
	return startEmbeddedWith(t, anyTopic)
}

func startWebSocket(t *testing.T) testBroker {
	t.Helper()
	b := startEmbedded(t)
	b.newClient = newMQTT(true)
	return b
}

func startEmbeddedWith(t *testing.T, authenticate func(context.Context, *x509.Certificate) (broker.Identity, error)) testBroker {
	t.Helper()
	return startInProcess(t, newMQTT(false), func(address string, config *tls.Config) func() {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
		require.NoError(t, err)
		embedded := broker.New(broker.Config{TLS: config, Authenticate: authenticate, Logger: testenv.Logger(t)})
		return testenv.Background(t, func(ctx context.Context) error { return embedded.Run(ctx, listener) })
	})
}
