package testenv

import (
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const ownProcessVariable = "TESTENV_OWN_PROCESS"

// InOwnProcess runs a top-level test again in a process of its own. It returns true
// there, and false once the test has passed there.
func InOwnProcess(t *testing.T) bool {
	t.Helper()
	if os.Getenv(ownProcessVariable) != "" {
		return true
	}
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := command(t.Context(), self, "-test.v", "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(cmd.Env, ownProcessVariable+"=1")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

// LimitFileSize stands in for a full disk until lift is called. It binds the whole
// process, with the files that "go test" itself writes, and so needs [InOwnProcess].
func LimitFileSize(tb testing.TB, bytes uint64) (lift func()) {
	tb.Helper()
	require.NotEmpty(tb, os.Getenv(ownProcessVariable), "call InOwnProcess first")
	var old syscall.Rlimit
	require.NoError(tb, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &old))
	require.NoError(tb, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: bytes, Max: old.Max}))
	lift = sync.OnceFunc(func() { require.NoError(tb, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &old)) })
	tb.Cleanup(lift)
	return lift
}
