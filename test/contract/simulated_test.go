package contract

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/broker"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/test/testenv"
)

// network is a listener in memory whose connections take simulated time. Like a path
// with a proxy on it, they accept whatever is written at once.
type network struct {
	latency, perByte time.Duration
	bytes            atomic.Int64

	ctx      context.Context
	close    context.CancelFunc
	accepted chan net.Conn
}

func (n *network) Addr() net.Addr { return &net.TCPAddr{} }

func (n *network) Close() error {
	n.close()
	return nil
}

func (n *network) Accept() (net.Conn, error) {
	select {
	case conn := <-n.accepted:
		return conn, nil
	case <-n.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (n *network) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	select {
	case <-time.After(2 * n.latency):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	client, near := net.Pipe()
	server, far := net.Pipe()
	n.carry(near, far)
	n.carry(far, near)
	n.accepted <- server
	return client, nil
}

func (n *network) carry(from, to net.Conn) {
	type segment struct {
		data []byte
		due  time.Time
	}
	wire := make(chan segment, 1<<12)
	go func() {
		defer close(wire)
		for {
			data := make([]byte, 1400)
			size, err := from.Read(data)
			if err != nil {
				return
			}
			n.bytes.Add(int64(size))
			wire <- segment{data[:size], time.Now().Add(n.latency)}
		}
	}()
	go func() {
		defer to.Close()
		for s := range wire {
			select {
			case <-time.After(max(0, time.Until(s.due)) + time.Duration(len(s.data))*n.perByte):
				_, _ = to.Write(s.data)
			case <-n.ctx.Done():
			}
		}
	}()
}

// simulate connects a client with the default settings to the embedded broker, in simulated time.
func simulate(t *testing.T, latency, perByte time.Duration, test func(*testing.T, *network, *testenv.Peer)) {
	t.Helper()
	for name, webSocket := range map[string]bool{"tcp": false, "websocket": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := &network{latency: latency, perByte: perByte, accepted: make(chan net.Conn, 1)}
				n.ctx, n.close = context.WithCancel(context.Background())
				b := testBroker{address: "127.0.0.1:1", authority: testenv.Authority(t), newClient: newMQTT(webSocket)}
				tlsConfig, err := b.authority.ServerTLS([]string{"127.0.0.1"}, tls.RequireAndVerifyClientCert)
				require.NoError(t, err)
				embedded := broker.New(broker.Config{TLS: tlsConfig, Authenticate: anyTopic, Logger: testenv.Logger(t)})
				testenv.Background(t, func(ctx context.Context) error { return embedded.Run(ctx, n) })
				s := b.settings(t, "site")
				s.dial = n.dial
				peer := b.subscribe(t, s, transport.Subscription{Filters: []string{topic, "broadcast"}})
				test(t, n, peer)
				assert.True(t, peer.Connected())
				assert.Empty(t, peer.Connects)
			})
		})
	}
}

func TestAnIdleDayCostsOnePingPerKeepAlive(t *testing.T) {
	simulate(t, 20*time.Millisecond, 0, func(t *testing.T, n *network, _ *testenv.Peer) {
		handshake := n.bytes.Load()
		time.Sleep(24 * time.Hour)
		t.Logf("%d bytes to connect, and %d a day", handshake, n.bytes.Load()-handshake)
		assert.Less(t, n.bytes.Load()-handshake, int64(250_000))
	})
}

func TestALinkWithTwoSecondRoundTripsWorks(t *testing.T) {
	simulate(t, time.Second, 0, func(t *testing.T, _ *network, peer *testenv.Peer) {
		time.Sleep(time.Hour)
		requireDelivery(t, peer, peer)
	})
}

func TestAnUploadThatAProxyHasSwallowedMayTakeMinutes(t *testing.T) {
	simulate(t, 0, time.Millisecond, func(t *testing.T, _ *network, peer *testenv.Peer) {
		large := newEvent("large")
		large.DataEncoded = make([]byte, 500_000)
		require.NoError(t, peer.Publish(t.Context(), "elsewhere", large))
	})
}
