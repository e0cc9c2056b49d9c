package cli

import (
	"net/http"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

const revoked, readmitted result = "revoked", "readmitted"

func clusterRevokeCommand() *cobra.Command {
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Void a cluster's credentials, and cut its agent off",
		Long: `Void every certificate, key and join token of a cluster. The hub sends it nothing and
hears nothing from it, and the embedded broker ends its connection at once. Its bundles
stay, at the hub and on the site, for an agent that is enrolled afterwards.`,
		Example: `  hub cluster revoke edge1
  hub token create --cluster edge1`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(completeClusters),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			return c.changeEnrolment(cmd, output, clusterOutcome{Cluster: args[0], Result: revoked}, "revoke", nil)
		}),
	}
	output.register(cmd.Flags())
	return cmd
}

func clusterReadmitCommand() *cobra.Command {
	var output outputFormat
	var within time.Duration
	cmd := &cobra.Command{
		Use:   "readmit NAME [--within TIME]",
		Short: "Let an agent renew a certificate that has expired",
		Long: `Let a cluster's agent renew its expired certificate, once. It proves at the hub's API
that it has the pinned key, and tries that by itself, so no one need visit the site.
Make sure first that the site is still in good hands.`,
		Example:           `  hub cluster readmit edge1`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(completeClusters),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			return c.changeEnrolment(cmd, output, clusterOutcome{Cluster: args[0], Result: readmitted}, "readmit", v1alpha1.Readmission{Seconds: int64(within.Seconds())})
		}),
	}
	cmd.Flags().DurationVar(&within, "within", 24*time.Hour, "`time` that the agent has for that")
	output.register(cmd.Flags())
	return cmd
}

func (c *client) changeEnrolment(cmd *cobra.Command, output outputFormat, done clusterOutcome, route string, body any) error {
	_, err := call[v1alpha1.Cluster](cmd.Context(), c.clusters(http.MethodPost).Name(done.Cluster).SubResource(route), body)
	if apierrors.IsNotFound(err) {
		return clusterNotFound(done.Cluster)
	} else if err != nil {
		return err
	}
	output.say(cmd.OutOrStdout(), "cluster %s %s", done.Cluster, done.Result)
	return output.print(cmd.OutOrStdout(), done)
}
