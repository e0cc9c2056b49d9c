package mqtt

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/pkg/transport"
)

// Config is OCM's mqtt.yaml. TLS is on as soon as a CA or a client certificate is given.
type Config struct {
	// BrokerHost is host:port, without a scheme.
	BrokerHost string `json:"brokerHost"`
	Username   string `json:"username,omitempty"`
	Password   string `json:"password,omitempty"`

	// The client's files are read again for each connection, so they can be renewed in place.
	CAFile         string `json:"caFile,omitempty"`
	ClientCertFile string `json:"clientCertFile,omitempty"`
	ClientKeyFile  string `json:"clientKeyFile,omitempty"`
	// The data fields hold PEM, and win over the files.
	CAData         []byte `json:"caData,omitempty"`
	ClientCertData []byte `json:"clientCertData,omitempty"`
	ClientKeyData  []byte `json:"clientKeyData,omitempty"`

	// KeepAlive is in seconds. It defaults to 60; 0 turns it off.
	KeepAlive *uint16 `json:"keepAlive,omitempty"`
	// DialTimeout defaults to a minute.
	DialTimeout *metav1.Duration `json:"dialTimeout,omitempty"`
	// PubQoS and SubQoS default to 1. A 2 counts as 1: receivers drop repeats themselves.
	PubQoS *uint8 `json:"pubQoS,omitempty"`
	SubQoS *uint8 `json:"subQoS,omitempty"`

	Topics transport.Topics `json:"topics"`
}

// LoadConfig reads and checks an mqtt.yaml, in YAML or JSON. Paths in it are
// relative to the file. As in OCM, unknown keys are ignored.
func LoadConfig(path string) (Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return Config{}, err
	}
	defer file.Close()

	c, err := decodeConfig(file)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	for _, name := range []*string{&c.CAFile, &c.ClientCertFile, &c.ClientKeyFile} {
		if *name != "" && !filepath.IsAbs(*name) {
			*name = filepath.Join(filepath.Dir(path), *name)
		}
	}
	_, tlsErr := c.tlsConfig()
	if err := errors.Join(c.validate(), c.Topics.Validate(), tlsErr); err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// decodeConfig refuses a second document, whose settings would otherwise be dropped in silence.
func decodeConfig(r io.Reader) (Config, error) {
	type document struct {
		// As strings these are read as typed: a password 0123 is no octal number.
		Username, Password string
		Rest               map[string]any `yaml:",inline"`
	}
	var only *document
	for decoder := yaml.NewDecoder(r); ; {
		var next *document
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Config{}, err
		}
		if next != nil && only != nil {
			return Config{}, errors.New(`it has more than one document; remove the "---" between them`)
		}
		only = cmp.Or(only, next)
	}
	only = cmp.Or(only, &document{})
	c := Config{Username: only.Username, Password: only.Password}
	rest, err := json.Marshal(only.Rest)
	if err == nil {
		err = json.Unmarshal(rest, &c)
	}
	return c, err
}

func (c Config) validate() error {
	if host, port, err := net.SplitHostPort(c.BrokerHost); err != nil || host == "" || port == "" || strings.Contains(c.BrokerHost, "/") {
		return fmt.Errorf("brokerHost is %q; it must be host:port, without a scheme", c.BrokerHost)
	}
	if (c.PubQoS != nil && *c.PubQoS > 2) || (c.SubQoS != nil && *c.SubQoS > 2) {
		return errors.New("pubQoS and subQoS must be 0, 1 or 2")
	}
	return nil
}

func qos(configured *uint8) byte {
	if configured == nil {
		return 1
	}
	return min(*configured, 1)
}

// tlsConfig returns nil if TLS is off.
func (c Config) tlsConfig() (*tls.Config, error) {
	ca, caErr := readPEM(c.CAData, c.CAFile, "caFile")
	cert, certErr := readPEM(c.ClientCertData, c.ClientCertFile, "clientCertFile")
	key, keyErr := readPEM(c.ClientKeyData, c.ClientKeyFile, "clientKeyFile")
	if err := errors.Join(caErr, certErr, keyErr); err != nil || (ca == nil && cert == nil && key == nil) {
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
