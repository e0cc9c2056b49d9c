package configfile

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
)

// TLS holds the keys that decide on TLS.
type TLS struct {
	BrokerHost                            string
	UseTLS                                bool
	CAFile, ClientCertFile, ClientKeyFile string
	CAData, ClientCertData, ClientKeyData []byte
}

// Config reads the files. It returns nil if TLS is off.
func (c TLS) Config() (*tls.Config, error) {
	ca, caErr := readPEM(c.CAData, c.CAFile, "caFile")
	cert, certErr := readPEM(c.ClientCertData, c.ClientCertFile, "clientCertFile")
	key, keyErr := readPEM(c.ClientKeyData, c.ClientKeyFile, "clientKeyFile")
	if err := errors.Join(caErr, certErr, keyErr); err != nil || (!c.UseTLS && ca == nil && cert == nil && key == nil) {
		return nil, err
	}

	config := &tls.Config{MinVersion: tls.VersionTLS12}
	config.ServerName, _, _ = net.SplitHostPort(c.BrokerHost)
	if ca != nil {
		// As in OCM, the CA is added to the system's. A host may have none of its own.
		system, _ := x509.SystemCertPool()
		config.RootCAs = cmp.Or(system, x509.NewCertPool())
		if !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, errors.New("caFile or caData holds no PEM certificate")
		}
	}
	if (cert == nil) != (key == nil) {
		return nil, errors.New("clientCertFile and clientKeyFile must be given together")
	}
	if cert != nil {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readPEM returns nil only if neither is given, so an empty file cannot turn TLS off.
func readPEM(data []byte, path, key string) ([]byte, error) {
	if len(data) > 0 {
		return data, nil
	}
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	if len(data) == 0 {
		return nil, fmt.Errorf("%s: %s is empty", key, path)
	}
	return data, nil
}
