package mqtt

import (
	"bufio"
	"net"
	"sync"
	"time"

	"github.com/spokewire/spokewire/internal/idleconn"
)

const stallTimeout = time.Minute

// packetConn adapts a connection to paho, which locks it around each packet and
// writes the packet in pieces. It joins the pieces, so that a small packet is one
// TLS record, and bounds writes, which paho never interrupts.
type packetConn struct {
	net.Conn
	mu     sync.Mutex
	reader *bufio.Reader
	writer *bufio.Writer
}

func newPacketConn(conn net.Conn) *packetConn {
	return &packetConn{Conn: conn, reader: bufio.NewReader(conn), writer: bufio.NewWriter(idleconn.Writer{Conn: conn, Timeout: stallTimeout})}
}

func (c *packetConn) Read(p []byte) (int, error)  { return c.reader.Read(p) }
func (c *packetConn) Write(p []byte) (int, error) { return c.writer.Write(p) }
func (c *packetConn) Lock()                       { c.mu.Lock() }

// Unlock sends the packet. If that fails it closes the connection, which paho's reader notices.
func (c *packetConn) Unlock() {
	defer c.mu.Unlock()
	if c.writer.Flush() != nil {
		_ = c.Close()
	}
}
