package store_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/test/testenv"
)

var server testenv.SharedPostgres

func TestMain(m *testing.M) { os.Exit(server.Main(m)) }

// database is a log, and a way to read its bytes on disk.
type database struct {
	*eventlog.Log
	files func() string
}

// opener takes the content of a hub.db, or none.
type opener func(t *testing.T, content []byte) database

func inSQLite(t *testing.T, content []byte) database {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "hub.db"), content, 0o600))
	log, err := eventlog.OpenSQLite(t.Context(), filepath.Join(dir, "hub.db"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, log.Close()) })
	return database{log, func() (all string) {
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		for _, entry := range entries {
			content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			require.NoError(t, err)
			all += string(content)
		}
		return all
	}}
}

func inPostgres(t *testing.T, content []byte) database {
	t.Helper()
	url := server.NewDatabase(t)
	require.NoError(t, inSQLite(t, content).CopyToPostgres(t.Context(), url, func() error { return nil }))
	p, err := eventlog.OpenPostgres(t.Context(), eventlog.PostgresConfig{URL: url, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	return database{p.Log, func() string { return string(server.TableFiles(t, url)) }}
}

func onBoth(t *testing.T, test func(*testing.T, opener)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, inSQLite) })
	t.Run("postgres", func(t *testing.T) { test(t, inPostgres) })
}
