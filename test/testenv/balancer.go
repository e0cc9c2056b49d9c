package testenv

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Balance gives each connection to the next of the targets until the test ends. Like a Service, it
// checks none of them, and hangs up if that one refuses.
func Balance(tb testing.TB, address string, targets []string) {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", address)
	require.NoError(tb, err)
	Background(tb, func(ctx context.Context) error {
		var serving sync.WaitGroup
		defer serving.Wait()
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return ctx.Err()
			}
			serving.Go(func() { forward(ctx, client, targets[turn%len(targets)]) })
		}
	})
}

func forward(ctx context.Context, client net.Conn, target string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	hangUp := func() { _, _ = client.Close(), server.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	var copying sync.WaitGroup
	for _, way := range [][2]net.Conn{{client, server}, {server, client}} {
		copying.Go(func() {
			_, _ = io.Copy(way[0], way[1])
			hangUp()
		})
	}
	copying.Wait()
}
