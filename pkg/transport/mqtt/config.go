package mqtt

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/internal/configfile"
	"github.com/spokewire/spokewire/pkg/transport/internal/uplink"
)

// Config is OCM's mqtt.yaml. TLS is on as soon as a CA or a client certificate is given.
type Config struct {
	// BrokerHost is host:port, without a scheme.
	BrokerHost string `json:"brokerHost"`
	Username   string `json:"username,omitempty"`
	Password   string `json:"password,omitempty"`

	// WebSocket carries MQTT in a WebSocket, through the proxy that the environment names.
	WebSocket bool `json:"webSocket,omitempty"`
	// WebSocketPath defaults to /mqtt.
	WebSocketPath string `json:"webSocketPath,omitempty"`
	// ProxyURL names an HTTP proxy to tunnel through, whatever the environment says.
	ProxyURL string `json:"proxyURL,omitempty"`

	// UseTLS turns TLS on for a broker that the system's CAs vouch for.
	UseTLS bool `json:"useTLS,omitempty"`
	// The client's files are read again for each connection, so they can be renewed in place.
	CAFile         string `json:"caFile,omitempty"`
	ClientCertFile string `json:"clientCertFile,omitempty"`
	ClientKeyFile  string `json:"clientKeyFile,omitempty"`
	// The data fields hold PEM, and win over the files.
	CAData         []byte `json:"caData,omitempty"`
	ClientCertData []byte `json:"clientCertData,omitempty"`
	ClientKeyData  []byte `json:"clientKeyData,omitempty"`

	// IdentityFile has the keys with which Spokewire's agent signs, and those of its hub. A transport does not read it.
	IdentityFile string `json:"identityFile,omitempty"`

	// KeepAlive is in seconds. It defaults to 20; 0 turns it off.
	KeepAlive *uint16 `json:"keepAlive,omitempty"`
	// DialTimeout bounds an attempt to connect. By default one may take a minute, but not 5 s of silence.
	DialTimeout *metav1.Duration `json:"dialTimeout,omitempty"`
	// PubQoS and SubQoS default to 1. A 2 counts as 1: receivers drop repeats themselves.
	PubQoS *uint8 `json:"pubQoS,omitempty"`
	SubQoS *uint8 `json:"subQoS,omitempty"`

	Topics transport.Topics `json:"topics"`
}

var verbatimKeys = []string{"username", "password"}

// LoadConfig reads and checks an mqtt.yaml, in YAML or JSON. Paths in it are
// relative to the file. As in OCM, unknown keys are ignored.
func LoadConfig(path string) (Config, error) {
	var c Config
	err := configfile.Load(path, &c, verbatimKeys, func() error {
		configfile.Resolve(path, &c.IdentityFile, &c.CAFile, &c.ClientCertFile, &c.ClientKeyFile)
		_, tlsErr := c.tlsConfig()
		return errors.Join(c.validate(), c.Topics.Validate(), tlsErr)
	})
	if err != nil {
		return Config{}, err
	}
	return c, nil
}

func (c Config) validate() error {
	if err := configfile.CheckBrokerHost(c.BrokerHost); err != nil {
		return err
	}
	if (c.PubQoS != nil && *c.PubQoS > 2) || (c.SubQoS != nil && *c.SubQoS > 2) {
		return errors.New("pubQoS and subQoS must be 0, 1 or 2")
	}
	if c.WebSocketPath != "" {
		if !c.WebSocket {
			return errors.New("webSocketPath needs webSocket: true")
		}
		if _, err := url.ParseRequestURI(c.WebSocketPath); err != nil || !strings.HasPrefix(c.WebSocketPath, "/") {
			return errors.New("webSocketPath must be a path, such as /mqtt")
		}
	}
	if _, err := uplink.ParseProxy(c.ProxyURL); err != nil && c.ProxyURL != "" {
		return fmt.Errorf("proxyURL: %w", err)
	}
	return nil
}

func qos(configured *uint8) byte {
	if configured == nil {
		return 1
	}
	return min(*configured, 1)
}

// tlsConfig returns nil if TLS is off.
func (c Config) tlsConfig() (*tls.Config, error) {
	return configfile.TLS{
		BrokerHost: c.BrokerHost, UseTLS: c.UseTLS,
		CAFile: c.CAFile, ClientCertFile: c.ClientCertFile, ClientKeyFile: c.ClientKeyFile,
		CAData: c.CAData, ClientCertData: c.ClientCertData, ClientKeyData: c.ClientKeyData,
	}.Config()
}
