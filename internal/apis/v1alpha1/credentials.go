package v1alpha1

import (
	"time"

	"github.com/spokewire/spokewire/pkg/transport"
)

// AwaitKeysParameter is for the POST of a cluster. It keeps everything from it until it has credentials.
const AwaitKeysParameter = "awaitKeys"

// PublicKeys are those of a hub or an agent.
type PublicKeys struct {
	// Signing is an Ed25519 key, and Sealing an uncompressed point of P-256.
	Signing []byte `json:"signing"`
	Sealing []byte `json:"sealing"`
}

// CredentialsRequest asks for what a cluster's agent needs to reach the broker.
type CredentialsRequest struct {
	// CertificateRequest is PEM. Only its public key is used.
	CertificateRequest []byte `json:"certificateRequest"`
	// Keys is absent for an agent that cannot sign, such as OCM's.
	Keys *PublicKeys `json:"keys,omitempty"`
	// WebSocket has a hub refuse whose broker cannot be reached that way.
	WebSocket bool `json:"webSocket,omitempty"`
}

// JoinRequest is a CredentialsRequest that an agent makes for itself.
type JoinRequest struct {
	CredentialsRequest
	Secret  string `json:"secret"`
	Cluster string `json:"cluster"`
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
	// Grant is there if the request had keys.
	Grant *Grant `json:"grant,omitempty"`
}

// Grant is what an agent pins of its hub. A renewal replaces it.
type Grant struct {
	Cluster string `json:"cluster"`
	Source  string `json:"source"`
	// Enrolment is in every signature. It is new after a revocation, and for another cluster of the name.
	Enrolment string `json:"enrolment"`
	// API is the hub's URL.
	API string `json:"api"`
	// HubKeys and HubCA have two generations during a rotation, each step of which has a KeysRevision of its own.
	HubKeys      []PublicKeys `json:"hubKeys"`
	HubCA        []byte       `json:"hubCA"`
	KeysRevision int64        `json:"keysRevision"`
	// EmbeddedBroker means that HubCA vouches for the broker too.
	EmbeddedBroker bool `json:"embeddedBroker,omitempty"`
	// Certificate and its Validity are absent if the broker has no TLS.
	Certificate []byte `json:"certificate,omitempty"`
	Validity
}

// Validity is that of an agent's certificate. Zero means that there is none.
type Validity struct {
	RenewAt time.Time `json:"renewAt,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

// IsDue reports whether it is time for a new certificate.
func (v Validity) IsDue(now time.Time) bool { return !v.RenewAt.IsZero() && !now.Before(v.RenewAt) }

// HasExpired reports whether the certificate has ended.
func (v Validity) HasExpired(now time.Time) bool { return !v.Expires.IsZero() && now.After(v.Expires) }

// Readmission lets an agent renew a certificate that has expired.
type Readmission struct {
	Seconds int64 `json:"seconds"`
}
