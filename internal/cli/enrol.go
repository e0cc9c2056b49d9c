package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	"github.com/spokewire/spokewire/internal/agent/identity"
	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/deploy"
	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/process"
)

// The files that "hub cluster add --out" writes, beside [identity.FileName].
const (
	mqttFile = "mqtt.yaml"
	natsFile = "nats.yaml"
	caFile   = "ca.crt"
	certFile = "client.crt"
	keyFile  = "client.key"
)

// enrolOptions say which credentials "hub cluster add" gets, and where they go.
type enrolOptions struct {
	dir               string
	webSocket, noKeys bool
	manifests         bool
	pod               deploy.Agent
}

func (o *enrolOptions) register(flags *pflag.FlagSet) {
	flags.StringVar(&o.dir, "out", "", "`directory` to write mqtt.yaml or nats.yaml and its credentials to")
	flags.BoolVar(&o.webSocket, "websocket", false, "have the agent connect by WebSocket, which passes HTTPS proxies")
	flags.BoolVar(&o.noKeys, "no-keys", false, "for an agent that cannot sign, such as OCM's: nothing is signed or encrypted")
	flags.BoolVar(&o.manifests, "manifests", false, `print the agent with its credentials, for "kubectl apply -f -" on the cluster`)
	flags.StringVar(&o.pod.Image, "image", deploy.DefaultImage, "with --manifests, the agent's `image`")
	flags.StringVar(&o.pod.OnlyNamespace, "only-namespace", "", "with --manifests, the one `namespace` that the agent may write to (default: all)")
	process.IgnoreEnvironment(flags, "no-keys", "manifests")
}

func (o *enrolOptions) isWanted() bool { return o.dir != "" || o.manifests }

// check comes before anything is changed, and keeps a slip of the hand from replacing another cluster's key.
func (o *enrolOptions) check(output outputFormat) error {
	switch {
	case o.manifests && (o.dir != "" || output != ""):
		return errors.New("--manifests prints the credentials, and so takes no --out and no -o")
	case o.manifests:
		_, err := o.pod.Manifests()
		return err
	case o.pod.OnlyNamespace != "":
		return errors.New("--only-namespace needs --manifests")
	case !o.isWanted() && o.webSocket:
		return errors.New("--websocket needs --out or --manifests")
	case o.dir == "":
		return nil
	}
	for _, name := range []string{mqttFile, natsFile, caFile, certFile, keyFile, identity.FileName} {
		if _, err := os.Lstat(filepath.Join(o.dir, name)); err == nil {
			return fmt.Errorf("%s exists; remove it, or choose another --out", filepath.Join(o.dir, name))
		}
	}
	return nil
}

// agentFolder is what a cluster's agent needs, by the names of the files.
type agentFolder struct {
	v1alpha1.Credentials
	files map[string][]byte
}

func (f agentFolder) configName() string {
	if driver.Name(f.Driver) == driver.NATS {
		return natsFile
	}
	return mqttFile
}

// add returns the name, or "" for no content.
func (f agentFolder) add(name string, content []byte) string {
	if content == nil {
		return ""
	}
	f.files[name] = content
	return name
}

