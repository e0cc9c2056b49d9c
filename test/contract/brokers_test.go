package contract

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/broker"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/test/testenv"
)

// testBroker is a running broker that takes TLS clients with a certificate from its authority.
type testBroker struct {
	address     string
	authority   *pki.Authority
	stop, start func()
}

func (b testBroker) config(t *testing.T, name string) mqtt.Config {
	t.Helper()
	cert, key, err := b.authority.IssueClient(pki.Subject{Role: pki.Cluster, Name: name})
	require.NoError(t, err)
	return mqtt.Config{BrokerHost: b.address, CAData: b.authority.CertificatePEM(), ClientCertData: cert, ClientKeyData: key}
}

func onEveryBroker(t *testing.T, test func(*testing.T, testBroker)) {
	t.Helper()
	for name, start := range map[string]func(*testing.T) testBroker{"embedded": startEmbedded, "mosquitto": startMosquitto} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

func startMosquitto(t *testing.T) testBroker {
	t.Helper()
	m, err := testenv.StartMosquitto(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(m.Kill)
	return testBroker{m.TLSAddress, m.Authority, m.Kill, func() { require.NoError(t, m.Start(t.Context())) }}
}

func startEmbedded(t *testing.T) testBroker {
	t.Helper()
	b := testBroker{address: testenv.FreeAddress(), authority: testenv.Authority(t)}
	tlsConfig, err := b.authority.ServerTLS([]string{"127.0.0.1"}, tls.RequireAndVerifyClientCert)
	require.NoError(t, err)
	anyTopic := func(_ context.Context, cert *x509.Certificate) (broker.Identity, error) {
		return broker.Identity{Name: cert.Subject.CommonName, Publish: []string{"#"}, Subscribe: []string{"#"}}, nil
	}

	var stop func()
	b.stop = func() { stop() }
	b.start = func() {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", b.address)
		require.NoError(t, err)
		embedded := broker.New(broker.Config{TLS: tlsConfig, Authenticate: anyTopic, Logger: testenv.Logger(t)})
		stop = testenv.Background(t, func(ctx context.Context) error { return embedded.Run(ctx, listener) })
	}
	b.start()
	return b
}
