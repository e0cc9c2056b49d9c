package testenv

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/spokewire/spokewire/internal/pki"
)

// The files that newAuthority writes.
const (
	caFile         = "ca.crt"
	serverCertFile = "server.crt"
	serverKeyFile  = "server.key"
)

// newAuthority makes a CA in dir, with a serving certificate for loopback.
func newAuthority(dir string) (*pki.Authority, error) {
	authority, err := pki.LoadOrCreate(filepath.Join(dir, "ca.pem"))
	if err != nil {
		return nil, err
	}
	cert, key, err := authority.IssueServer([]string{"127.0.0.1"})
	return authority, errors.Join(err,
		os.WriteFile(filepath.Join(dir, caFile), authority.CertificatePEM(), 0o600),
		os.WriteFile(filepath.Join(dir, serverCertFile), cert, 0o600),
		os.WriteFile(filepath.Join(dir, serverKeyFile), key, 0o600))
}
