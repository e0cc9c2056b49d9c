package eventlog

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func open(t *testing.T, path string) *Log {
	t.Helper()
	log, err := OpenSQLite(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, log.Close()) })
	return log
}

// newPath has the characters that mean something in a connection string.
func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "a b?mode=ro#%41.db") }

func event(stream string, version int64, eventType string) Event {
	return Event{Stream: stream, Version: version, Type: eventType, Time: time.Unix(1, 2).UTC(), Actor: "admin", Data: []byte("{}")}
}

func add(t *testing.T, log *Log, events ...Event) error {
	return log.Update(t.Context(), func(tx Tx) (err error) {
		for i := 0; err == nil && i < len(events); i++ {
			_, err = tx.Append(events[i])
		}
		return err
	})
}

func view[T any](t *testing.T, log *Log, read func(Reader) (T, error)) (result T, err error) {
	err = log.View(t.Context(), func(r Reader) (err error) {
		result, err = read(r)
		return err
	})
	return result, err
}

// tamper runs a statement on the writer's connection.
func tamper(t *testing.T, log *Log, statement string) {
	t.Helper()
	s, err := log.db.(*sqliteDB).writer.session(t.Context(), statement)
	require.NoError(t, err)
	s.committed = true
	s.end()
}

func allEvents(r Reader) ([]Event, error) { return r.Events(0, 1000) }

func TestEverythingSurvivesReopening(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		log, want := p.open(), event("a", 1, "created")
		blob := Blob{Hash: "h", Encoding: "identity", KeyID: "k", Data: []byte{0, 255}}
		require.NoError(t, log.Update(t.Context(), func(tx Tx) (err error) {
			want, err = tx.Append(want)
			return errors.Join(err, tx.PutBlob(blob), tx.PutBlob(blob), tx.Put("t", "a/1", []byte("old")), tx.Put("t", "a/1", []byte("new")),
				tx.Put("t", "a/2", []byte("x")), tx.Delete("t", "a/2"), tx.Put("t", "a0", []byte("x")), tx.Put("other", "a/3", []byte("x")))
		}))
		require.NoError(t, log.Close())

		require.NoError(t, p.open().View(t.Context(), func(r Reader) error {
			events, eventsErr := allEvents(r)
			assert.Equal(t, []Event{want}, events)
			stored, blobErr := r.Blob("h")
			assert.Equal(t, blob, stored)
			rows, scanErr := r.Scan("t", "a/")
			assert.Equal(t, []Row{{"a/1", []byte("new")}}, rows)
			_, err := r.Get("t", "a/2")
			require.ErrorIs(t, err, ErrNotFound)
			return errors.Join(eventsErr, blobErr, scanErr)
		}))
	})
}

func TestTheFileIsItsOwnersAlone(t *testing.T) {
	path := newPath(t)
	require.NoError(t, open(t, path).Close())
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	assert.NotZero(t, info.Size())
}

func TestAFailedCommandUndoesOnlyItselfAndLeavesNoGap(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		const commands = 60
		log := p.open()
		var writing sync.WaitGroup
		for i := range commands {
			writing.Go(func() {
				stream := strconv.Itoa(i)
				if i%2 == 0 {
					assert.NoError(t, add(t, log, event(stream, 1, "kept")))
				} else {
					assert.ErrorIs(t, add(t, log, event(stream, 1, "undone"), event(stream, 1, "undone")), ErrVersionTaken)
				}
			})
		}
		writing.Wait()

		events, err := view(t, log, allEvents)
		require.NoError(t, err)
		require.Len(t, events, commands/2)
		for i, e := range events {
			assert.Equal(t, int64(i+1), e.Seq)
			assert.Equal(t, "kept", e.Type)
		}
	})
}

func TestChangedClosesOnlyForAnEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		changed := log.Changed()
		closed := func() bool {
			select {
			case <-changed:
				return true
			default:
				return false
			}
		}
		require.NoError(t, add(t, log))
		assert.False(t, closed())
		require.NoError(t, add(t, log, event("a", 1, "created")))
		assert.True(t, closed())
	})
}

func TestLatestReadsThePast(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		require.NoError(t, add(t, log, event("a", 1, "spec"), event("a", 2, "status"), event("b", 1, "spec"), event("a", 3, "spec"), event("a", 4, "status")))
		events, err := view(t, log, func(r Reader) ([]Event, error) { return r.Latest("a", []string{"spec", "status"}, 4) })
		require.NoError(t, err)
		require.Len(t, events, 2)
		assert.Equal(t, []int64{2, 4}, []int64{events[0].Seq, events[1].Seq})
	})
}

func TestDamageAndOtherFormatsAreRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		require.NoError(t, add(t, log, event("a", 1, "created")))
		for _, tc := range []struct{ statement, cause string }{
			{`UPDATE events SET actor = 'other'`, "event 1 fails its checksum"},
			{`UPDATE format SET version = version + 1`, "upgrade the hub"},
			{`DROP TABLE format`, "not a Spokewire event log"},
		} {
			p.tamper(tc.statement)
			reopened, err := p.try()
			if err == nil {
				_, err = view(t, reopened, allEvents)
				require.NoError(t, reopened.Close())
			}
			assert.ErrorContains(t, err, tc.cause)
		}
	})
}

func TestAnOlderFormatRisesOnlyWithAWrite(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		p.open()
		p.tamper(`UPDATE format SET version = 1`)
		log := p.open()
		for i, write := range []func(Tx) error{func(Tx) error { return nil }, func(tx Tx) error { return tx.Put("table", "key", []byte("1")) }} {
			require.NoError(t, log.Update(t.Context(), write))
			versions, err := view(t, log, func(r Reader) ([]int64, error) {
				return collect(r.(reader), scanOne[int64], `SELECT version FROM format`)
			})
			require.NoError(t, err)
			assert.Equal(t, [][]int64{{1}, {formatVersion}}[i], versions)
		}
	})
}
