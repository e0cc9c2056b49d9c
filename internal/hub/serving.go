package hub

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/spokewire/spokewire/internal/hub/enrolment"
	"github.com/spokewire/spokewire/internal/pki"
)

// followingKeys returns a configuration that is built again for each revision of the hub's keys.
func (h *hub) followingKeys(build func(pki.Authorities) (*tls.Config, error)) (*tls.Config, error) {
	var mu sync.Mutex
	var builtFor *enrolment.Keys
	var built *tls.Config
	current := func(*tls.ClientHelloInfo) (*tls.Config, error) {
		mu.Lock()
		defer mu.Unlock()
		if keys := h.office.Keys(); keys != builtFor {
			config, err := build(keys.Authorities)
			if err != nil {
				return nil, err
			}
			built, builtFor = config, keys
			built.ClientCAs = keys.Authorities.Pool()
		}
		return built, nil
	}
	_, err := current(nil)
	return &tls.Config{GetConfigForClient: current, MinVersion: tls.VersionTLS12}, err
}

// withoutRetired takes the certificate from a connection that has outlasted its CA.
func (h *hub) withoutRetired(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if chains := r.TLS.VerifiedChains; len(chains) > 0 && !h.office.Keys().Authorities.Include(chains[0][0]) {
			r = r.Clone(r.Context())
			r.TLS = &tls.ConnectionState{}
		}
		next.ServeHTTP(w, r)
	})
}

// servingTLS keeps the API's certificate from one start to the next. A browser that was told to accept
// one would refuse its successor, and an open dashboard would not come back.
func (d *dataDir) servingTLS(authority *pki.Authority, hosts []string) (*tls.Config, error) {
	// Probes and browsers have no certificate, so the API checks for one itself.
	config, err := authority.ServerTLS(hosts, tls.VerifyClientCertIfGiven)
	if err != nil {
		return nil, err
	}
	path := d.file(servingFile)
	pair, err := tls.LoadX509KeyPair(path, path)
	if err != nil || len(pair.Certificate) == 1 || !servesAs(pair.Leaf, config.Certificates[0].Leaf, config.ClientCAs) {
		cert, key, err := authority.IssueServer(hosts)
		if err != nil {
			return nil, err
		}
		chain := slices.Concat(cert, authority.CertificatePEM()) // An agent that joins has only the CA's hash.
		if err := renameio.WriteFile(path, slices.Concat(chain, key), 0o600); err != nil {
			return nil, err
		}
		if pair, err = tls.X509KeyPair(chain, key); err != nil {
			return nil, err
		}
	}
	config.Certificates, config.NextProtos = []tls.Certificate{pair}, []string{"h2", "http/1.1"}
	return config, nil
}

func servesAs(kept, fresh *x509.Certificate, authority *x509.CertPool) bool {
	_, err := kept.Verify(x509.VerifyOptions{Roots: authority})
	return err == nil && slices.Equal(kept.DNSNames, fresh.DNSNames) && slices.EqualFunc(kept.IPAddresses, fresh.IPAddresses, net.IP.Equal)
}
