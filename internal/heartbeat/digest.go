package heartbeat

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
)

// Digest sums up the last status of each live bundle that a source has on a cluster. It is
// the XOR of one [Term] for each, so either side keeps it up to date in constant time.
type Digest [16]byte

// Term is one bundle's part of a digest.
func Term(id string, version int32, statusHash string) Digest {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%d\x00%s", id, version, statusHash))
	return Digest(sum[:len(Digest{})])
}

// Toggle adds a term, or takes it out again.
func (d Digest) Toggle(term Digest) Digest {
	subtle.XORBytes(d[:], d[:], term[:])
	return d
}

// MarshalText writes a digest in hexadecimal.
func (d Digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }

// UnmarshalText undoes MarshalText.
func (d *Digest) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(d)) {
		return fmt.Errorf("a digest has %d hexadecimal digits", hex.EncodedLen(len(d)))
	}
	_, err := hex.Decode(d[:], text)
	return err
}
