package broker

import (
	"net"

	"golang.org/x/sys/unix"
)

// limitUnsent makes a write return as the peer takes bytes. Linux otherwise wakes a writer only when
// a third of a buffer of megabytes has drained, and a thin link that works would pass for stalled.
func limitUnsent(conn *net.TCPConn) {
	const unsentBytes = 16 << 10
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
		})
	}
}

// hasHungUp reports whether the peer has closed its side, even if there is still something to read.
func hasHungUp(conn net.Conn) bool {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return false
	}
	state := []unix.PollFd{{Events: unix.POLLRDHUP}}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			state[0].Fd = int32(fd) //nolint:gosec // A descriptor is a C int.
			_, _ = unix.Poll(state, 0)
		})
	}
	return state[0].Revents&unix.POLLRDHUP != 0
}
