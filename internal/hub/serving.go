package hub

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"

	"github.com/google/renameio/v2"
)

// servingTLS keeps the API's certificate from one start to the next. A browser that was told to accept
// one would refuse its successor, and an open dashboard would not come back.
func (d *dataDir) servingTLS(hosts []string) (*tls.Config, error) {
	// Probes and browsers have no certificate, so the API checks for one itself.
	config, err := d.authority.ServerTLS(hosts, tls.VerifyClientCertIfGiven)
	if err != nil {
		return nil, err
	}
	path := d.file(servingFile)
	pair, err := tls.LoadX509KeyPair(path, path)
	if err != nil || !servesAs(pair.Leaf, config.Certificates[0].Leaf, config.ClientCAs) {
		cert, key, err := d.authority.IssueServer(hosts)
		if err != nil {
			return nil, err
		}
		if err := renameio.WriteFile(path, slices.Concat(cert, key), 0o600); err != nil {
			return nil, err
		}
		if pair, err = tls.X509KeyPair(cert, key); err != nil {
			return nil, err
		}
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

func servesAs(kept, fresh *x509.Certificate, authority *x509.CertPool) bool {
	_, err := kept.Verify(x509.VerifyOptions{Roots: authority})
	return err == nil && slices.Equal(kept.DNSNames, fresh.DNSNames) && slices.EqualFunc(kept.IPAddresses, fresh.IPAddresses, net.IP.Equal)
}
