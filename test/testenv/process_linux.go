package testenv

import (
	"cmp"
	"syscall"

	"golang.org/x/sys/unix"
)

// endWithParent covers a test that panics or is killed.
func endWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }

// LimitFileSize stands in for a full disk in a running process, its log included. Zero lifts the limit.
func (p *Process) LimitFileSize(bytes uint64) error {
	return unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: cmp.Or(bytes, unix.RLIM_INFINITY), Max: unix.RLIM_INFINITY}, nil)
}
