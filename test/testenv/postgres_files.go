package testenv

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// TableFiles returns the bytes that a database's own tables and their indexes have on disk. The WAL is no part of that.
func (p *Postgres) TableFiles(tb testing.TB, url string) (content []byte) {
	tb.Helper()
	config, err := pgx.ParseConfig(url)
	require.NoError(tb, err)
	conn, err := pgx.Connect(tb.Context(), p.url("postgres", config.Database))
	require.NoError(tb, err)
	defer conn.Close(tb.Context())
	_, err = conn.Exec(tb.Context(), `CHECKPOINT`)
	require.NoError(tb, err)
	// The server's own objects have the numbers below 16384.
	rows, err := conn.Query(tb.Context(), `SELECT pg_relation_filepath(oid) FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 't', 'i')`)
	require.NoError(tb, err)
	paths, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(tb, err)
	for _, path := range paths {
		file, err := os.ReadFile(filepath.Join(p.dir, "data", path))
		require.NoError(tb, err)
		content = append(content, file...)
	}
	return content
}
