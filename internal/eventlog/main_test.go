package eventlog

import (
	"context"
	"log/slog"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

var server testenv.SharedPostgres

func TestMain(m *testing.M) { os.Exit(server.Main(m)) }

func newURL(tb testing.TB) string {
	tb.Helper()
	return server.NewDatabase(tb)
}

func tryPostgres(ctx context.Context, url string) (*Postgres, error) {
	return OpenPostgres(ctx, PostgresConfig{URL: url, Create: true, Logger: slog.New(slog.DiscardHandler)})
}

func openPostgres(tb testing.TB, url string) *Postgres {
	tb.Helper()
	p, err := tryPostgres(tb.Context(), url)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, p.Close()) })
	return p
}

// place is where one log is kept.
type place struct {
	t      *testing.T
	try    func() (*Log, error)
	tamper func(statement string)
}

func (p place) open() *Log {
	p.t.Helper()
	log, err := p.try()
	require.NoError(p.t, err)
	p.t.Cleanup(func() { assert.NoError(p.t, log.Close()) })
	return log
}

// onBoth runs a test of the contract on each database.
func onBoth(t *testing.T, test func(*testing.T, place)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) {
		path := newPath(t)
		var tamperer *Log
		test(t, place{t, func() (*Log, error) { return OpenSQLite(t.Context(), path) }, func(statement string) {
			if tamperer == nil {
				tamperer = open(t, path)
			}
			tamper(t, tamperer, statement)
		}})
	})
	t.Run("postgres", func(t *testing.T) {
		url := newURL(t)
		test(t, place{t, func() (*Log, error) {
			p, err := tryPostgres(t.Context(), url)
			if err != nil {
				return nil, err
			}
			return p.Log, nil
		}, func(statement string) { require.NoError(t, testenv.Exec(t.Context(), url, statement)) }})
	})
}
