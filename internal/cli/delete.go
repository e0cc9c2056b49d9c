package cli

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	workv1 "open-cluster-management.io/api/work/v1"
)

func deleteCommand() *cobra.Command {
	var cluster string
	var wait waitOptions
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "delete BUNDLE --cluster NAME [--wait]",
		Short: "Delete a bundle and its objects",
		Long: `Delete a bundle. Its agent removes the bundle's objects, except those that it orphans
or shares with another bundle. The bundle shows as Deleting until the agent confirms that.`,
		Example:           `  hub delete shop --cluster edge1 --wait`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(completeBundles),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			work, err := call[workv1.ManifestWork](cmd.Context(), c.bundles(http.MethodDelete, cluster).Name(args[0]), nil)
			if apierrors.IsNotFound(err) {
				return fmt.Errorf(`bundle %q not found in cluster %s; "hub get" lists them`, args[0], cluster)
			} else if err != nil {
				return err
			}
			outcomes := []*outcome{outcomeOf(work, deleting)}
			output.say(cmd.OutOrStdout(), "%s", outcomes[0].sentence())
			return output.report(cmd, outcomes, wait.forEach(cmd, c, output, outcomes, deleted))
		}),
	}
	cmd.Flags().StringVar(&cluster, "cluster", "", "`name` of the cluster (required)")
	wait.register(cmd.Flags(), "wait until the agent has removed the objects")
	output.register(cmd.Flags())
	cobra.CheckErr(cmd.MarkFlagRequired("cluster"))
	return cmd
}
