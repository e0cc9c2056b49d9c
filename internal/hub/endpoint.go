package hub

import (
	"context"
	"fmt"
	"net"
	"os"
)

// Endpoint is where a server listens, and where its clients find it.
type Endpoint struct {
	Listen string
	// Advertise is HOST or HOST:PORT. It defaults to Listen, with this machine's name in place of a wildcard.
	Advertise string
}

func (e Endpoint) listen(ctx context.Context) (listener net.Listener, advertised string, err error) {
	host, _, err := net.SplitHostPort(e.Listen)
	if err != nil {
		return nil, "", err
	}
	if e.Advertise != "" {
		host = e.Advertise
	} else if host == "" || net.ParseIP(host).IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			return nil, "", fmt.Errorf("cannot tell this machine's name; give an address to advertise: %w", err)
		}
	}
	if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", e.Listen); err != nil {
		return nil, "", err
	}
	if _, _, err := net.SplitHostPort(e.Advertise); err == nil {
		return listener, e.Advertise, nil
	}
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return listener, net.JoinHostPort(host, port), err
}

// servedHosts lists the names for a serving certificate.
func servedHosts(listener net.Listener, advertised string) []string {
	hosts := []string{"localhost", "127.0.0.1", "::1"}
	for _, address := range []string{advertised, listener.Addr().String()} {
		if host, _, err := net.SplitHostPort(address); err == nil && !net.ParseIP(host).IsUnspecified() {
			hosts = append(hosts, host)
		}
	}
	return hosts
}
