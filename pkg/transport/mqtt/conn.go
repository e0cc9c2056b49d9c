package mqtt

import (
	"bufio"
	"context"
	"net"
	"sync"

	"github.com/eclipse/paho.golang/paho/log"
)

// packetConn adapts a connection to paho, which locks it around each packet and
// writes the packet in pieces. It joins the pieces, so that a small packet is one TLS record.
type packetConn struct {
	net.Conn
	mu     sync.Mutex
	reader *bufio.Reader
	writer *bufio.Writer
}

func newPacketConn(conn net.Conn) *packetConn {
	return &packetConn{Conn: conn, reader: bufio.NewReader(conn), writer: bufio.NewWriter(conn)}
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

// noPinger turns off paho's pinger, which counts whole packets and so takes a long download for silence.
type noPinger struct{}

func (noPinger) Run(context.Context, net.Conn, uint16) error { return nil }
func (noPinger) PacketSent()                                 {}
func (noPinger) PacketReceived()                             {}
func (noPinger) PingResp()                                   {}
func (noPinger) SetDebug(log.Logger)                         {}
