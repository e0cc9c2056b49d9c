package testenv

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// SharedPostgres is one server for those of a package's tests that do not stop it. The first starts it.
type SharedPostgres struct {
	*Postgres
	once sync.Once
	err  error
}

// NewDatabase returns the URL of an empty one.
func (s *SharedPostgres) NewDatabase(tb testing.TB) string {
	tb.Helper()
	s.once.Do(func() { s.Postgres, s.err = StartPostgres(context.Background()) })
	require.NoError(tb, s.err)
	return s.Postgres.NewDatabase(tb)
}

// Main runs the tests, ends the server, and returns their exit code.
func (s *SharedPostgres) Main(m *testing.M) int {
	code := m.Run()
	if s.Postgres != nil {
		if err := s.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return code
}
