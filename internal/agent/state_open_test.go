package agent

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/spokewire/spokewire/test/testenv"
)

func format1State(t *testing.T) []byte {
	t.Helper()
	packed, err := os.ReadFile("../../test/e2e/testdata/format1/agent.db.gz")
	require.NoError(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	file, err := io.ReadAll(reader)
	require.NoError(t, err)
	return file
}

// rawValues reads a file as any release of the agent would.
func rawValues(t *testing.T, dir string) (values map[[2]string]string, commits int) {
	t.Helper()
	db, err := bolt.Open(filepath.Join(dir, stateFile), 0o600, &bolt.Options{ReadOnly: true})
	require.NoError(t, err)
	defer db.Close()
	values = map[[2]string]string{}
	require.NoError(t, db.View(func(tx *bolt.Tx) error {
		commits = tx.ID()
		return tx.ForEach(func(name []byte, b *bolt.Bucket) error {
			return b.ForEach(func(k, value []byte) error {
				values[[2]string{string(name), string(k)}] = string(value)
				return nil
			})
		})
	}))
	return values, commits
}

func TestFormat1IsMigratedInOneCommit(t *testing.T) {
	dir := stateDirWith(t, format1State(t))
	before, commits := rawValues(t, dir)
	require.Greater(t, len(before), 5)
	delete(before, [2]string{metaBucket, formatKey})

	for range 2 {
		s := mustOpenState(t, dir, "moved:1")
		require.NoError(t, s.setAside)
		require.NoError(t, s.view(func(tx *stateTx) error {
			for place, want := range before {
				var got json.RawMessage
				_, err := tx.get(place[0], key(place[1]), &got)
				require.NoError(t, err)
				assert.Equal(t, want, string(got), "%q", place)
			}
			return nil
		}))
		require.NoError(t, s.db.Close())
	}

	after, commitsAfter := rawValues(t, dir)
	assert.Equal(t, commits+1, commitsAfter)
	assert.JSONEq(t, "2", after[[2]string{metaBucket, formatKey}], "an older agent can tell that it is newer")
}

func TestADamagedFormat1IsSetAsideAndKeepsItsHub(t *testing.T) {
	values, _ := rawValues(t, stateDirWith(t, format1State(t)))
	s, hub, err := openState(stateDirWith(t, flipEvery(t, format1State(t), `{"spec":`, 0)), "edge1", "moved:1")
	require.NoError(t, err)
	defer s.db.Close()
	require.ErrorIs(t, s.setAside, errDamaged)
	assert.Equal(t, values[[2]string{metaBucket, hubKey}], `"`+hub+`"`)
}

func TestAFileThatWasNeverWrittenIsNew(t *testing.T) {
	dir := t.TempDir()
	db, err := bolt.Open(filepath.Join(dir, stateFile), 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	assert.NoError(t, mustOpenState(t, dir, "hub:1").setAside)
}

func TestWhatIsNotDamageMovesNothing(t *testing.T) {
	if !testenv.InOwnProcess(t) {
		return
	}
	sample := newSampleState(t, 1)
	damaged := flipEvery(t, sample.file, `"reported"`, 3)
	for _, row := range []struct {
		name, cluster, want string
		file                []byte
		prepare             func(t *testing.T, dir string)
	}{
		{"another cluster's state", "edge2", `cluster "edge1", not "edge2"`, sample.file, nil},
		{"another cluster's, even if damaged", "edge2", `cluster "edge1", not "edge2"`, damaged, nil},
		{"another cluster's in format 1", "edge2", `cluster "edge1", not "edge2"`, format1State(t), nil},
		{"a newer format with another layout", "edge1", "format 3 is newer", sample.file, func(t *testing.T, dir string) {
			editRaw(t, dir, func(tx *bolt.Tx) error {
				if _, err := tx.Bucket([]byte(inboxBucket)).CreateBucket([]byte("nested")); err != nil {
					return err
				}
				return tx.Bucket([]byte(metaBucket)).Put([]byte(formatKey), []byte("3"))
			})
		}},
		{"a file in use, even if damaged", "edge1", "another agent is using", damaged, func(t *testing.T, dir string) {
			db, err := bolt.Open(filepath.Join(dir, stateFile), 0o600, nil)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, db.Close()) })
		}},
		{"no room for a new file", "edge1", "the disk is full", damaged, func(t *testing.T, _ string) { testenv.LimitFileSize(t, 10<<10) }},
		{"no room to migrate", "edge1", "the disk is full", format1State(t), func(t *testing.T, _ string) { testenv.LimitFileSize(t, 4<<10) }},
	} {
		t.Run(row.name, func(t *testing.T) {
			dir := stateDirWith(t, row.file)
			if row.prepare != nil {
				row.prepare(t, dir)
			}
			before := readStateFile(t, dir)
			_, _, err := openState(dir, row.cluster, "hub:1")
			require.ErrorContains(t, err, row.want)
			require.NotErrorIs(t, err, errDamaged)
			assert.ElementsMatch(t, []string{stateFile, openingFile}, testenv.NamesIn(t, dir))
			assert.True(t, bytes.Equal(before, readStateFile(t, dir)), "the file changed")
		})
	}
}

// A folder stands in for a file without permissions, which root could open.
func TestAFileThatCannotBeOpenedIsNotMoved(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, stateFile), 0o700))
	_, _, err := openState(dir, "edge1", "hub:1")
	require.ErrorIs(t, err, syscall.EISDIR)
	assert.ElementsMatch(t, []string{stateFile, openingFile}, testenv.NamesIn(t, dir))
}

func TestWritesWorkAgainOnceThereIsRoom(t *testing.T) {
	if !testenv.InOwnProcess(t) {
		return
	}
	dir, value := t.TempDir(), strings.Repeat("x", 100<<10)
	s := mustOpenState(t, dir, "hub:1")
	stored := 0
	write := func() error {
		return s.update(func(tx *stateTx) error { return tx.put(inboxBucket, key(fmt.Sprint(stored)), value) })
	}
	lift := testenv.LimitFileSize(t, 1<<20)
	for write() == nil {
		stored++
	}
	require.Positive(t, stored)
	require.ErrorContains(t, write(), "the disk is full or a file size limit is reached")
	require.NoError(t, s.knownDamage())

	lift()
	require.NoError(t, write())
	require.NoError(t, s.db.Close())
	s = mustOpenState(t, dir, "hub:1")
	require.NoError(t, s.setAside)
	found := 0
	require.NoError(t, each(s, inboxBucket, func(string) { found++ }))
	assert.Equal(t, stored+1, found)

	assert.ErrorContains(t, explainFull(&fs.PathError{Op: "write", Path: dir, Err: syscall.ENOSPC}, dir), "the disk is full, so nothing was stored")
}
