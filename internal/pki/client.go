package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"

	certutil "k8s.io/client-go/util/cert"
)

// Role keeps the two kinds of client apart: neither is let in at the other's door.
type Role string

const (
	// Admin may use the API.
	Admin Role = "spokewire:admins"
	// Cluster may use the broker, as the cluster that it names.
	Cluster Role = "spokewire:clusters"
)

// ErrBadRequest means that a certificate request cannot be signed.
var ErrBadRequest = errors.New("not a valid certificate request in PEM")

// Subject is whom a client certificate is for.
type Subject struct {
	Role Role
	Name string
	// UID ties a certificate to one Cluster object, and not to a later one of that name.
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

// NewRequest makes a key, which stays with the caller, and a request to certify it.
func NewRequest() (requestPEM, keyPEM []byte, err error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, nil, err
	}
	requestPEM, err = certutil.MakeCSRFromTemplate(key, &x509.CertificateRequest{})
	return requestPEM, keyPEM, err
}

// SignRequest certifies the key in a request. Everything else in the request is ignored.
func (a *Authority) SignRequest(requestPEM []byte, s Subject) ([]byte, error) {
	block, _ := pem.Decode(requestPEM)
	if block == nil {
		return nil, ErrBadRequest
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err == nil {
		err = request.CheckSignature()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadRequest, err)
	}
	return a.sign(s.template(), x509.ExtKeyUsageClientAuth, request.PublicKey)
}
