package eventlog

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

func TestOnlyAnErasedBlobGivesWayToAnother(t *testing.T) {
	put := func(encoding, data string) func(Tx) error {
		return func(tx Tx) error { return tx.PutBlob(Blob{"h", encoding, "key of " + data, []byte(data)}) }
	}
	remove := func(tx Tx) error { return tx.RemoveBlob("h") }
	steps := []struct {
		run  func(Tx) error
		want string
	}{
		{put("jwe", "first"), "first"}, {put("jwe", "second"), "first"}, {put(Erased, "remnant"), "first"},
		{remove, ""}, {put(Erased, "remnant"), "remnant"}, {put("jwe", "again"), "again"}, {remove, ""},
	}
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		// Any run of steps ends the same, whether its writes are held back or not.
		for first := range steps {
			for last := first; last < len(steps); last++ {
				require.NoError(t, log.Update(t.Context(), remove))
				for _, step := range steps[:first] {
					require.NoError(t, log.Update(t.Context(), step.run))
				}
				require.NoError(t, log.Update(t.Context(), func(tx Tx) error {
					for _, step := range steps[first : last+1] {
						require.NoError(t, step.run(tx))
					}
					got, err := tx.Blob("h")
					if want := steps[last].want; want == "" {
						require.ErrorIs(t, err, ErrNotFound)
					} else {
						assert.Equal(t, []string{want, "key of " + want}, []string{string(got.Data), got.KeyID}, "steps %d to %d", first, last)
					}
					return nil
				}))
			}
		}
	})
}

func TestBlobsComeInPagesAndARewrittenEventVerifies(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		require.NoError(t, add(t, log, event("a", 1, "x"), event("a", 2, "x")))
		want := must(view(t, log, allEvents))
		want[0].Data = []byte("other")
		require.NoError(t, log.Update(t.Context(), func(tx Tx) error {
			require.NoError(t, tx.Rewrite(want[0]))
			assert.Equal(t, want, must(allEvents(tx)))
			for _, hash := range []string{"d", "b", "c", "a"} {
				require.NoError(t, tx.PutBlob(Blob{Hash: hash, Data: []byte(hash)}))
			}
			assert.Equal(t, []string{"b", "c"}, column(must(tx.BlobsAfter("a", 2)), func(b Blob) string { return string(b.Data) }))
			return nil
		}))
		assert.Equal(t, int64(2), must(log.Verify(t.Context())))
	})
}

// leaveTraces stores a text in each table, and takes it out again.
func leaveTraces(t *testing.T, log *Log, text string) {
	t.Helper()
	e := event("a", 1, "x")
	e.Data = []byte(text)
	require.NoError(t, log.Update(t.Context(), func(tx Tx) error {
		e = must(tx.Append(e))
		return errors.Join(tx.PutBlob(Blob{Hash: "h", Data: e.Data}), tx.PutBlob(Blob{Hash: "kept", Data: []byte("kept")}), tx.Put("t", "k", e.Data))
	}))
	e.Data = []byte("{}")
	require.NoError(t, log.Update(t.Context(), func(tx Tx) error { return errors.Join(tx.Rewrite(e), tx.RemoveBlob("h"), tx.Delete("t", "k")) }))
}

func TestAPurgeLeavesNoTraceInTheFiles(t *testing.T) {
	const text = "a leaked value"
	check := func(t *testing.T, log *Log, files func() []byte) {
		leaveTraces(t, log, text)
		require.True(t, bytes.Contains(files(), []byte(text)))
		require.NoError(t, log.Purge(t.Context(), Everything))
		assert.False(t, bytes.Contains(files(), []byte(text)))
		assert.True(t, bytes.Contains(files(), []byte("kept")))
		require.NoError(t, add(t, log, event("a", 2, "x")))
		assert.Equal(t, int64(2), must(log.Verify(t.Context())))
	}
	t.Run("sqlite", func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "it's here")
		require.NoError(t, os.Mkdir(dir, 0o700))
		check(t, open(t, filepath.Join(dir, "hub.db")), func() (all []byte) {
			for _, entry := range must(os.ReadDir(dir)) {
				all = append(all, must(os.ReadFile(filepath.Join(dir, entry.Name())))...)
			}
			return all
		})
	})
	t.Run("postgres", func(t *testing.T) {
		url := newURL(t)
		check(t, openPostgres(t, url).Log, func() []byte { return server.TableFiles(t, url) })
	})
}

func TestAPurgeOfPostgresWaitsForAReadThatSeesTheOldRows(t *testing.T) {
	const text = "a leaked value"
	url, purged := newURL(t), make(chan error, 1)
	log := openPostgres(t, url).Log
	require.NoError(t, log.Update(t.Context(), func(tx Tx) error { return tx.PutBlob(Blob{Hash: "h", Data: []byte(text)}) }))
	require.NoError(t, log.View(t.Context(), func(r Reader) error {
		must(r.Head())
		require.NoError(t, log.Update(t.Context(), func(tx Tx) error { return tx.RemoveBlob("h") }))
		go func() { purged <- log.Purge(t.Context(), OnlyBlobs) }()
		testenv.Eventually(t, func(c *assert.CollectT) {
			// It divides by zero until the purge has looked for older reads.
			assert.NoError(c, testenv.Exec(t.Context(), url, `SELECT 1 / count(*) FROM pg_stat_activity WHERE query LIKE 'SELECT EXISTS%backend_xmin%'`))
		})
		return nil
	}))
	require.NoError(t, testenv.Receive(t, purged))
	assert.False(t, bytes.Contains(server.TableFiles(t, url), []byte(text)))
}
