package hub

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/test/testenv"
)

// tryStorage opens a hub and closes it again.
func tryStorage(t *testing.T, storage Storage) error {
	d, err := openDataDir(t.Context(), storage, "", slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return d.close()
}

func copyFile(t *testing.T, name, from, to string) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(from, name))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(to, name), content, 0o600))
}

func requireNoTables(t *testing.T, url string) {
	t.Helper()
	_, err := eventlog.OpenPostgres(t.Context(), eventlog.PostgresConfig{URL: url})
	require.ErrorIs(t, err, eventlog.ErrNoLog)
}

func TestOnPostgres(t *testing.T) {
	server := testenv.NewPostgres(t)
	for name, test := range map[string]func(t *testing.T, url string){
		"replicas that start together share one set of keys": sharedKeysAreMadeOnce,
		"of replicas that share no keys only one starts":     onlyOneMakesKeys,
		"a replica needs both keys":                          bothKeysAreChecked,
		"no start leaves a hub behind for an empty one":      noEmptyHubBegins,
		"a restore is whole or leaves nothing":               restoreIsWholeOrAbsent,
		"a replica notices another hub in its database":      anotherHubIsNoticed,
		"a rebuild repairs a row behind the cache":           rebuildSeesTheDatabase,
	} {
		t.Run(name, func(t *testing.T) { test(t, server.NewDatabase(t)) })
	}
}

func sharedKeysAreMadeOnce(t *testing.T, url string) {
	keys := filepath.Join(t.TempDir(), "new", "keys")
	var starting errgroup.Group
	for range 4 {
		storage := Storage{DataDir: t.TempDir(), KeysDir: keys, DatabaseURL: url}
		starting.Go(func() error { return tryStorage(t, storage) })
	}
	require.NoError(t, starting.Wait())
	assert.Equal(t, []string{authorityFile, keyFile}, testenv.NamesIn(t, keys))
}

func onlyOneMakesKeys(t *testing.T, url string) {
	dirs, errs := []string{t.TempDir(), t.TempDir(), t.TempDir()}, make([]error, 3)
	var starting errgroup.Group
	for i, dir := range dirs {
		starting.Go(func() error {
			errs[i] = tryStorage(t, Storage{DataDir: dir, DatabaseURL: url})
			return nil
		})
	}
	require.NoError(t, starting.Wait())
	refused := 0
	for i, err := range errs {
		if err != nil {
			refused++
			require.ErrorContains(t, err, "copy hub.key and ca.pem from another replica to "+dirs[i])
			assert.Equal(t, []string{lockFile}, testenv.NamesIn(t, dirs[i]))
		}
	}
	assert.Equal(t, 2, refused)
}

func bothKeysAreChecked(t *testing.T, url string) {
	first, other := t.TempDir(), mustOpenDataDir(t, t.TempDir()).path
	require.NoError(t, tryStorage(t, Storage{DataDir: first, DatabaseURL: url}))
	second := Storage{DataDir: t.TempDir(), DatabaseURL: url}
	copyFile(t, keyFile, first, second.DataDir)
	require.ErrorContains(t, tryStorage(t, second), "ca.pem: no such file")
	for _, name := range []string{authorityFile, keyFile} {
		copyFile(t, name, other, second.DataDir)
		require.ErrorContains(t, tryStorage(t, second), name+" is another hub's")
		copyFile(t, name, first, second.DataDir)
		require.NoError(t, tryStorage(t, second))
	}
}

func noEmptyHubBegins(t *testing.T, url string) {
	onSQLite, replica := t.TempDir(), t.TempDir()
	require.NoError(t, tryStorage(t, Storage{DataDir: onSQLite}))
	require.ErrorContains(t, tryStorage(t, Storage{DataDir: onSQLite, DatabaseURL: url}), "holds a hub on SQLite")
	require.ErrorContains(t, tryStorage(t, Storage{DataDir: replica, KeysDir: onSQLite, DatabaseURL: url}), "holds a hub on SQLite")
	require.ErrorContains(t, tryStorage(t, Storage{DataDir: replica, KeysDir: onSQLite}), "needs --database-url")
	_, err := VerifyLog(t.Context(), Storage{DataDir: replica, DatabaseURL: url})
	require.ErrorContains(t, err, "holds no hub")
	requireNoTables(t, url)

	require.NoError(t, tryStorage(t, Storage{DataDir: replica, DatabaseURL: url}))
	require.ErrorContains(t, tryStorage(t, Storage{DataDir: replica}), "belongs to a hub on PostgreSQL")
	assert.NoFileExists(t, filepath.Join(replica, logFile))
	require.NoError(t, testenv.Exec(t.Context(), url, `DROP OWNED BY current_user`))
	require.ErrorContains(t, tryStorage(t, Storage{DataDir: replica, DatabaseURL: url}), "the database is empty")
	require.ErrorContains(t, tryStorage(t, Storage{DataDir: t.TempDir(), KeysDir: replica, DatabaseURL: url}), "has the keys of a hub")
	requireNoTables(t, url)
}

func restoreIsWholeOrAbsent(t *testing.T, url string) {
	original := mustOpenDataDir(t, t.TempDir())
	backup, dir := backupOf(t, original), t.TempDir()
	storage := Storage{DataDir: filepath.Join(dir, "new", "data"), KeysDir: t.TempDir(), DatabaseURL: url}
	restore := func(backup []byte) error {
		_, err := Restore(t.Context(), bytes.NewReader(backup), storage)
		return err
	}
	require.ErrorContains(t, restore(backup[:len(backup)-100]), "truncated")
	// This is found only once the log is copied, and the first key in place.
	copyFile(t, authorityFile, mustOpenDataDir(t, t.TempDir()).path, storage.KeysDir)
	require.ErrorContains(t, restore(backup), "ca.pem is another hub's")
	assert.Empty(t, testenv.NamesIn(t, dir))
	assert.Equal(t, []string{authorityFile}, testenv.NamesIn(t, storage.KeysDir))
	requireNoTables(t, url)

	copyFile(t, authorityFile, original.path, storage.KeysDir)
	require.NoError(t, restore(backup))
	require.ErrorContains(t, restore(backup), "already holds a hub")
	require.NoError(t, tryStorage(t, storage))
}

func anotherHubIsNoticed(t *testing.T, url string) {
	d, err := openDataDir(t.Context(), Storage{DataDir: t.TempDir(), DatabaseURL: url}, "", testenv.Logger(t))
	require.NoError(t, err)
	defer func() { assert.NoError(t, d.close()) }()
	require.NoError(t, d.log.View(t.Context(), d.checkFingerprints))
	require.NoError(t, d.log.Update(t.Context(), fingerprints{"another", "hub"}.put))
	require.ErrorContains(t, d.log.View(t.Context(), d.checkFingerprints), "now holds another hub")
}

func rebuildSeesTheDatabase(t *testing.T, url string) {
	d, err := openDataDir(t.Context(), Storage{DataDir: t.TempDir(), DatabaseURL: url}, "", testenv.Logger(t))
	require.NoError(t, err)
	defer func() { assert.NoError(t, d.close()) }()
	cluster := &v1alpha1.Cluster{}
	cluster.Name = "edge1"
	_, err = d.store.CreateCluster(t.Context(), store.Request{}, cluster)
	require.NoError(t, err)
	require.NoError(t, testenv.Exec(t.Context(), url, `UPDATE projections SET value = '{}' WHERE name = 'clusters'`))
	repaired, err := d.store.Rebuild(t.Context(), store.Request{})
	require.NoError(t, err)
	assert.Equal(t, 1, repaired)
}
