// Package trust lets a hub and an enrolled agent talk through a broker that neither trusts.
//
// Every event carries a detached JWS over its attributes, its payload, its address and the
// enrolment. What tells of a Secret's values travels in a JWE. Nothing here notices an event that is
// dropped, delayed or repeated: versions and sequence IDs do that.
package trust

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/go-jose/go-jose/v4"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

const seedBytes = 32

// Keys are a peer's private keys. They are safe for concurrent use.
type Keys struct {
	Public  v1alpha1.PublicKeys
	signer  jose.Signer
	sealing *ecdsa.PrivateKey
	// redaction keys the tokens that stand for sealed values.
	redaction []byte
}

// NewSeed returns the secret from which [KeysFrom] makes new keys.
func NewSeed() []byte {
	seed := make([]byte, seedBytes)
	_, _ = rand.Read(seed) // It never fails.
	return seed
}

// KeysFrom derives a key for each purpose from a seed.
func KeysFrom(seed []byte) (*Keys, error) {
	if len(seed) < seedBytes {
		return nil, fmt.Errorf("a seed needs %d bytes", seedBytes)
	}
	signingSeed, signingErr := hkdf.Key(sha256.New, seed, nil, "spokewire signing", seedBytes)
	scalar, sealingErr := hkdf.Key(sha256.New, seed, nil, "spokewire sealing", seedBytes)
	redaction, redactionErr := hkdf.Key(sha256.New, seed, nil, "spokewire redaction", seedBytes)
	if err := errors.Join(signingErr, sealingErr, redactionErr); err != nil {
		return nil, err
	}
	sealing, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar)
	if err != nil {
		return nil, err
	}
	signing := ed25519.NewKeyFromSeed(signingSeed)
	k := &Keys{Public: v1alpha1.PublicKeys{Signing: signing.Public().(ed25519.PublicKey)}, sealing: sealing, redaction: redaction}
	if k.Public.Sealing, err = sealing.PublicKey.Bytes(); err != nil {
		return nil, err
	}
	k.signer, err = jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: signing}, nil)
	return k, err
}

// Check fails unless both keys can be used.
func Check(keys v1alpha1.PublicKeys) error {
	if len(keys.Signing) != ed25519.PublicKeySize {
		return errors.New("the signing key is not an Ed25519 key")
	}
	if _, err := sealingKey(keys); err != nil {
		return fmt.Errorf("the sealing key: %w", err)
	}
	return nil
}

func sealingKey(keys v1alpha1.PublicKeys) (*ecdsa.PublicKey, error) {
	return ecdsa.ParseUncompressedPublicKey(elliptic.P256(), keys.Sealing)
}
