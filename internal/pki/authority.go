// Package pki is the hub's certificate authority. It signs the hub's own serving
// certificate, and client certificates that say who a caller is.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/google/renameio/v2"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	authorityYears = 10
	// Edge machines often boot with a clock that is behind.
	backdate = 24 * time.Hour
)

// Authority signs certificates. Unless they are given an end, they are valid for as long as its own is.
type Authority struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// LoadOrCreate opens the authority in a file, or makes one there. Certificate and
// key share the file, so that a crash cannot leave one without the other.
func LoadOrCreate(path string) (*Authority, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		bundle, err := Generate()
		if err == nil {
			err = renameio.WriteFile(path, bundle, 0o600)
		}
		if err != nil {
			return nil, fmt.Errorf("certificate authority: %w", err)
		}
	}
	return Load(path)
}

// Load opens the authority in a file.
func Load(path string) (*Authority, error) {
	bundle, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("certificate authority: %w", err)
	}
	a, err := Parse(bundle)
	if err != nil {
		return nil, fmt.Errorf("certificate authority %s is damaged; restore it from a backup: %w", path, err)
	}
	return a, nil
}

// Parse reads what [Generate] has made.
func Parse(bundle []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(bundle, bundle)
	if err != nil {
		return nil, err
	}
	key, ok := pair.PrivateKey.(crypto.Signer)
	if !ok {
		return nil, errors.New("its key cannot sign")
	}
	return &Authority{cert: pair.Leaf, key: key}, nil
}

// Generate returns the file of a new authority.
func Generate() ([]byte, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Spokewire hub CA"},
		NotBefore:             time.Now().Add(-backdate),
		NotAfter:              time.Now().AddDate(authorityYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return append(encodeCertificate(der), keyPEM...), err
}

// CertificatePEM returns the certificate that peers must trust.
func (a *Authority) CertificatePEM() []byte { return encodeCertificate(a.cert.Raw) }

// IssueServer returns a serving certificate for host names and addresses, and its new key.
func (a *Authority) IssueServer(hosts []string) (certPEM, keyPEM []byte, err error) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "Spokewire hub"}}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return a.issue(template, x509.ExtKeyUsageServerAuth)
}

// ServerTLS returns a configuration that verifies client certificates against this authority.
func (a *Authority) ServerTLS(hosts []string, clientAuth tls.ClientAuthType) (*tls.Config, error) {
	certPEM, keyPEM, err := a.IssueServer(hosts)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: Authorities{a}.Pool(), ClientAuth: clientAuth, MinVersion: tls.VersionTLS12}, nil
}

func (a *Authority) issue(template *x509.Certificate, usage x509.ExtKeyUsage) (certPEM, keyPEM []byte, err error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, nil, err
	}
	certPEM, err = a.sign(template, usage, key.Public())
	return certPEM, keyPEM, err
}

func (a *Authority) sign(template *x509.Certificate, usage x509.ExtKeyUsage, key crypto.PublicKey) ([]byte, error) {
	if template.NotBefore = time.Now().Add(-backdate); template.NotAfter.IsZero() {
		template.NotAfter = a.cert.NotAfter
	}
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{usage}
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, key, a.key)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate: %w", err)
	}
	return encodeCertificate(der), nil
}

func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return key, keyPEM, err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der})
}
