package agent

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"syscall"

	bolterrors "go.etcd.io/bbolt/errors"
)

// errDamaged means that the state file cannot be trusted. The next start sets it aside.
var errDamaged = errors.New("the state file is damaged")

func damagef(format string, args ...any) error {
	return fmt.Errorf("%w: %w", errDamaged, fmt.Errorf(format, args...))
}

// guard runs what touches bbolt's memory map, where damage shows as a panic or a fault.
func (s *state) guard(touch func() error) (err error) {
	if err := s.knownDamage(); err != nil {
		return err
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damagef("%v", cause)
		} else if errors.Is(err, bolterrors.ErrIncompatibleValue) {
			err = damagef("%w", err)
		}
		if errors.Is(err, errDamaged) {
			s.damageOnce.Do(func() {
				s.damage = fmt.Errorf("%s: %w", s.file.Name(), err)
				close(s.damaged)
			})
			err = s.damage
		}
	}()
	return touch()
}

func (s *state) knownDamage() error {
	select {
	case <-s.damaged:
		return s.damage
	default:
		return nil
	}
}

// checkHead comes before each transaction. With no sound meta page, bbolt would
// panic while it holds its locks, and could then not even be closed.
func (s *state) checkHead() error {
	// One of the two may be half written by a commit in progress.
	_, err := readBoltMeta(s.file, 0)
	if err != nil {
		_, err = readBoltMeta(s.file, s.pageSize)
	}
	if errors.Is(err, os.ErrClosed) {
		return bolterrors.ErrDatabaseNotOpen
	}
	return err
}

// explainFull says in plain words if an error comes from a lack of room.
func explainFull(err error, path string) error {
	is := func(errno syscall.Errno) bool {
		// bbolt flattens the error when it grows the file.
		return err != nil && (errors.Is(err, errno) || strings.HasSuffix(err.Error(), ": "+errno.Error()))
	}
	switch {
	case is(syscall.ENOSPC), is(syscall.EDQUOT):
		return fmt.Errorf("the disk is full, so nothing was stored in %s; free some space (%w)", path, err)
	case is(syscall.EFBIG):
		return fmt.Errorf("the disk is full or a file size limit is reached, so nothing was stored in %s; make room (%w)", path, err)
	}
	return err
}
