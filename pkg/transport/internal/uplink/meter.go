package uplink

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

const (
	stallTimeout = time.Minute
	chunkBytes   = 16 << 10
	// explainTimeout is how long a protocol that closes its connection has to say why.
	explainTimeout = 250 * time.Millisecond
)

// meter watches the bytes of a connection, below TLS, where even a part of a record counts.
type meter struct {
	net.Conn
	end func(error)

	mu sync.Mutex
	// waitingSince is zero while nobody reads, as when a handler holds the reader up.
	waitingSince, lastWrite time.Time
	writing                 bool
	written                 int64
}

// reading is the state of a meter at one time.
type reading struct {
	silence, sinceWrite time.Duration
	// delivered counts the bytes that the next hop has taken, and backlog says that more are waiting.
	delivered int64
	backlog   bool
}

func newMeter(conn net.Conn, end func(error)) *meter {
	return &meter{Conn: conn, end: end, lastWrite: time.Now()}
}

func (m *meter) read() reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	queued := unacknowledged(m.Conn)
	r := reading{sinceWrite: time.Since(m.lastWrite), delivered: m.written - queued, backlog: m.writing || queued > 0}
	if !m.waitingSince.IsZero() {
		r.silence = time.Since(m.waitingSince)
	}
	return r
}

func (m *meter) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *meter) Read(p []byte) (int, error) {
	m.update(func() { m.waitingSince = time.Now() })
	defer m.update(func() { m.waitingSince = time.Time{} })
	return m.Conn.Read(p)
}

// Write fails only if the peer takes nothing for stallTimeout. No client library interrupts a write itself.
func (m *meter) Write(p []byte) (written int, err error) {
	m.update(func() { m.writing = true })
	defer m.update(func() { m.writing = false })
	for written < len(p) {
		if err := m.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
			return written, err
		}
		before := m.read().delivered
		n, err := m.Conn.Write(p[written:min(len(p), written+chunkBytes)])
		written += n
		m.update(func() { m.written, m.lastWrite = m.written+int64(n), time.Now() })
		switch {
		case err == nil:
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return written, err
		case m.read().delivered <= before:
			m.end(err)
			return written, err
		}
	}
	return written, nil
}

// Close ends the attempt as well: paho reports a lost connection only once a blocked handler has returned.
func (m *meter) Close() error {
	time.AfterFunc(explainTimeout, func() { m.end(errors.New("the connection was lost")) })
	return m.Conn.Close()
}
