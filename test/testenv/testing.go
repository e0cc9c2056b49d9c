package testenv

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/pki"
)

// Main runs a package's tests with one control plane in *shared, and returns their exit code.
func Main(m *testing.M, options Options, shared **ControlPlane) int {
	var err error
	code := 0
	if *shared, err = StartControlPlane(context.Background(), options); err == nil {
		code = m.Run()
		err = (*shared).Stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

// Eventually waits until a condition's assertions hold.
func Eventually(tb testing.TB, condition func(*assert.CollectT)) {
	tb.Helper()
	require.EventuallyWithT(tb, condition, Patience, tick)
}

// Receive waits for the next value from a channel.
func Receive[T any](tb testing.TB, from <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		tb.Fatalf("no %T came", value)
	}
	return value
}

// Background runs a loop until the test ends, or until stop is called, and fails the test if the loop does.
func Background(tb testing.TB, run func(context.Context) error) (stop func()) {
	tb.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := Receive(tb, ended); err != nil && !errors.Is(err, context.Canceled) {
			tb.Error(err)
		}
	})
	tb.Cleanup(stop)
	return stop
}

// Authority returns a new certificate authority.
func Authority(tb testing.TB) *pki.Authority {
	tb.Helper()
	authority, err := newAuthority(tb.TempDir())
	require.NoError(tb, err)
	return authority
}

// NamesIn lists a folder.
func NamesIn(tb testing.TB, dir string) (names []string) {
	tb.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(tb, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// Logger writes to the test's own log.
func Logger(tb testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(tb.Output(), &slog.HandlerOptions{Level: slog.LevelDebug}))
}
