package broker

import (
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (b testBroker) silentConnection(t *testing.T) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", b.address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestSilentConnectionsHoldNoTurn(t *testing.T) {
	b := start(t, func(b *Broker) { b.lobby.turns = make(chan struct{}, 1) })
	const silent = 10
	for range silent {
		_, err := b.silentConnection(t).Write([]byte{0x16, 3, 1}) // The start of a ClientHello.
		require.NoError(t, err)
	}
	b.connect(t, "one", hello("a"))
	assert.GreaterOrEqual(t, len(b.lobby.places), silent, "they are all still there")
}

func TestAFullLobbyWaitsAndThenDropsItsQuietestGuest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLobby()
		dropped := make(chan int, maxGuests)
		for i := range maxGuests {
			conn, peer := net.Pipe()
			defer peer.Close()
			g := l.enter(t.Context(), conn)
			go func() {
				defer g.leave()
				_, _ = g.Read(make([]byte, 1))
				dropped <- i
			}()
			time.Sleep(time.Millisecond)
		}
		go l.enter(t.Context(), nil)
		time.Sleep(guestPatience / 2)
		assert.Empty(t, dropped)

		assert.Zero(t, <-dropped)
		synctest.Wait()
		assert.Len(t, l.guests, maxGuests)
		assert.Empty(t, dropped)
	})
}

func TestHandshakesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLobby()
		var computing atomic.Int64
		var storm sync.WaitGroup
		finish := make(chan struct{})
		for range cap(l.turns) + 10 {
			storm.Go(func() {
				assert.NoError(t, l.enter(t.Context(), nil).inTurns(func() error {
					computing.Add(1)
					<-finish
					return nil
				}))
			})
		}
		synctest.Wait()
		assert.EqualValues(t, cap(l.turns), computing.Load())
		close(finish)
		storm.Wait()
	})
}

func TestABrowserIsToldThatThisIsAWebSocket(t *testing.T) {
	b := start(t)
	c := b.dial(t, "one")
	_, err := strings.NewReader("GET / HTTP/1.1\r\nHost: hub\r\n\r\n").WriteTo(c.conn)
	require.NoError(t, err)
	answer, err := io.ReadAll(c.conn)
	require.NoError(t, err)
	assert.Contains(t, string(answer), "426 Upgrade Required")
	ask[*packets.Pingresp](b.connect(t, "one", hello("a")), &packets.Pingreq{})
}
