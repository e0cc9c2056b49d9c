package contract

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestAHalfOpenLinkIsReplaced(t *testing.T) {
	t.Parallel()
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		proxy, s := b.behindProxy(t, "receiver")
		s.keepAlive = new(uint16(1))
		receiver := b.subscribe(t, s, transport.Subscription{Filters: []string{topic}})
		proxy.Strand()
		require.ErrorIs(t, receiver.Publish(t.Context(), "elsewhere", newEvent("lost")), transport.ErrOffline)
		testenv.Receive(t, receiver.Connects)
		requireDelivery(t, b.connect(t, "sender"), receiver)
	})
}

func TestAnAttemptIntoABlackHoleIsGivenUp(t *testing.T) {
	t.Parallel()
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		proxy, s := b.behindProxy(t, "receiver")
		log := make(lines, 100)
		s.logger = log.logger()
		receiver := b.subscribe(t, s, transport.Subscription{Filters: []string{topic}})
		proxy.Stall()
		proxy.Drop()
		said := ""
		for !strings.Contains(said, "does not answer") {
			said = testenv.Receive(t, log)
		}
		assert.NotContains(t, said, "within dialTimeout", "silence ended it first")
		proxy.Resume()
		testenv.Receive(t, receiver.Connects)
		requireDelivery(t, b.connect(t, "sender"), receiver)
	})
}

func TestALostLinkReleasesAHandlerThatBlocks(t *testing.T) {
	t.Parallel()
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		proxy, s := b.behindProxy(t, "receiver")
		sender, receiver := b.connect(t, "sender"), b.subscribe(t, s, transport.Subscription{Filters: []string{topic}})
		require.NoError(t, sender.Publish(t.Context(), topic, newEvent("unread")))
		require.NoError(t, receiver.Publish(t.Context(), "elsewhere", newEvent("round trip")))
		proxy.Drop()
		testenv.Receive(t, receiver.Connects)
		requireDelivery(t, sender, receiver)
	})
}

func TestRunEndsInABlackHole(t *testing.T) {
	t.Parallel()
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		proxy, s := b.behindProxy(t, "leaver")
		s.keepAlive = new(uint16(0))
		leaver := b.subscribe(t, s, withWill(topic))
		proxy.Stall()
		leaver.Stop()
		assert.False(t, leaver.Connected())
	})
}

// thinConn carries 100 kB a second each way.
type thinConn struct{ net.Conn }

const thinByte = 10 * time.Microsecond

func (c thinConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), 4096)])
	time.Sleep(time.Duration(n) * thinByte)
	return n, err
}

func (c thinConn) Write(p []byte) (int, error) {
	time.Sleep(time.Duration(len(p)) * thinByte)
	return c.Conn.Write(p)
}

func TestNeitherAThinLinkNorABusyHandlerIsTakenForDead(t *testing.T) {
	t.Parallel()
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		connect := func(name, filter string) *testenv.Peer {
			s := b.settings(t, name)
			s.keepAlive = new(uint16(2))
			s.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				return thinConn{conn}, err
			}
			return b.subscribe(t, s, transport.Subscription{Filters: []string{filter}})
		}
		sender, up, down, busy := b.connect(t, "sender"), connect("up", "up"), connect("down", "down"), connect("busy", "busy")
		large := newEvent("large") // It takes more than twice the keepalive.
		large.DataEncoded = make([]byte, 420_000)

		require.NoError(t, sender.Publish(t.Context(), "busy", newEvent("waited")))
		require.NoError(t, sender.Publish(t.Context(), "down", large))
		require.NoError(t, up.Publish(t.Context(), "elsewhere", large))
		assert.Len(t, testenv.Receive(t, down.Messages).Event.Data(), len(large.Data()))
		assert.Equal(t, "waited", testenv.Receive(t, busy.Messages).Event.ID())
		for _, peer := range []*testenv.Peer{up, down, busy} {
			require.NoError(t, peer.Publish(t.Context(), "elsewhere", newEvent("alive")))
			assert.Empty(t, peer.Connects)
		}
	})
}
