package broker

import (
	"crypto/tls"
	"io"
	"net"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

// impatient closes its side after its first write.
type impatient struct{ *net.TCPConn }

func (c impatient) Write(p []byte) (int, error) {
	defer func() { _ = c.CloseWrite() }()
	return c.TCPConn.Write(p)
}

func (impatient) Read([]byte) (int, error) { return 0, io.EOF }

func TestAClientThatGaveUpWaitingCostsNoHandshake(t *testing.T) {
	b := start(t, func(b *Broker) { b.lobby.turns = make(chan struct{}, 1) })
	b.lobby.turns <- struct{}{}
	conn := b.silentConnection(t).(*net.TCPConn)
	require.Error(t, tls.Client(impatient{conn}, &tls.Config{ServerName: "127.0.0.1", MinVersion: tls.VersionTLS12}).HandshakeContext(t.Context()))
	testenv.Eventually(t, func(c *assert.CollectT) {
		b.lobby.mu.Lock()
		defer b.lobby.mu.Unlock()
		require.Len(c, b.lobby.guests, 1)
		for g := range b.lobby.guests {
			assert.True(c, hasHungUp(g.Conn))
		}
	})
	<-b.lobby.turns

	answer, _ := io.ReadAll(conn) // It may end in a reset.
	assert.Empty(t, answer)
	b.connect(t, "one", hello("a"))
	assert.Zero(t, testutil.ToFloat64(b.refusals.WithLabelValues("connect")))
}
