package mqtt

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/spokewire/spokewire/internal/wsconn"
	"github.com/spokewire/spokewire/pkg/transport/internal/uplink"
)

const defaultWebSocketPath = "/mqtt"

// dial stacks up what is configured of TCP, a proxy's tunnel, TLS and WebSocket.
func (c Config) dial(a *uplink.Attempt) (net.Conn, error) {
	tlsConfig, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	scheme, usualPort := "http", ":80"
	if tlsConfig != nil {
		scheme, usualPort = "https", ":443"
	}
	proxy, err := c.proxy(scheme)
	if err != nil {
		return nil, err
	}
	conn, err := a.Dial(c.BrokerHost, proxy)
	if err != nil {
		return nil, err
	}
	if tlsConfig != nil {
		secure := tls.Client(conn, tlsConfig)
		if err := secure.HandshakeContext(a.Context()); err != nil {
			return nil, fmt.Errorf("TLS handshake: %w", err)
		}
		conn = secure
	}
	if !c.WebSocket {
		return conn, nil
	}
	return wsconn.Client(a.Context(), conn, strings.TrimSuffix(c.BrokerHost, usualPort), cmp.Or(c.WebSocketPath, defaultWebSocketPath))
}

// proxy returns nil for none. The environment's is for web traffic, so plain MQTT passes it by.
func (c Config) proxy(scheme string) (*url.URL, error) {
	if c.ProxyURL != "" {
		return uplink.ParseProxy(c.ProxyURL)
	}
	if !c.WebSocket {
		return nil, nil
	}
	// httpproxy takes a value that it cannot parse for none, so it is asked only whether NO_PROXY applies.
	env := httpproxy.FromEnvironment()
	text := map[string]string{"http": env.HTTPProxy, "https": env.HTTPSProxy}[scheme]
	const placeholder = "http://proxy.invalid"
	env.HTTPProxy, env.HTTPSProxy = placeholder, placeholder
	if applies, err := env.ProxyFunc()(&url.URL{Scheme: scheme, Host: c.BrokerHost}); text == "" || applies == nil {
		return nil, err
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	proxy, err := uplink.ParseProxy(text)
	if err != nil {
		return nil, fmt.Errorf("%s_PROXY: %w", strings.ToUpper(scheme), err)
	}
	return proxy, nil
}
