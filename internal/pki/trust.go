package pki

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// Authorities are those that a hub trusts.
type Authorities []*Authority

// PEM returns their certificates.
func (as Authorities) PEM() (bundle []byte) {
	for _, a := range as {
		bundle = append(bundle, a.CertificatePEM()...)
	}
	return bundle
}

// Pool returns their certificates for TLS.
func (as Authorities) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, a := range as {
		pool.AddCert(a.cert)
	}
	return pool
}

// Include reports whether a certificate that TLS has verified, perhaps long ago, is from one of them.
func (as Authorities) Include(verified *x509.Certificate) bool {
	return slices.ContainsFunc(as, func(a *Authority) bool { return bytes.Equal(a.cert.SubjectKeyId, verified.AuthorityKeyId) })
}

// Vouch reports whether a client certificate in PEM is valid now, and for a subject.
func (as Authorities) Vouch(certPEM []byte, s Subject) bool {
	certs, err := certutil.ParseCertsPEM(certPEM)
	if err == nil {
		_, err = certs[0].Verify(x509.VerifyOptions{Roots: as.Pool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	}
	return err == nil && SubjectOf(certs[0]) == s
}

// Expires returns the end of the authority, which no certificate of its outlasts.
func (a *Authority) Expires() time.Time { return a.cert.NotAfter }

// Pin returns the SHA-256 of the authority's certificate.
func (a *Authority) Pin() []byte { return pinOf(a.cert) }

func pinOf(cert *x509.Certificate) []byte {
	sum := sha256.Sum256(cert.Raw)
	return sum[:]
}

// PinsOf returns those of a bundle in PEM.
func PinsOf(bundle []byte) (pins [][]byte, _ error) {
	certs, err := certutil.ParseCertsPEM(bundle)
	for _, cert := range certs {
		pins = append(pins, pinOf(cert))
	}
	return pins, err
}

// ErrNotPinned means that a server is not the hub that was expected.
var ErrNotPinned = errors.New("the server's certificate is not from the hub's CA: it is another hub, something in between opens TLS, or the hub has retired that CA")

// PinnedTLS trusts only a server that shows one of the CAs, and a serving certificate from
// it. The name does not matter, since such a CA certifies no server but its hub.
func PinnedTLS(pins [][]byte) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, //nolint:gosec // VerifyConnection does it.
		VerifyConnection: func(state tls.ConnectionState) error {
			roots := x509.NewCertPool()
			for _, cert := range state.PeerCertificates {
				if slices.ContainsFunc(pins, func(pin []byte) bool { return bytes.Equal(pin, pinOf(cert)) }) {
					roots.AddCert(cert)
				}
			}
			_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: roots})
			if errors.As(err, new(x509.UnknownAuthorityError)) {
				return ErrNotPinned
			}
			return err
		},
	}
}
