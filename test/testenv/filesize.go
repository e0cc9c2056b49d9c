package testenv

import (
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// LimitFileSize stands in for a full disk until lift is called. It binds the whole
// process and the children that it starts meanwhile, so the test must not be parallel.
func LimitFileSize(tb testing.TB, bytes uint64) (lift func()) {
	tb.Helper()
	var old syscall.Rlimit
	require.NoError(tb, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &old))
	require.NoError(tb, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: bytes, Max: old.Max}))
	lift = sync.OnceFunc(func() { require.NoError(tb, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &old)) })
	tb.Cleanup(lift)
	return lift
}
