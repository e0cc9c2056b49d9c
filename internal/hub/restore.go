package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spokewire/spokewire/internal/archive"
	"github.com/spokewire/spokewire/internal/durable"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/pki"
)

// Restore makes a hub from a backup, on SQLite or PostgreSQL. If it fails, it leaves nothing behind.
func Restore(ctx context.Context, backup io.Reader, storage Storage) (_ archive.Info, err error) {
	if err := storage.check(); err != nil {
		return archive.Info{}, err
	}
	path := storage.DataDir
	made := missingPaths(filepath.Join(path, lockFile))
	if err := os.MkdirAll(path, 0o700); err != nil {
		return archive.Info{}, fmt.Errorf("--data-dir: %w", err)
	}
	d, err := lockDataDir(storage)
	if err != nil {
		return archive.Info{}, err
	}
	defer func() {
		for i := 0; err != nil && i < len(made); i++ {
			_ = os.Remove(made[i])
		}
		err = errors.Join(err, d.close())
	}()
	if err := d.checkVacant(ctx); err != nil {
		return archive.Info{}, err
	}
	return d.restore(ctx, backup)
}

func (d *dataDir) checkVacant(ctx context.Context) error {
	signs := []string{logFile, logFile + "-wal"}
	if d.databaseURL == "" {
		signs = append(signs, keyFile, authorityFile, databaseFile)
	}
	for _, name := range signs {
		if exists(d.file(name)) {
			return fmt.Errorf("%s already holds a hub (it has %s); move it away, or choose another --data-dir", d.path, name)
		}
	}
	if d.databaseURL == "" {
		return nil
	}
	return eventlog.CheckVacant(ctx, d.databaseURL)
}

// missingPaths lists path and the folders above it for as long as they do not exist.
func missingPaths(path string) (missing []string) {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, path)
	}
	return missing
}

func (d *dataDir) restore(ctx context.Context, backup io.Reader) (archive.Info, error) {
	scratch, err := os.MkdirTemp(d.path, scratchPrefix)
	if err != nil {
		return archive.Info{}, err
	}
	defer os.RemoveAll(scratch)
	info, err := extract(backup, scratch)
	if err == nil {
		err = resume(ctx, scratch, info)
	}
	if err != nil {
		return archive.Info{}, err
	}
	if d.databaseURL != "" {
		return info, d.placeInDatabase(ctx, scratch)
	}

	// A hub refuses a log without its key, so one that is started after a crash here
	// cannot take a part for the whole.
	names := []string{logFile, authorityFile, keyFile}
	for i, name := range names {
		from := filepath.Join(scratch, name)
		if err = durable.Sync(from); err == nil {
			err = errors.Join(os.Rename(from, d.file(name)), durable.Sync(d.path))
		}
		if err != nil {
			for _, moved := range names[:i+1] {
				_ = os.Remove(d.file(moved))
			}
			return archive.Info{}, err
		}
	}
	return info, nil
}

func extract(backup io.Reader, dir string) (archive.Info, error) {
	var files []*os.File
	info, err := archive.Read(backup, func(name string) (io.Writer, error) {
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			files = append(files, file)
		}
		return file, err
	})
	for _, file := range files {
		err = errors.Join(err, file.Close())
	}
	return info, err
}

// resume checks that the files in dir make a hub, and moves its log past the numbers that were lost.
func resume(ctx context.Context, dir string, info archive.Info) (err error) {
	if _, err := pki.LoadOrCreate(filepath.Join(dir, authorityFile)); err != nil {
		return fmt.Errorf("its %s: %w", authorityFile, cmp.Or(errors.Unwrap(err), err))
	}
	key, err := os.ReadFile(filepath.Join(dir, keyFile))
	if err != nil {
		return err
	}
	log, err := eventlog.OpenSQLite(ctx, filepath.Join(dir, logFile))
	if err != nil {
		return fmt.Errorf("its %s: %w", logFile, errors.Unwrap(err)) // Without the path, which is about to go.
	}
	defer func() {
		err = errors.Join(err, log.Close())
		// Closing moves the journal into the log, and says nothing if it finds no room.
		if journal, statErr := os.Stat(filepath.Join(dir, logFile+"-wal")); err == nil && statErr == nil && journal.Size() > 0 {
			err = fmt.Errorf("%s could not be completed; is the disk full?", logFile)
		}
	}()

	head, err := log.Verify(ctx)
	if err != nil {
		return err
	}
	if head == 0 || head < info.Sequence {
		return fmt.Errorf("it is damaged: its log ends at event %d, and its index says %d", head, info.Sequence)
	}
	restored, err := store.Open(ctx, log, key, info.Source)
	if err != nil {
		return err
	}
	next, err := store.SequenceAfterRestore(head, time.Now())
	if err != nil {
		return err
	}
	if err := log.SkipTo(ctx, next); err != nil {
		return err
	}
	return restored.RecordRestore(ctx, head, info.Created)
}
