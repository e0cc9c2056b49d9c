// Package identity is an enrolled agent's side of trust: its keys, what it has pinned of its hub,
// joining with a token, and renewal.
//
// The folder that an operator has copied to the site is never written to. What is newer lives in the state directory.
package identity

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/durable"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/internal/trust"
)

// FileName is that of a [File], beside mqtt.yaml and in the state directory.
const FileName = "identity.json"

const format = 1

// File holds an agent's private keys and its grant.
type File struct {
	Format int    `json:"format"`
	Seed   []byte `json:"seed"`
	// TLSKey is PEM.
	TLSKey []byte         `json:"tlsKey"`
	Grant  v1alpha1.Grant `json:"grant,omitzero"`
	// Token is the hash of the one that the agent has joined with, and Broker is what it was told then.
	Token  string                `json:"token,omitempty"`
	Broker *v1alpha1.Credentials `json:"broker,omitempty"`
}

// NewFile makes keys, which have no grant yet.
func NewFile() (File, error) {
	tlsKey, err := pki.NewKey()
	return File{Format: format, Seed: trust.NewSeed(), TLSKey: tlsKey}, err
}

// Request returns the public halves of the keys.
func (f File) Request() (v1alpha1.CredentialsRequest, error) {
	keys, err := trust.KeysFrom(f.Seed)
	if err != nil {
		return v1alpha1.CredentialsRequest{}, err
	}
	request, err := pki.NewRequest(f.TLSKey)
	return v1alpha1.CredentialsRequest{CertificateRequest: request, Keys: &keys.Public}, err
}

// Encode returns the file's content.
func (f File) Encode() []byte {
	text, _ := json.MarshalIndent(f, "", "  ") // Its times are from JSON or the clock.
	return append(text, '\n')
}

// readFile never quotes the content.
func readFile(path string) (f File, _ error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return f, err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data); err == nil {
		err = json.Unmarshal(data, &f)
	}
	if f.Format > format {
		return File{}, fmt.Errorf("%s: format %d is newer than this agent reads (%d); upgrade the agent", path, f.Format, format)
	}
	if _, keysErr := f.Request(); err != nil || keysErr != nil || f.Format < 1 {
		return File{}, fmt.Errorf("%s is %w", path, errDamaged)
	}
	return f, nil
}

var errDamaged = errors.New("damaged")

// readEnrolled is readFile for one that must have a grant.
func readEnrolled(path string) (File, error) {
	f, err := readFile(path)
	if err == nil && checkGrant(f.Grant) != nil {
		return File{}, fmt.Errorf("%s is %w", path, errDamaged)
	}
	return f, err
}

func checkGrant(g v1alpha1.Grant) error {
	if g.Cluster == "" || g.Source == "" || g.Enrolment == "" || len(g.HubKeys) == 0 ||
		slices.ContainsFunc(g.HubKeys, func(keys v1alpha1.PublicKeys) bool { return trust.Check(keys) != nil }) {
		return errors.New("the grant is incomplete")
	}
	return nil
}

// keep writes a file unless it has that content, so that a full disk does not keep an agent from starting.
func keep(path string, content []byte) error {
	if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, content) {
		return nil
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, content, 0o600, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600)); err != nil {
		return err
	}
	return durable.Sync(dir)
}
