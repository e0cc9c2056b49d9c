package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/spokewire/spokewire/internal/durable"
)

const (
	// openingFile is locked while an agent opens the state, since the file itself may be replaced.
	openingFile = "agent.lock"
	freshSuffix = ".new"
	asidePrefix = stateFile + ".damaged-"
	keptAside   = 3
	// bbolt's own step of 16 MiB would hit a size limit long before the data does.
	growthBytes = 256 << 10
)

// openState also returns the hub address that the state was first used with.
// It replaces a damaged file with an empty one, and says so in setAside.
func openState(dir, cluster, hub string) (_ *state, firstHub string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, "", fmt.Errorf("--state-dir: %w", explainFull(err, dir))
	}
	path := filepath.Join(dir, stateFile)
	defer func() {
		if errors.Is(err, bolterrors.ErrTimeout) {
			err = fmt.Errorf("another agent is using %s; stop it, or choose another --state-dir", dir)
		} else if err != nil {
			err = fmt.Errorf("open %s: %w", path, err)
		}
	}()
	opening, err := lockFile(filepath.Join(dir, openingFile), os.O_CREATE)
	if err != nil {
		return nil, "", explainFull(err, path)
	}
	defer opening.Close()

	found, aside, err := prepareFile(path, cluster, hub)
	if err != nil {
		return nil, "", err
	}
	s, firstHub, err := openFile(path, found.format, cluster, hub)
	if err == nil && aside != "" {
		s.setAside = fmt.Errorf("%w; it was moved to %s", found.damage, aside)
	}
	return s, firstHub, err
}

// lockFile takes the lock that bbolt takes.
func lockFile(path string, flag int) (*flock.Flock, error) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), lockTimeout, bolterrors.ErrTimeout)
	defer cancel()
	lock := flock.New(path, flock.SetFlag(os.O_RDWR|flag))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return lock, nil
}

// prepareFile leaves a sound file at path, and returns where a damaged one went.
func prepareFile(path, cluster, hub string) (found findings, aside string, _ error) {
	lock, err := lockFile(path, 0)
	if err == nil {
		defer lock.Close()
		found, err = verifyState(path)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return found, "", err
	case found.format > stateFormat:
		return found, "", fmt.Errorf("format %d is newer than this agent reads (%d); upgrade the agent", found.format, stateFormat)
	case found.cluster != "" && found.cluster != cluster:
		return found, "", fmt.Errorf("it holds the bundles of cluster %q, not %q; choose another --state-dir", found.cluster, cluster)
	case found.damage == nil:
		return found, "", nil
	}

	// The new file is whole before it takes the name, so that neither a full disk nor a
	// power cut leaves what looks like damage, or loses the hub's address.
	fresh := path + freshSuffix
	_ = os.Remove(fresh)
	defer os.Remove(fresh)
	s, _, err := openFile(fresh, stateFormat, cluster, cmp.Or(found.hub, hub))
	if err == nil {
		err = s.db.Close()
	}
	if err == nil && found.damage != nil {
		aside, err = keepAside(path)
	}
	if err == nil {
		err = os.Rename(fresh, path)
	}
	if err == nil {
		err = durable.Sync(filepath.Dir(path))
	}
	found.format = stateFormat
	return found, aside, err
}

// keepAside numbers the files, since the clock of an edge machine may be anywhere.
func keepAside(path string) (string, error) {
	dir := filepath.Dir(path)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	numbers := []int{0}
	for _, entry := range entries {
		suffix, ours := strings.CutPrefix(entry.Name(), asidePrefix)
		if n, err := strconv.Atoi(suffix); ours && err == nil {
			numbers = append(numbers, n)
		}
	}
	name := func(n int) string { return filepath.Join(dir, asidePrefix+strconv.Itoa(n)) }
	next := slices.Max(numbers) + 1
	if os.Link(path, name(next)) != nil { // Some file systems have no links.
		if err := os.Rename(path, name(next)); err != nil {
			return "", explainFull(err, path)
		}
	}
	for _, n := range numbers {
		if n <= next-keptAside {
			_ = os.Remove(name(n)) // One too many does no harm.
		}
	}
	return name(next), nil
}

// openFile opens a file that has been verified, or makes one.
func openFile(path string, format int, cluster, hub string) (_ *state, firstHub string, err error) {
	s := &state{damaged: make(chan struct{})}
	s.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: lockTimeout, OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		s.file, err = os.OpenFile(name, flag, mode)
		return s.file, err
	}})
	if err != nil {
		return nil, "", explainFull(err, path)
	}
	s.db.AllocSize, s.pageSize = growthBytes, int64(s.db.Info().PageSize)
	err = s.update(func(tx *stateTx) (err error) {
		if format == 1 {
			if err := s.guard(tx.sealFormat1); err != nil {
				return err
			}
		}
		firstHub, err = settle(tx, hubKey, hub)
		return errors.Join(err, tx.put(metaBucket, formatKey, stateFormat), tx.put(metaBucket, clusterKey, cluster))
	})
	if err != nil {
		return nil, "", errors.Join(err, s.db.Close())
	}
	return s, firstHub, nil
}

// settle returns a setting, which is the given value unless one was stored before.
func settle[T any](tx *stateTx, name key, value T) (T, error) {
	if found, err := tx.get(metaBucket, name, &value); found || err != nil {
		return value, err
	}
	return value, tx.put(metaBucket, name, value)
}

// sealFormat1 adds the checksums that format 1 lacks.
func (t *stateTx) sealFormat1() error {
	for _, bucket := range format1Buckets {
		keys, err := t.keys(bucket)
		if err != nil {
			return err
		}
		for _, k := range keys {
			if err := t.write(bucket, k, bytes.Clone(t.tx.Bucket([]byte(bucket)).Get([]byte(k))), 0); err != nil {
				return err
			}
		}
	}
	return nil
}
