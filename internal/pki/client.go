package pki

import (
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Role keeps the two kinds of client apart: neither is let in at the other's door.
type Role string

const (
	// Admin may use the API.
	Admin Role = "spokewire:admins"
	// Cluster may use the broker, as the cluster that it names.
	Cluster Role = "spokewire:clusters"
)

var errBadRequest = errors.New("not a valid certificate request in PEM")

// Subject is whom a client certificate is for.
type Subject struct {
	Role Role
	Name string
	// UID ties a certificate to one enrolment of one Cluster object, and not to a later one of that name.
	UID string
}

// SubjectOf reads a verified certificate.
func SubjectOf(cert *x509.Certificate) Subject {
	s := Subject{Name: cert.Subject.CommonName, UID: cert.Subject.SerialNumber}
	if len(cert.Subject.Organization) == 1 {
		s.Role = Role(cert.Subject.Organization[0])
	}
	return s
}

func (s Subject) template() *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: s.Name, Organization: []string{string(s.Role)}, SerialNumber: s.UID}}
}

// IssueClient returns a client certificate and its new key.
func (a *Authority) IssueClient(s Subject) (certPEM, keyPEM []byte, err error) {
	return a.issue(s.template(), x509.ExtKeyUsageClientAuth)
}

// NewKey returns a key in PEM.
func NewKey() ([]byte, error) {
	_, keyPEM, err := newKey()
	return keyPEM, err
}

// NewRequest returns a request to certify a key, which stays with the caller.
func NewRequest(keyPEM []byte) ([]byte, error) {
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return nil, err
	}
	return certutil.MakeCSRFromTemplate(key, &x509.CertificateRequest{})
}

// ReadRequest returns the key in a request. Everything else in it is ignored.
func ReadRequest(requestPEM []byte) (crypto.PublicKey, error) {
	block, _ := pem.Decode(requestPEM)
	if block == nil {
		return nil, errBadRequest
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err == nil {
		err = request.CheckSignature()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	return request.PublicKey, nil
}

// Certify returns a client certificate for a key. The zero time stands for the authority's own end.
func (a *Authority) Certify(key crypto.PublicKey, s Subject, until time.Time) ([]byte, error) {
	template := s.template()
	template.NotAfter = until
	return a.sign(template, x509.ExtKeyUsageClientAuth, key)
}
