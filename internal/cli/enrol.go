package cli

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
)

// The files that "hub cluster add --out" writes.
const (
	configFile = "mqtt.yaml"
	caFile     = "ca.crt"
	certFile   = "client.crt"
	keyFile    = "client.key"
)

// checkCredentialsDir keeps a slip of the hand from replacing another cluster's key.
func checkCredentialsDir(dir string) error {
	for _, name := range []string{configFile, caFile, certFile, keyFile} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s exists; remove it, or choose another --out", filepath.Join(dir, name))
		}
	}
	return nil
}

// enrol gets credentials for a cluster's agent and writes them, with an mqtt.yaml that names them.
func (c *client) enrol(cmd *cobra.Command, cluster, dir string) error {
	request, key, err := pki.NewRequest()
	if err != nil {
		return err
	}
	credentials, err := call[v1alpha1.Credentials](cmd.Context(), c.clusters(http.MethodPost).Name(cluster).SubResource("credentials"),
		v1alpha1.CredentialsRequest{CertificateRequest: request})
	if err != nil {
		return err
	}

	config := mqtt.Config{BrokerHost: credentials.BrokerHost, Topics: credentials.Topics}
	files := map[string][]byte{}
	if credentials.BrokerCA != nil {
		config.CAFile, files[caFile] = caFile, credentials.BrokerCA
	}
	if credentials.Certificate != nil {
		config.ClientCertFile, files[certFile] = certFile, credentials.Certificate
		config.ClientKeyFile, files[keyFile] = keyFile, key
	}
	if files[configFile], err = yaml.Marshal(config); err != nil { //nolint:gosec // This config has no password.
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for name, content := range files {
		if err := renameio.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}

	path := filepath.Join(dir, configFile)
	fmt.Fprintln(cmd.OutOrStdout(), "wrote", path)
	if credentials.External {
		fmt.Fprintf(c.progress, "The broker is not the hub's own. If it asks for a username and password, add this cluster's to %s.\n", path)
	}
	fmt.Fprintf(c.progress, "Copy that folder to the cluster and run there:\n  agent --spoke-cluster-name %s --spoke-kubeconfig FILE --state-dir DIR --workload-source-config %s\n",
		cluster, configFile)
	return nil
}
