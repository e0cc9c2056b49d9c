package eventlog

import (
	"context"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestABackupIsConsistentWhileUpdatesGoOn(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		write := func(n int64) error {
			return log.Update(t.Context(), func(tx Tx) error {
				if _, err := tx.Append(event("a", n, "x")); err != nil {
					return err
				}
				return tx.Put("table", "last", []byte(strconv.FormatInt(n, 10)))
			})
		}
		require.NoError(t, write(1))
		ctx, stop := context.WithCancel(t.Context())
		var writer errgroup.Group
		writer.Go(func() (err error) {
			for n := int64(2); err == nil && ctx.Err() == nil; n++ {
				err = write(n)
			}
			return err
		})
		defer func() {
			stop()
			assert.NoError(t, writer.Wait())
		}()

		for range 5 {
			path := newPath(t)
			head, err := log.Backup(t.Context(), path)
			require.NoError(t, err)
			info, err := os.Stat(path)
			require.NoError(t, err)
			assert.Equal(t, os.FileMode(0o600), info.Mode())
			last, err := view(t, open(t, path), func(r Reader) ([]byte, error) { return r.Get("table", "last") })
			require.NoError(t, err)
			assert.Equal(t, strconv.FormatInt(head, 10), string(last))
		}
	})
}

func TestADamagedLogMakesNoBackup(t *testing.T) {
	for damage, want := range map[string]string{
		`UPDATE events SET actor = 'other' WHERE seq = 1`: "event 1 fails its checksum",
		`DELETE FROM events WHERE seq = 2`:                "ends at event 1, not 2",
	} {
		onBoth(t, func(t *testing.T, p place) {
			log := p.open()
			require.NoError(t, add(t, log, event("a", 1, "x"), event("a", 2, "x")))
			p.tamper(damage)
			_, err := log.Backup(t.Context(), newPath(t))
			assert.ErrorContains(t, err, want)
		})
	}
}

func TestTheSequenceSkipsOnlyForwards(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		require.NoError(t, add(t, log, event("a", 1, "x")))
		require.NoError(t, log.SkipTo(t.Context(), 1<<50))
		require.NoError(t, add(t, log, event("a", 2, "x")))
		require.ErrorContains(t, log.SkipTo(t.Context(), 1<<50), "already issued")
		head, err := log.Verify(t.Context())
		require.NoError(t, err)
		assert.Equal(t, int64(1<<50), head)
	})
}
