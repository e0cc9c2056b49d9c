package cli

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/process"
)

func deleteCommand() *cobra.Command {
	var cluster, set string
	var confirmation confirmation
	var wait waitOptions
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "delete BUNDLE --cluster NAME | --set SET [--wait]",
		Short: "Delete a bundle or a set, and its objects",
		Long: `Delete a bundle. Its agent removes the bundle's objects, except those that it orphans
or shares with another bundle. The bundle shows as Deleting until the agent confirms that.

With --set, delete a set and its bundle on every cluster, which must be confirmed.`,
		Example: `  hub delete shop --cluster edge1 --wait
  hub delete --set shop --confirm-removal --wait`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("set") {
				return cobra.MaximumNArgs(0)(cmd, args)
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		ValidArgsFunction: firstArgument(completeBundles),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			switch {
			case cmd.Flags().Changed("set") && cluster != "":
				return errors.New("--set deletes a set from every cluster; to take it from one, change that cluster's labels")
			case cmd.Flags().Changed("set"):
				return c.deleteSet(cmd, set, &confirmation, wait, output)
			case cluster == "":
				return errors.New(`required flag(s) "cluster" not set; a set is deleted with --set`)
			}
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
	cmd.Flags().StringVar(&cluster, "cluster", "", "`name` of the bundle's cluster")
	cmd.Flags().StringVar(&set, "set", "", "`name` of a set to delete")
	process.IgnoreEnvironment(cmd.Flags(), "set")
	confirmation.registerRemoval(cmd.Flags())
	wait.register(cmd.Flags(), "wait until the agent has removed the objects")
	output.register(cmd.Flags())
	return cmd
}
