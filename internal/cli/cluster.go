package cli

import (
	"context"
	"fmt"
	"maps"
	"net/http"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

func clusterCommand() *cobra.Command {
	return group("cluster", "Add, list and delete clusters", "  hub cluster add edge1 --out edge1", clusterAddCommand(), clusterListCommand(), clusterDeleteCommand())
}

func clusterAddCommand() *cobra.Command {
	var wantLabels map[string]string
	var dir string
	var webSocket bool
	cmd := &cobra.Command{
		Use:   "add NAME [--label k=v] [--out DIR]",
		Short: "Register a cluster, and write what its agent needs",
		Long: `Register a cluster. With --out, also write DIR/mqtt.yaml and the credentials that it
names; the private key is made here and never reaches the hub. For a cluster that
exists, this adds the labels and issues further credentials.`,
		Example: `  hub cluster add edge1 --label region=north --out edge1`,
		Args:    cobra.ExactArgs(1),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			name := args[0]
			if dir != "" || webSocket {
				if err := checkCredentialsDir(dir); err != nil {
					return err
				}
			}
			change, err := c.register(cmd.Context(), name, wantLabels)
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "cluster", name, change)
			if dir == "" {
				fmt.Fprintf(c.progress, "For its agent's credentials, run: hub cluster add %s --out DIR\n", name)
				return nil
			}
			return c.enrol(cmd, name, dir, webSocket)
		}),
	}
	cmd.Flags().StringToStringVar(&wantLabels, "label", nil, "a label, as `key=value`; may be repeated")
	cmd.Flags().StringVar(&dir, "out", "", "`directory` to write mqtt.yaml or nats.yaml and its credentials to")
	cmd.Flags().BoolVar(&webSocket, "websocket", false, "have the agent connect by WebSocket, which passes HTTPS proxies")
	return cmd
}

// register creates a cluster or adds labels to it, and says which it did.
func (c *client) register(ctx context.Context, name string, wantLabels map[string]string) (change string, err error) {
	cluster := &v1alpha1.Cluster{}
	cluster.Name, cluster.Labels = name, wantLabels
	if _, err := call[v1alpha1.Cluster](ctx, c.clusters(http.MethodPost), cluster); !apierrors.IsAlreadyExists(err) {
		return "added", err
	}
	if cluster, err = c.getCluster(ctx, name); err != nil {
		return "", err
	}
	merged := labels.Merge(cluster.Labels, wantLabels)
	if maps.Equal(merged, cluster.Labels) {
		return "exists already", nil
	}
	cluster.Labels = merged
	_, err = call[v1alpha1.Cluster](ctx, c.clusters(http.MethodPut).Name(name), cluster)
	return "relabelled", err
}

func (c *client) getCluster(ctx context.Context, name string) (*v1alpha1.Cluster, error) {
	cluster, err := call[v1alpha1.Cluster](ctx, c.clusters(http.MethodGet).Name(name), nil)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf(`cluster %q not found; "hub cluster list" lists them`, name)
	}
	return cluster, err
}
