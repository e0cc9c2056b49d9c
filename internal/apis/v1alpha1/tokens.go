package v1alpha1

import "time"

// TokenRequest asks for a join token.
type TokenRequest struct {
	// Cluster is empty to let the agent choose a name that is new.
	Cluster string `json:"cluster,omitempty"`
	// Labels are for a cluster that the token adds.
	Labels  map[string]string `json:"labels,omitempty"`
	Seconds int64             `json:"seconds"`
	// API replaces the hub's advertised URL in the token.
	API       string `json:"api,omitempty"`
	WebSocket bool   `json:"webSocket,omitempty"`
}

// TokenState says whether a join token can be used.
type TokenState string

// The states of a join token.
const (
	TokenUnused  TokenState = "Unused"
	TokenUsed    TokenState = "Used"
	TokenExpired TokenState = "Expired"
	TokenRevoked TokenState = "Revoked"
)

// Token describes a join token.
type Token struct {
	ID    string     `json:"id"`
	State TokenState `json:"state"`
	// Cluster is the one that it is for, or that has used it.
	Cluster string    `json:"cluster,omitempty"`
	Creator string    `json:"creator"`
	Expires time.Time `json:"expires"`
	// Token and API are there only in the answer to a TokenRequest.
	Token string `json:"token,omitempty"`
	API   string `json:"api,omitempty"`
}
