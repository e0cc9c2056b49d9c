package v1alpha1

import "github.com/spokewire/spokewire/pkg/transport"

// CredentialsRequest asks for what a cluster's agent needs to reach the broker.
type CredentialsRequest struct {
	// CertificateRequest is PEM. Only its public key is used.
	CertificateRequest []byte `json:"certificateRequest"`
}

// Credentials is the answer to a CredentialsRequest.
type Credentials struct {
	// Driver is mqtt or nats. A hub that leaves it out means mqtt.
	Driver string `json:"driver,omitempty"`
	// WebSocket and WebSocketPath are set if the hub itself reaches its broker that way.
	WebSocket     bool   `json:"webSocket,omitempty"`
	WebSocketPath string `json:"webSocketPath,omitempty"`

	BrokerHost string           `json:"brokerHost"`
	Topics     transport.Topics `json:"topics"`
	// BrokerCA and Certificate are PEM. Each is absent where the broker has no use for it.
	BrokerCA    []byte `json:"brokerCA,omitempty"`
	Certificate []byte `json:"certificate,omitempty"`
	// External means that the broker is not the hub's own, and decides for itself whom it lets in.
	External bool `json:"external,omitempty"`
}
