package cli

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

func rollbackCommand() *cobra.Command {
	var cluster string
	var wanted v1alpha1.Rollback
	var wait waitOptions
	cmd := &cobra.Command{
		Use:   "rollback BUNDLE --cluster NAME [--to VERSION] [--wait]",
		Short: "Go back to an earlier version of a bundle",
		Long: `Make a new version with the manifests and options of an earlier one: by default the last
that had other content. History is never rewritten, so a second rollback undoes the
first. An object that the earlier version lacks is removed from the cluster. A deleted
bundle comes back. "hub diff BUNDLE" shows what a rollback would undo.`,
		Example: `  hub rollback shop --cluster edge1 --wait
  hub rollback shop --cluster edge1 --to 3`,
		Args: cobra.ExactArgs(1),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			if cmd.Flags().Changed("to") && wanted.To < 1 {
				return errors.New("--to takes a version, and those start at 1")
			}
			result, err := call[v1alpha1.RolledBack](cmd.Context(), c.bundles(http.MethodPost, cluster).Name(args[0]).SubResource("rollback"), wanted)
			if err != nil {
				return err
			}
			work := result.Work
			if result.Changed {
				fmt.Fprintf(cmd.OutOrStdout(), "%s rolled back to version %d (as version %d)\n", title(work), result.To, work.Generation)
			} else {
				fmt.Fprintf(cmd.OutOrStdout(), "%s unchanged (version %d has the content of version %d)\n", title(work), work.Generation, result.To)
			}
			if divergence(work) != nil && !wait.enabled {
				fmt.Fprintf(c.progress, "Warning: %s is not sent: %s\n", title(work), obstacle(work, healthy))
			}
			return wait.forEach(cmd, c, []*workv1.ManifestWork{work}, healthy)
		}),
	}
	cmd.Flags().StringVar(&cluster, "cluster", "", "`name` of the cluster (required)")
	cmd.Flags().Int32Var(&wanted.To, "to", 0, "the `version` to go back to (default: the last with other content)")
	wait.register(cmd.Flags(), "wait until the bundle is applied and healthy")
	cobra.CheckErr(cmd.MarkFlagRequired("cluster"))
	return cmd
}
