package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/process"
)

type userAddOptions struct {
	role, path string
	clusters   []string
	ttl        time.Duration
	output     outputFormat
}

func userAddCommand() *cobra.Command {
	var o userAddOptions
	cmd := &cobra.Command{
		Use:   "add NAME --role admin|editor|viewer [--cluster NAME]... [--ttl TIME] --out FILE",
		Short: "Add a user, and write its kubeconfig",
		Long: `Add a user, and write a kubeconfig for this command line and for kubectl. The file holds
the only copy of the user's token, with the server and the CAs of your own kubeconfig.

An admin may do everything. An editor reads and writes the bundles of its clusters, with
their Secrets. A viewer reads everything but the data of Secrets, in every cluster unless
some are named. The name is the actor of the user's changes in "hub history".`,
		Example: `  hub user add alice --role editor --cluster edge1 --cluster edge2 --out alice.kubeconfig
  hub user add support --role viewer --ttl 8h --out support.kubeconfig`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              withClient(o.run),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.role, "role", "", "the `role`: admin, editor or viewer (required)")
	process.Suggest(flags, "role", v1alpha1.Roles...)
	flags.StringSliceVar(&o.clusters, "cluster", nil, "`name` of a cluster that an editor or a viewer is limited to; may be repeated")
	flags.DurationVar(&o.ttl, "ttl", 0, "`time` after which the user expires, such as 8h (default: never)")
	flags.StringVar(&o.path, "out", "", "new `file` for the kubeconfig (required)")
	// Rights are stated, and not taken from a variable that was set for other commands.
	process.IgnoreEnvironment(flags, "role", "cluster")
	o.output.register(flags)
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("role"), cmd.MarkFlagRequired("out")))
	return cmd
}

func (o *userAddOptions) run(cmd *cobra.Command, c *client, args []string) error {
	want := v1alpha1.UserRequest{Name: args[0], Rights: v1alpha1.Rights{Role: v1alpha1.Role(o.role), Clusters: o.clusters}}
	if cmd.Flags().Changed("ttl") {
		want.TTL = v1alpha1.Duration(o.ttl.String())
	}
	if cmd.Flags().Changed("cluster") && len(o.clusters) == 0 { // A script's empty variable must not make a viewer of all.
		return errors.New("--cluster is empty; name a cluster, or leave the flag out")
	} else if o.path == "-" {
		return errors.New("--out takes a file, which keeps the token out of terminals and logs; name one")
	}
	hub, err := ownHub(cmd)
	if err != nil {
		return fmt.Errorf("kubeconfig: %w", err)
	}
	// The file comes first, since the token is given only once.
	file, err := os.OpenFile(o.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("--out: %s exists; remove it or name another file", o.path)
	} else if err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	added, err := call[v1alpha1.AddedUser](cmd.Context(), c.own(http.MethodPost, "users"), want)
	if err != nil {
		return errors.Join(err, file.Close(), os.Remove(o.path))
	}
	if err := errors.Join(writeKubeconfig(file, hub, added), file.Sync(), file.Close()); err != nil {
		if _, stays := c.revokeUser(context.WithoutCancel(cmd.Context()), added.Name); stays != nil {
			err = fmt.Errorf(`%w; the user was added, so run "hub user revoke %s"`, err, added.Name)
		}
		return errors.Join(fmt.Errorf("--out: %w", err), os.Remove(o.path))
	}
	o.output.say(cmd.OutOrStdout(), "user %s added: %s", added.Name, describeAccess(added.User))
	o.output.say(cmd.OutOrStdout(), "wrote %s", o.path)
	return o.output.print(cmd.OutOrStdout(), added.User)
}

// ownHub returns how the caller reaches the hub, with nothing left in another file.
func ownHub(cmd *cobra.Command) (*clientcmdapi.Cluster, error) {
	config, err := kubeconfigFiles(cmd).Load()
	if err == nil {
		err = clientcmdapi.MinifyConfig(config)
	}
	if err != nil {
		return nil, err
	}
	own := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	if own == nil {
		return nil, errors.New("its current context names no cluster")
	}
	// A proxy is left out: it is the caller's own, and its URL may have a password.
	hub := &clientcmdapi.Cluster{
		Server: own.Server, TLSServerName: own.TLSServerName, InsecureSkipTLSVerify: own.InsecureSkipTLSVerify, CertificateAuthorityData: own.CertificateAuthorityData,
	}
	if own.CertificateAuthority != "" {
		hub.CertificateAuthorityData, err = os.ReadFile(own.CertificateAuthority)
	}
	return hub, err
}

func writeKubeconfig(w io.Writer, hub *clientcmdapi.Cluster, user *v1alpha1.AddedUser) error {
	const cluster = "spokewire"
	name := cluster + "-" + user.Name
	current := &clientcmdapi.Context{Cluster: cluster, AuthInfo: name}
	if len(user.Clusters) == 1 { // It spares kubectl the -n.
		current.Namespace = user.Clusters[0]
	}
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{cluster: hub},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: user.Token}},
		Contexts:       map[string]*clientcmdapi.Context{name: current},
		CurrentContext: name,
	})
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}
