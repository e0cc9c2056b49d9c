// Package driver picks a transport by the name that a flag gives.
package driver

import (
	"fmt"
	"log/slog"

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
	// NewClient returns a client with the file's credentials.
	NewClient func(clientID string, logger *slog.Logger) (transport.Transport, error)
}

// Load reads a transport's configuration file. An empty name means MQTT.
func Load(name Name, path string) (Broker, error) {
	if name == NATS {
		c, err := nats.LoadConfig(path)
		return Broker{
			Driver: NATS, Host: c.BrokerHost, Topics: c.Topics,
			UseTLS: c.UseTLS || c.ClientCertFile != "" || len(c.ClientCertData) > 0, CAFile: c.CAFile, CAData: c.CAData,
			NewClient: func(clientID string, logger *slog.Logger) (transport.Transport, error) {
				return nats.New(c, nats.Options{ClientID: clientID, Logger: logger})
			},
		}, err
	}
	c, err := mqtt.LoadConfig(path)
	return Broker{
		Driver: MQTT, Host: c.BrokerHost, Topics: c.Topics,
		UseTLS: c.UseTLS || c.ClientCertFile != "" || len(c.ClientCertData) > 0, CAFile: c.CAFile, CAData: c.CAData,
		WebSocket: c.WebSocket, WebSocketPath: c.WebSocketPath,
		NewClient: func(clientID string, logger *slog.Logger) (transport.Transport, error) {
			return mqtt.New(c, mqtt.Options{ClientID: clientID, Logger: logger})
		},
	}, err
}
