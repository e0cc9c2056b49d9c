package nats

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/internal/configfile"
)

// Config is nats.yaml. The keys that it shares with mqtt.yaml mean the same.
type Config struct {
	// BrokerHost is host:port, without a scheme.
	BrokerHost string `json:"brokerHost"`

	// At most one of a user, a token and a credentials file may be given.
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	Token    string `json:"token,omitempty"`
	// CredentialsFile holds a user's JWT and seed, as nsc writes them.
	CredentialsFile string `json:"credentialsFile,omitempty"`

	// UseTLS insists on TLS, as a CA or a client certificate does too.
	UseTLS bool `json:"useTLS,omitempty"`
	// Files are read again for each connection, so they can be renewed in place.
	CAFile         string `json:"caFile,omitempty"`
	ClientCertFile string `json:"clientCertFile,omitempty"`
	ClientKeyFile  string `json:"clientKeyFile,omitempty"`
	// The data fields hold PEM, and win over the files.
	CAData         []byte `json:"caData,omitempty"`
	ClientCertData []byte `json:"clientCertData,omitempty"`
	ClientKeyData  []byte `json:"clientKeyData,omitempty"`

	// IdentityFile has the keys with which Spokewire's agent signs, and those of its hub. A transport does not read it.
	IdentityFile string `json:"identityFile,omitempty"`

	// KeepAlive is in seconds. It defaults to 20; 0 turns it off.
	KeepAlive *uint16 `json:"keepAlive,omitempty"`
	// DialTimeout bounds an attempt to connect. By default one may take a minute, but not 5 s of silence.
	DialTimeout *metav1.Duration `json:"dialTimeout,omitempty"`

	// Topics are written as for MQTT, with slashes.
	Topics transport.Topics `json:"topics"`
}

var verbatimKeys = []string{"username", "password", "token"}

// LoadConfig reads and checks a nats.yaml, in YAML or JSON. Paths in it are
// relative to the file, and unknown keys are ignored.
func LoadConfig(path string) (Config, error) {
	var c Config
	err := configfile.Load(path, &c, verbatimKeys, func() error {
		configfile.Resolve(path, &c.IdentityFile, &c.CAFile, &c.ClientCertFile, &c.ClientKeyFile, &c.CredentialsFile)
		_, filesErr := c.security()
		return errors.Join(c.validate(), c.validateTopics(), filesErr)
	})
	if err != nil {
		return Config{}, err
	}
	return c, nil
}

func (c Config) validate() error {
	switch {
	case c.Password != "" && c.Username == "":
		return errors.New("password needs a username; a secret without one is a token")
	case c.Username != "" && c.Token != "", c.CredentialsFile != "" && c.Username+c.Token != "":
		return errors.New("give only one of username, token and credentialsFile")
	}
	return configfile.CheckBrokerHost(c.BrokerHost)
}

func (c Config) validateTopics() error {
	if err := c.Topics.Validate(); err != nil {
		return err
	}
	for _, filter := range []string{c.Topics.SourceEvents, c.Topics.AgentEvents, c.Topics.SourceBroadcast, c.Topics.AgentBroadcast} {
		if _, _, err := toSubscription(filter); err != nil && filter != "" {
			return fmt.Errorf("topics: %w", err)
		}
	}
	return nil
}

// security reads the files, and returns the options by which each side knows the other.
func (c Config) security() ([]nats.Option, error) {
	options := []nats.Option{nats.UserInfo(c.Username, c.Password), nats.Token(c.Token)}
	tlsConfig, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	if tlsConfig != nil {
		options = append(options, nats.Secure(tlsConfig))
	}
	if c.CredentialsFile == "" {
		return options, nil
	}
	user, err := readCredentials(c.CredentialsFile)
	if err != nil {
		return nil, fmt.Errorf("credentialsFile: %w", err)
	}
	return append(options, user), nil
}

func readCredentials(path string) (nats.Option, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	token, tokenErr := nkeys.ParseDecoratedJWT(text)
	key, keyErr := nkeys.ParseDecoratedUserNKey(text)
	if tokenErr != nil || keyErr != nil || !bytes.Contains(text, []byte("USER JWT")) {
		return nil, fmt.Errorf("%s does not hold a user's JWT and seed", path)
	}
	return nats.UserJWT(func() (string, error) { return token, nil }, key.Sign), nil
}

// tlsConfig returns nil if TLS is left to the server.
func (c Config) tlsConfig() (*tls.Config, error) {
	return configfile.TLS{
		BrokerHost: c.BrokerHost, UseTLS: c.UseTLS,
		CAFile: c.CAFile, ClientCertFile: c.ClientCertFile, ClientKeyFile: c.ClientKeyFile,
		CAData: c.CAData, ClientCertData: c.ClientCertData, ClientKeyData: c.ClientKeyData,
	}.Config()
}