// newAgentFolder makes the keys here, and has the hub certify and pin them.
func (c *client) newAgentFolder(cmd *cobra.Command, cluster string, o enrolOptions) (none agentFolder, _ error) {
	keys, err := identity.NewFile()
	if err != nil {
		return none, err
	}
	request, err := keys.Request()
	if err != nil {
		return none, err
	}
	if request.WebSocket = o.webSocket; o.noKeys {
		request.Keys = nil
	}
	before, err := c.getCluster(cmd.Context(), cluster)
	if err != nil {
		return none, err
	}
	enrolled := meta.FindStatusCondition(before.Status.Conditions, v1alpha1.ClusterEnrolled)
	if enrolled == nil && !o.noKeys {
		return none, errors.New("this hub is too old to pin keys; upgrade it, or give --no-keys")
	}
	credentials, err := call[v1alpha1.Credentials](cmd.Context(), c.clusters(http.MethodPost).Name(cluster).SubResource("credentials"), request)
	if err != nil {
		return none, err
	}
	if !o.noKeys && enrolled.Reason == v1alpha1.ReasonNoKeys && before.Status.LastSeen != nil {
		c.warn(`the agent of %s has no keys, and is cut off until it has these credentials; for OCM's agent, run "hub cluster revoke %[1]s" and this again with --no-keys`, cluster)
	}
	if g := credentials.Grant; g != nil && g.Certificate != nil && !isLoopback(credentials.BrokerHost) {
		c.warnOfLoopback("the hub, should its certificate ever expire,", strings.TrimPrefix(g.API, "https://"), `give --listen and --advertise to "hub serve"`)
	}
	if credentials.External {
		printLine(c.progress, "The broker is not the hub's own. If it asks for a username and password, add this cluster's to the agent's %s.", agentFolder{Credentials: *credentials}.configName())
	}
	if credentials.External && o.webSocket && !credentials.WebSocket {
		printLine(c.progress, "Set brokerHost in %s to the broker's WebSocket port.", mqttFile)
	}

	folder := agentFolder{*credentials, map[string][]byte{}}
	folder.WebSocket = folder.WebSocket || o.webSocket
	names := driver.Files{CA: folder.add(caFile, folder.BrokerCA), Cert: folder.add(certFile, folder.Certificate)}
	if folder.Certificate != nil {
		names.Key = folder.add(keyFile, keys.TLSKey)
	}
	if folder.Grant != nil {
		keys.Grant = *folder.Grant
		names.Identity = folder.add(identity.FileName, keys.Encode())
	}
	folder.files[folder.configName()], err = yaml.Marshal(driver.For(folder.Credentials, names).Config)
	return folder, err
}

func (c *client) printManifests(cmd *cobra.Command, cluster string, o enrolOptions) error {
	folder, err := c.newAgentFolder(cmd, cluster, o)
	if err != nil {
		return err
	}
	o.pod.Cluster, o.pod.Driver, o.pod.Files = cluster, cmp.Or(folder.Driver, string(driver.MQTT)), folder.files
	manifests, err := o.pod.Manifests()
	if err != nil {
		return err
	}
	c.warnOfLoopback("the broker", folder.BrokerHost, `give --broker-listen and --broker-advertise to "hub serve"`)
	_, err = cmd.OutOrStdout().Write(manifests)
	return err
}

func isLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (c *client) warnOfLoopback(what, address, cure string) {
	if isLoopback(address) {
		c.warn("the agent will look for %s at %s, which no other machine or pod reaches; %s", what, address, cure)
	}
}

// enrol gets credentials for a cluster's agent and writes them, with a configuration file that names them. It returns its path.
func (c *client) enrol(cmd *cobra.Command, output outputFormat, cluster string, o enrolOptions) (string, error) {
	// Pinned keys that could not be written would cut off an agent that has none.
	if err := os.MkdirAll(o.dir, 0o700); err != nil {
		return "", err
	}
	folder, err := c.newAgentFolder(cmd, cluster, o)
	if err != nil {
		return "", err
	}
	for name, content := range folder.files {
		if err := renameio.WriteFile(filepath.Join(o.dir, name), content, 0o600); err != nil {
			return "", err
		}
	}
	path, driverFlag := filepath.Join(o.dir, folder.configName()), ""
	if folder.configName() == natsFile {
		driverFlag = " --workload-source-driver nats"
	}
	output.say(cmd.OutOrStdout(), "wrote %s", path)
	fmt.Fprintf(c.progress, "Copy that folder to the cluster and run there:\n  agent --spoke-cluster-name %s --spoke-kubeconfig FILE --state-dir DIR%s --workload-source-config %s\n",
		cluster, driverFlag, folder.configName())
	return path, nil
}
