// Package wsconn carries MQTT's byte stream in a WebSocket, on a connection that is open already.
package wsconn

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/coder/websocket"
)

const (
	subprotocol     = "mqtt"
	maxRequestBytes = 16 << 10
	readBytes       = 4 << 10
)

// stream reads and writes messages. Deadlines and Close go straight to the connection below:
// the library's deadlines do not fail as a socket's do, and its Close waits for the peer.
type stream struct {
	net.Conn
	socket   *websocket.Conn
	messages io.ReadWriter
}

func newStream(ctx context.Context, conn net.Conn, socket *websocket.Conn) net.Conn {
	return &stream{conn, socket, websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary)}
}

// Read takes little at a time: the library waits until p is full, and a deadline must see progress.
func (s *stream) Read(p []byte) (int, error) { return s.messages.Read(p[:min(len(p), readBytes)]) }

func (s *stream) Write(p []byte) (int, error) { return s.messages.Write(p) }

func (s *stream) Close() error {
	err := s.Conn.Close()
	_ = s.socket.CloseNow()
	return err
}

// Client opens a WebSocket to host and path on conn. Any TLS is conn's business.
func Client(ctx context.Context, conn net.Conn, host, path string) (net.Conn, error) {
	client := &http.Client{
		Transport:     &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	defer client.CloseIdleConnections()
	options := &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{subprotocol}}
	socket, _, err := websocket.Dial(ctx, "ws://"+host+path, options) //nolint:bodyclose // The library does.
	if err != nil {
		return nil, err
	}
	return newStream(ctx, conn, socket), nil
}

// Server answers the HTTP request on conn, whatever its path. The reader holds what has been read of conn.
func Server(ctx context.Context, conn net.Conn, reader *bufio.Reader) (net.Conn, error) {
	request, err := http.ReadRequest(bufio.NewReader(io.LimitReader(reader, maxRequestBytes)))
	if err != nil {
		return nil, fmt.Errorf("it speaks neither MQTT nor HTTP: %w", err)
	}
	response := &responseWriter{conn: conn, header: http.Header{}}
	socket, err := websocket.Accept(response, request, &websocket.AcceptOptions{Subprotocols: []string{subprotocol}})
	if err != nil {
		return nil, err
	}
	return newStream(ctx, conn, socket), nil
}

// responseWriter is as much of an HTTP server as one upgrade needs. A failed write shows at the next read.
type responseWriter struct {
	conn   net.Conn
	header http.Header
}

func (w *responseWriter) Header() http.Header         { return w.header }
func (w *responseWriter) Write(p []byte) (int, error) { return w.conn.Write(p) }

func (w *responseWriter) WriteHeader(status int) {
	buffer := bufio.NewWriter(w.conn)
	fmt.Fprintf(buffer, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = w.header.Write(buffer)
	_, _ = buffer.WriteString("\r\n")
	_ = buffer.Flush()
}

func (w *responseWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return w.conn, bufio.NewReadWriter(bufio.NewReader(w.conn), bufio.NewWriter(w.conn)), nil
}
