package cli

import (
	"context"
	"errors"
	"net/http"

	"github.com/spf13/cobra"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

func rollbackCommand() *cobra.Command {
	var r rollback
	var o editOptions
	cmd := &cobra.Command{
		Use:   "rollback BUNDLE --cluster NAME [--to VERSION] [--dry-run] [--wait]",
		Short: "Go back to an earlier version of a bundle",
		Long: `Make a new version with the manifests and options of an earlier one: by default the last
that had other content. History is never rewritten, so a second rollback undoes the
first. An object that the earlier version lacks is pruned, as by "hub apply". A deleted
bundle comes back.`,
		Example: `  hub rollback shop --cluster edge1 --wait
  hub rollback shop --cluster edge1 --to 3 --dry-run`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(completeBundles),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			if cmd.Flags().Changed("to") && r.to < 1 {
				return errors.New("--to takes a version, and those start at 1")
			}
			r.target = c.bundleTarget(r.cluster, args[0])
			e, err := c.plan(cmd.Context(), &r)
			if err != nil {
				return err
			}
			r.to = e.planned.RolledBackTo // What was checked, whatever comes last by the time of the write.
			return o.carryOut(cmd, c, []*edit{e})
		}),
	}
	cmd.Flags().StringVar(&r.cluster, "cluster", "", "`name` of the cluster (required)")
	cmd.Flags().Int32Var(&r.to, "to", 0, "the `version` to go back to (default: the last with other content)")
	o.register(cmd, "wait until the bundle is applied and healthy")
	o.goal.register(cmd.Flags())
	cobra.CheckErr(cmd.MarkFlagRequired("cluster"))
	return cmd
}

// rollback is the editor that takes an earlier version.
type rollback struct {
	target[workv1.ManifestWork]
	cluster string
	to      int32
}

func (r *rollback) write(ctx context.Context, how writeOptions) (*outcome, error) {
	request := how.on(r.collection(http.MethodPost).Name(r.name).SubResource("rollback"), r.before)
	answer, err := call[v1alpha1.RolledBack](ctx, request, v1alpha1.Rollback{To: r.to})
	if err != nil {
		return nil, err
	}
	o := outcomeOf(answer.Work, unchanged)
	if o.RolledBackTo = answer.To; answer.Changed {
		o.Result = rolledBack
	}
	return o, nil
}

func (r *rollback) refusal(err error) error { return err }
