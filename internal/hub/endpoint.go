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
	if _, err := e.advertised(e.Listen); err != nil {
		return nil, "", err
	}
	if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", e.Listen); err != nil {
		return nil, "", err
	}
	advertised, err = e.advertised(listener.Addr().String())
	return listener, advertised, err
}

// advertised returns where clients find a server that is bound to an address.
func (e Endpoint) advertised(bound string) (string, error) {
	host, _, err := net.SplitHostPort(e.Listen)
	if err != nil {
		return "", err
	}
	if _, _, err := net.SplitHostPort(e.Advertise); err == nil {
		return e.Advertise, nil
	} else if e.Advertise != "" {
		host = e.Advertise
	} else if host == "" || net.ParseIP(host).IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			return "", fmt.Errorf("cannot tell this machine's name; give an address to advertise: %w", err)
		}
	}
	_, port, err := net.SplitHostPort(bound)
	return net.JoinHostPort(host, port), err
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
