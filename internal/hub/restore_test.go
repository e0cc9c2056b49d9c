package hub

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/archive"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/test/testenv"
)

func mustOpenDataDir(t *testing.T, path string) *dataDir {
	t.Helper()
	d, err := openDataDir(t.Context(), Storage{DataDir: path}, "", testenv.Logger(t))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.close()) })
	return d
}

func backupOf(t *testing.T, d *dataDir) []byte {
	t.Helper()
	var backup bytes.Buffer
	require.NoError(t, d.backup(t.Context(), &backup))
	return backup.Bytes()
}

func TestEachRestoreGoesOnWithNewNumbers(t *testing.T) {
	original := mustOpenDataDir(t, t.TempDir())
	before := testenv.NamesIn(t, original.path)
	backup := backupOf(t, original)
	assert.Equal(t, before, testenv.NamesIn(t, original.path), "a backup leaves nothing behind")

	restore := func(backup []byte) (*dataDir, eventlog.Event) {
		path := filepath.Join(t.TempDir(), "new", "data")
		_, err := Restore(t.Context(), bytes.NewReader(backup), Storage{DataDir: path})
		require.NoError(t, err)
		require.Equal(t, []string{authorityFile, logFile, keyFile, lockFile}, testenv.NamesIn(t, path))
		for _, name := range testenv.NamesIn(t, path) {
			info, err := os.Stat(filepath.Join(path, name))
			require.NoError(t, err)
			assert.Equal(t, os.FileMode(0o600), info.Mode(), name)
		}
		d := mustOpenDataDir(t, path)
		assert.Equal(t, original.authority.CertificatePEM(), d.authority.CertificatePEM())
		var events []eventlog.Event
		require.NoError(t, d.log.View(t.Context(), func(r eventlog.Reader) (err error) {
			events, err = r.Events(0, 10)
			return err
		}))
		last := events[len(events)-1]
		assert.Equal(t, "hub io.spokewire.hub.restored", last.Stream+" "+last.Type)
		return d, last
	}
	restored, first := restore(backup)
	_, second := restore(backup)
	_, again := restore(backupOf(t, restored))
	assert.Greater(t, first.Seq, int64(1<<32))
	assert.Greater(t, second.Seq, first.Seq)
	assert.Greater(t, again.Seq, first.Seq+1<<31)
	assert.Equal(t, int64(3), again.Version)
}

// edited returns a whole archive in which one file is changed.
func edited(t *testing.T, backup []byte, name string, edit func([]byte) []byte) []byte {
	t.Helper()
	files := map[string]*bytes.Buffer{keyFile: {}, authorityFile: {}, logFile: {}}
	info, err := archive.Read(bytes.NewReader(backup), func(name string) (io.Writer, error) { return files[name], nil })
	require.NoError(t, err)
	files[name] = bytes.NewBuffer(edit(files[name].Bytes()))
	content := func(name string) io.ReadSeeker { return bytes.NewReader(files[name].Bytes()) }
	var changed bytes.Buffer
	require.NoError(t, archive.Write(&changed, info, archive.Files{Key: content(keyFile), Authority: content(authorityFile), Log: content(logFile)}))
	return changed.Bytes()
}

func TestAFailedRestoreLeavesNothing(t *testing.T) {
	if !testenv.InOwnProcess(t) {
		return
	}
	backup := backupOf(t, mustOpenDataDir(t, t.TempDir()))
	text := func(s string) func([]byte) []byte { return func([]byte) []byte { return []byte(s) } }
	for _, row := range []struct {
		name, want string
		backup     []byte
		room       uint64
	}{
		{"foreign", "not an archive", []byte("apiVersion: v1"), 0},
		{"truncated", "truncated", backup[:len(backup)-100], 0},
		{"another hub's key", "key does not belong", edited(t, backup, keyFile, text("other")), 0},
		{"no authority", "its ca.pem", edited(t, backup, authorityFile, text("other")), 0},
		{"no database", "its hub.db", edited(t, backup, logFile, text("some other kind of file")), 0},
		{"an empty log", "ends at event 0", edited(t, backup, logFile, text("")), 0},
		{"a damaged event", "fails its checksum", edited(t, backup, logFile, func(log []byte) []byte {
			return bytes.Replace(log, []byte(`"keyID"`), []byte(`"keyId"`), 1)
		}), 0},
		{"a newer log", "upgrade the hub", edited(t, backup, logFile, func(log []byte) []byte {
			// The table "format" is the second page, and its one row is at the end: a length, an ID, and a record of one byte.
			const pageBytes, row = 4096, "\x03\x01\x02\x01\x63"
			copy(log[2*pageBytes-len(row):], row)
			for _, pointer := range []int{5, 8} {
				copy(log[pageBytes+pointer:], "\x0f\xfb")
			}
			return log
		}), 0},
		{"no room", "file too large", backup, 8 << 10},
	} {
		t.Run(row.name, func(t *testing.T) {
			dir := t.TempDir()
			if row.room > 0 {
				testenv.LimitFileSize(t, row.room)
			}
			for _, path := range []string{dir, filepath.Join(dir, "new", "data")} {
				_, err := Restore(t.Context(), bytes.NewReader(row.backup), Storage{DataDir: path})
				require.ErrorContains(t, err, row.want)
				assert.Empty(t, testenv.NamesIn(t, dir))
			}
		})
	}
}

func TestARestoreReplacesNoHub(t *testing.T) {
	d := mustOpenDataDir(t, t.TempDir())
	backup := backupOf(t, d)
	_, err := Restore(t.Context(), bytes.NewReader(backup), Storage{DataDir: d.path})
	require.ErrorContains(t, err, "another hub is using")

	require.NoError(t, d.close())
	before := testenv.NamesIn(t, d.path)
	_, err = Restore(t.Context(), bytes.NewReader(backup), Storage{DataDir: d.path})
	require.ErrorContains(t, err, "already holds a hub")
	assert.Equal(t, before, testenv.NamesIn(t, d.path))
}

func TestNoBackupIsMadeThatCouldNotBeRestored(t *testing.T) {
	if !testenv.InOwnProcess(t) {
		return
	}
	other := mustOpenDataDir(t, t.TempDir())
	for _, name := range []string{keyFile, authorityFile} {
		d := mustOpenDataDir(t, t.TempDir())
		require.NoError(t, os.Rename(other.file(name), d.file(name)))
		require.ErrorContains(t, d.backup(t.Context(), io.Discard), name)
	}

	d := mustOpenDataDir(t, t.TempDir())
	before := testenv.NamesIn(t, d.path)
	testenv.LimitFileSize(t, 8<<10)
	require.ErrorContains(t, d.backup(t.Context(), io.Discard), "disk is full")
	assert.Equal(t, before, testenv.NamesIn(t, d.path))
}

func TestWhatAKilledBackupLeftIsRemoved(t *testing.T) {
	left := filepath.Join(t.TempDir(), scratchPrefix+"1")
	require.NoError(t, os.Mkdir(left, 0o700))
	mustOpenDataDir(t, filepath.Dir(left))
	assert.NoDirExists(t, left)
}
