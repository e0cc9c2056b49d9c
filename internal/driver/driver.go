// Package driver picks a transport by the name that a flag gives.
package driver

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/pkg/transport/nats"
)

// Name is a transport's name. It is the value of a flag.
type Name string

// The transports.
const (
	MQTT Name = "mqtt"
	NATS Name = "nats"
)

func (n *Name) String() string { return string(*n) }

// Type implements pflag.Value.
func (*Name) Type() string { return "transport" }

// Set implements pflag.Value.
func (n *Name) Set(value string) error {
	if *n = Name(value); *n != MQTT && *n != NATS {
		return fmt.Errorf("choose %s or %s", MQTT, NATS)
	}
	return nil
}

// Broker is what a configuration file says of a broker, without the credentials in it.
type Broker struct {
	Driver Name
	Host   string
	Topics transport.Topics
	// UseTLS is set by that key or by a client certificate. A CA turns TLS on as well.
	UseTLS bool
	CAFile string
	CAData []byte
	// WebSocketPath may be empty for the default.
	WebSocket     bool
	WebSocketPath string
	IdentityFile  string

	// Config is an [mqtt.Config] or a [nats.Config].
	Config   any
	certFile string
	certData []byte
}

// Files names those of a configuration.
type Files struct{ CA, Cert, Key, Identity string }

// Load reads a transport's configuration file. An empty name means MQTT.
func Load(name Name, path string) (Broker, error) {
	if name == NATS {
		c, err := nats.LoadConfig(path)
		return ofNATS(c), err
	}
	c, err := mqtt.LoadConfig(path)
	return ofMQTT(c), err
}

// For returns the broker that a hub has named to an agent.
func For(c v1alpha1.Credentials, f Files) Broker {
	if Name(c.Driver) == NATS {
		return ofNATS(nats.Config{BrokerHost: c.BrokerHost, Topics: c.Topics, IdentityFile: f.Identity}).With(f)
	}
	return ofMQTT(mqtt.Config{BrokerHost: c.BrokerHost, Topics: c.Topics, IdentityFile: f.Identity, WebSocket: c.WebSocket, WebSocketPath: c.WebSocketPath}).With(f)
}

func ofNATS(c nats.Config) Broker {
	return Broker{
		Driver: NATS, Host: c.BrokerHost, Topics: c.Topics, IdentityFile: c.IdentityFile,
		UseTLS: c.UseTLS || c.ClientCertFile != "" || len(c.ClientCertData) > 0, CAFile: c.CAFile, CAData: c.CAData,
		Config: c, certFile: c.ClientCertFile, certData: c.ClientCertData,
	}
}

func ofMQTT(c mqtt.Config) Broker {
	return Broker{
		Driver: MQTT, Host: c.BrokerHost, Topics: c.Topics, IdentityFile: c.IdentityFile,
		UseTLS: c.UseTLS || c.ClientCertFile != "" || len(c.ClientCertData) > 0, CAFile: c.CAFile, CAData: c.CAData,
		WebSocket: c.WebSocket, WebSocketPath: c.WebSocketPath,
		Config: c, certFile: c.ClientCertFile, certData: c.ClientCertData,
	}
}

// With returns the broker with other files for TLS. An empty name changes nothing.
func (b Broker) With(f Files) Broker {
	replace := func(file *string, data *[]byte, with string) {
		if with != "" {
			*file, *data = with, nil
		}
	}
	if c, isNATS := b.Config.(nats.Config); isNATS {
		replace(&c.CAFile, &c.CAData, f.CA)
		replace(&c.ClientCertFile, &c.ClientCertData, f.Cert)
		replace(&c.ClientKeyFile, &c.ClientKeyData, f.Key)
		return ofNATS(c)
	}
	c := b.Config.(mqtt.Config)
	replace(&c.CAFile, &c.CAData, f.CA)
	replace(&c.ClientCertFile, &c.ClientCertData, f.Cert)
	replace(&c.ClientKeyFile, &c.ClientKeyData, f.Key)
	return ofMQTT(c)
}

// HasTLS reports whether anything turns TLS on.
func (b Broker) HasTLS() bool { return b.UseTLS || b.CAFile != "" || len(b.CAData) > 0 }

// ClientCertificate returns it in PEM, or nil if there is none.
func (b Broker) ClientCertificate() []byte {
	if len(b.certData) > 0 {
		return b.certData
	}
	cert, _ := os.ReadFile(b.certFile) // Loading has shown that one which is named can be read.
	return cert
}

// NewClient returns a client with the configuration's credentials.
func (b Broker) NewClient(clientID string, logger *slog.Logger) (transport.Transport, error) {
	if c, isNATS := b.Config.(nats.Config); isNATS {
		return nats.New(c, nats.Options{ClientID: clientID, Logger: logger})
	}
	return mqtt.New(b.Config.(mqtt.Config), mqtt.Options{ClientID: clientID, Logger: logger})
}
