package testenv

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProxyBreaksAsTold(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	p := NewProxy(t, listener.Addr().String())
	dial := func() net.Conn {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", p.Address)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		require.NoError(t, conn.SetDeadline(time.Now().Add(Patience)))
		return conn
	}
	send := func(conn net.Conn) {
		_, err := conn.Write([]byte("a"))
		require.NoError(t, err)
	}
	receive := func(conn net.Conn) error {
		_, err := conn.Read(make([]byte, 1))
		return err
	}

	old := dial()
	p.Stall()
	send(old)
	p.Resume()
	require.NoError(t, receive(old))

	p.Strand()
	send(old)
	fresh := dial()
	send(fresh)
	require.NoError(t, receive(fresh))

	p.Drop()
	require.Error(t, receive(old))
	require.ErrorIs(t, receive(fresh), io.EOF)
	assert.EqualValues(t, 4, p.Bytes())
}
