package agent

import "golang.org/x/sys/unix"

// dropPages lets go of the pages of the file that were read. The next read finds them in the page cache, if there was room.
func (s *state) dropPages() {
	_ = s.view(func(t *stateTx) error { // A transaction keeps the map in its place.
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, s.db.Info().Data, uintptr(t.tx.Size()), unix.MADV_DONTNEED) //nolint:gosec // A size is not negative.
		return nil
	})
}
