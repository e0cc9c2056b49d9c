package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/pkg/transport/nats"
)

// The files that "hub cluster add --out" writes.
const (
	mqttFile = "mqtt.yaml"
	natsFile = "nats.yaml"
	caFile   = "ca.crt"
	certFile = "client.crt"
	keyFile  = "client.key"
)

// checkCredentialsDir keeps a slip of the hand from replacing another cluster's key.
func checkCredentialsDir(dir string) error {
	if dir == "" {
		return errors.New("--websocket needs --out")
	}
	for _, name := range []string{mqttFile, natsFile, caFile, certFile, keyFile} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s exists; remove it, or choose another --out", filepath.Join(dir, name))
		}
	}
	return nil
}

// enrol gets credentials for a cluster's agent and writes them, with a configuration file that names them. It returns its path.
func (c *client) enrol(cmd *cobra.Command, output outputFormat, cluster, dir string, webSocket bool) (string, error) {
	request, key, err := pki.NewRequest()
	if err != nil {
		return "", err
	}
	credentials, err := call[v1alpha1.Credentials](cmd.Context(), c.clusters(http.MethodPost).Name(cluster).SubResource("credentials"),
		v1alpha1.CredentialsRequest{CertificateRequest: request})
	if err != nil {
		return "", err
	}

	files := map[string][]byte{}
	add := func(name string, content []byte) string {
		if content == nil {
			return ""
		}
		files[name] = content
		return name
	}
	if credentials.Certificate == nil {
		key = nil
	}
	caName, certName, keyName := add(caFile, credentials.BrokerCA), add(certFile, credentials.Certificate), add(keyFile, key)

	configFile, driverFlag := mqttFile, ""
	var config any = mqtt.Config{
		BrokerHost: credentials.BrokerHost, Topics: credentials.Topics, CAFile: caName, ClientCertFile: certName, ClientKeyFile: keyName,
		WebSocket: webSocket || credentials.WebSocket, WebSocketPath: credentials.WebSocketPath,
	}
	if driver.Name(credentials.Driver) == driver.NATS {
		if webSocket {
			return "", errors.New("--websocket is for MQTT, and this hub uses NATS")
		}
		configFile, driverFlag = natsFile, " --workload-source-driver nats"
		config = nats.Config{BrokerHost: credentials.BrokerHost, Topics: credentials.Topics, CAFile: caName, ClientCertFile: certName, ClientKeyFile: keyName}
	}
	if files[configFile], err = yaml.Marshal(config); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	for name, content := range files {
		if err := renameio.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return "", err
		}
	}

	path := filepath.Join(dir, configFile)
	output.say(cmd.OutOrStdout(), "wrote %s", path)
	if credentials.External {
		fmt.Fprintf(c.progress, "The broker is not the hub's own. If it asks for a username and password, add this cluster's to %s.\n", path)
	}
	if credentials.External && webSocket && !credentials.WebSocket {
		fmt.Fprintf(c.progress, "Set brokerHost in %s to the broker's WebSocket port.\n", path)
	}
	fmt.Fprintf(c.progress, "Copy that folder to the cluster and run there:\n  agent --spoke-cluster-name %s --spoke-kubeconfig FILE --state-dir DIR%s --workload-source-config %s\n",
		cluster, driverFlag, configFile)
	return path, nil
}
