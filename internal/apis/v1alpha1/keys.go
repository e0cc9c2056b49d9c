package v1alpha1

import "time"

// HubKeys says how a rotation of the hub's CA and keys stands.
type HubKeys struct {
	Revision int64 `json:"revision"`
	// Generations has the one that serves and signs, and during a rotation its successor.
	Generations []KeyGeneration `json:"generations"`
	// CA is the PEM of all.
	CA []byte `json:"ca"`
	// Behind names the clusters that are not known to hold this revision.
	Behind []string `json:"behind,omitempty"`
}

// KeyGeneration is a CA with a signing and a sealing key.
type KeyGeneration struct {
	// Fingerprint is the SHA-256 of the CA's certificate.
	Fingerprint string    `json:"fingerprint"`
	Expires     time.Time `json:"expires"`
	// Issues means that new client certificates are its.
	Issues bool `json:"issues"`
}
