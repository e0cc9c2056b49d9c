package uplink

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

const maxProxyAnswerBytes = 64 << 10

// ParseProxy reads the URL of an HTTP proxy. Its error never repeats the URL, which may hold a password.
func ParseProxy(text string) (*url.URL, error) {
	proxy, err := url.Parse(text)
	if err != nil || (proxy.Scheme != "http" && proxy.Scheme != "https") || proxy.Hostname() == "" || len(proxy.Path) > 1 || strings.ContainsAny(text, "#?") {
		return nil, errors.New("it must be http://[USER:PASSWORD@]HOST[:PORT] or the same with https, with any punctuation in the password percent-encoded")
	}
	return proxy, nil
}

func proxyAddress(proxy *url.URL) string {
	port := "80"
	if proxy.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), port))
}

// tunnel asks the proxy on conn for a connection to address, on which the client must speak first.
// net/http's own would show the broker's client certificate to the proxy, and not tunnel plain WebSocket.
func tunnel(ctx context.Context, conn net.Conn, proxy *url.URL, address string) (net.Conn, error) {
	if proxy.Scheme == "https" {
		secure := tls.Client(conn, &tls.Config{ServerName: proxy.Hostname(), MinVersion: tls.VersionTLS12})
		if err := secure.HandshakeContext(ctx); err != nil {
			return nil, err
		}
		conn = secure
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if proxy.User != nil {
		password, _ := proxy.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxProxyAnswerBytes)), request) //nolint:bodyclose // The body is the tunnel.
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusProxyAuthRequired:
		return nil, errors.New("it wants a user and a password that it knows; put them in its URL")
	case response.StatusCode/100 != 2:
		return nil, fmt.Errorf("it answers CONNECT %s with %.80q", address, response.Status)
	}
	return conn, nil
}
