// Package natsenv runs a NATS server inside a test. It is apart from testenv so that only tests link the server.
package natsenv

import (
	"net"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

// Start serves on a loopback address, with the tuning in deploy/nats and then whatever configure sets.
func Start(tb testing.TB, address string, configure func(*server.Options)) (stop func()) {
	tb.Helper()
	root, err := testenv.Root()
	require.NoError(tb, err)
	options, err := server.ProcessConfigFile(filepath.Join(root, "deploy", "nats", "spokewire.conf"))
	require.NoError(tb, err)
	host, port, err := net.SplitHostPort(address)
	require.NoError(tb, err)
	options.Host, options.NoLog, options.NoSigs = host, true, true
	options.Port, err = strconv.Atoi(port)
	require.NoError(tb, err)
	configure(options)

	s, err := server.NewServer(options)
	require.NoError(tb, err)
	stop = func() {
		s.Shutdown()
		s.WaitForShutdown()
	}
	tb.Cleanup(stop)
	s.Start()
	require.True(tb, s.ReadyForConnections(testenv.Patience))
	return stop
}
