package uplink

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatTheKernelHoldsIsNotDeliveredYet(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	peer, err := listener.Accept()
	require.NoError(t, err)
	defer peer.Close()

	const size = 32 << 20 // More than both socket buffers.
	m := newMeter(conn, func(error) {})
	go func() { _, _ = m.Write(make([]byte, size)) }()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Positive(c, unacknowledged(conn)) }, time.Minute, time.Millisecond)
	_, err = io.CopyN(io.Discard, peer, size)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		r := m.read()
		assert.False(c, r.backlog)
		assert.EqualValues(c, size, r.delivered)
	}, time.Minute, time.Millisecond)
}
