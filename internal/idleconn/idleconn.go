// Package idleconn times out a connection only when no byte moves, so that a
// large packet on a thin link is not taken for a dead peer.
package idleconn

import (
	"net"
	"slices"
	"time"
)

const chunkBytes = 16 << 10

// Reader fails when nothing arrives for Timeout. With no Timeout it sets no deadline.
type Reader struct {
	Conn    net.Conn
	Timeout time.Duration
}

func (r *Reader) Read(p []byte) (int, error) {
	if r.Timeout > 0 {
		if err := r.Conn.SetReadDeadline(time.Now().Add(r.Timeout)); err != nil {
			return 0, err
		}
	}
	return r.Conn.Read(p)
}

// Writer fails when the peer takes less than 16 KiB in Timeout.
type Writer struct {
	Conn    net.Conn
	Timeout time.Duration
}

func (w Writer) Write(p []byte) (int, error) {
	written := 0
	for chunk := range slices.Chunk(p, chunkBytes) {
		if err := w.Conn.SetWriteDeadline(time.Now().Add(w.Timeout)); err != nil {
			return written, err
		}
		n, err := w.Conn.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
