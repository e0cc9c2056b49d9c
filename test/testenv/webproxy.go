package testenv

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// ProxiedHost is a name that only a web proxy from NewWebProxy resolves. Go never proxies loopback names.
const ProxiedHost = "broker.spokewire.invalid"

// NewWebProxy returns the host:port of an HTTP proxy that wants the credentials "user:password",
// and tunnels only to ProxiedHost, which it finds on loopback.
func NewWebProxy(tb testing.TB, credentials string) string {
	tb.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(credentials)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		port, known := strings.CutPrefix(r.Host, ProxiedHost+":")
		if r.Method != http.MethodConnect || !known {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		target, err := new(net.Dialer).DialContext(r.Context(), "tcp", net.JoinHostPort("127.0.0.1", port))
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer target.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
		go func() {
			defer target.Close()
			_, _ = io.Copy(target, client)
		}()
		_, _ = io.Copy(client, target)
	}))
	tb.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
