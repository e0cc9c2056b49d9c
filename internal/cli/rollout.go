package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/internal/standing"
)

func rolloutCommand() *cobra.Command {
	return group("rollout", "Follow and steer the rollouts of sets", "  hub rollout status shop",
		rolloutListCommand(), rolloutStatusCommand(), rolloutUndoCommand(), rolloutHistoryCommand(), rolloutPreviewCommand(),
		steerCommand("pause", paused, "Give a set's revision to no further cluster"),
		steerCommand("resume", resumed, "Go on with a rollout that is paused, or try a halted one again"))
}

// onSet makes a command whose one argument is a set.
func onSet(cmd *cobra.Command, run func(cmd *cobra.Command, c *client, set *v1alpha1.BundleSet) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), firstArgument(completeSets)
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client, args []string) error {
		set, err := c.getSet(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return run(cmd, c, set)
	})
	return cmd
}

func (c *client) setTarget(name string) target[v1alpha1.BundleSet] {
	return target[v1alpha1.BundleSet]{collection: c.sets, name: name}
}

func (c *client) getSet(ctx context.Context, name string) (*v1alpha1.BundleSet, error) {
	set, err := call[v1alpha1.BundleSet](ctx, c.sets(http.MethodGet).Name(name), nil)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf(`set %q not found; "hub rollout list" lists them`, name)
	}
	return set, err
}

func rolloutListCommand() *cobra.Command {
	var selector string
	var output outputFormat
	cmd := &cobra.Command{
		Use:     "list [-l SELECTOR] [-o json|yaml]",
		Short:   "List the sets, and how far their rollouts have come",
		Example: `  hub rollout list`,
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			list, err := call[v1alpha1.List[*v1alpha1.BundleSet]](cmd.Context(), params{"labelSelector": selector}.on(c.sets(http.MethodGet)), nil)
			if err != nil {
				return err
			}
			rows := [][]string{append(append([]string{"SET", "REVISION", "PHASE"}, countHeadings...), "SELECTOR", "AGE")}
			for _, set := range list.Items {
				set.ManagedFields = nil
				row := append([]string{set.Name, fmt.Sprint(set.Status.Revision), string(set.Status.Phase)}, countCells(set.Status.Clusters)...)
				rows = append(rows, append(row, standing.Selection(set.Spec.ClusterSelector), age(set.CreationTimestamp)))
			}
			switch {
			case output != "":
				return output.print(cmd.OutOrStdout(), list)
			case len(list.Items) > 0:
				return printTable(cmd.OutOrStdout(), rows)
			case selector != "":
				fmt.Fprintln(c.progress, "No set has such labels.")
			default:
				fmt.Fprintln(c.progress, `No sets. Make one with "hub apply -f FILE --selector k=v --name SET".`)
			}
			return nil
		}),
	}
	registerSelector(cmd.Flags(), &selector)
	output.register(cmd.Flags())
	return cmd
}

func steerCommand(verb string, done result, short string) *cobra.Command {
	var output outputFormat
	cmd := &cobra.Command{Use: verb + " SET", Short: short, Example: "  hub rollout " + verb + " shop"}
	output.register(cmd.Flags())
	return onSet(cmd, func(cmd *cobra.Command, c *client, set *v1alpha1.BundleSet) error {
		after, err := call[v1alpha1.BundleSet](cmd.Context(), c.sets(http.MethodPost).Name(set.Name).SubResource(verb), struct{}{})
		if err != nil {
			return err
		}
		steered := outcomeOf(after, done)
		if after.ResourceVersion == set.ResourceVersion {
			steered.Result = unchanged
		}
		output.say(cmd.OutOrStdout(), "%s", steered.sentence())
		return output.report(cmd, []*outcome{steered}, nil)
	})
}

func rolloutUndoCommand() *cobra.Command {
	var u undo
	var o editOptions
	cmd := &cobra.Command{
		Use:   "undo SET [--to REVISION] [--dry-run] [--wait]",
		Short: "Go back to an earlier revision of a set",
		Long: `Make a new revision with the template of an earlier one: by default the last with another
template that was rolled out whole. It goes to every cluster at once. An object that the
earlier template lacks is pruned, as by "hub apply".`,
		Example: `  hub rollout undo shop --wait
  hub rollout undo shop --to 3 --dry-run`,
	}
	cmd.Flags().Int32Var(&u.to, "to", 0, "the `revision` to go back to")
	o.register(cmd, "wait until the revision is rolled out")
	return onSet(cmd, func(cmd *cobra.Command, c *client, set *v1alpha1.BundleSet) error {
		if cmd.Flags().Changed("to") && u.to < 1 {
			return errors.New("--to takes a revision, and those start at 1")
		}
		u.target, u.revision = c.setTarget(set.Name), set.Status.Revision
		e, err := c.plan(cmd.Context(), &u)
		if err != nil {
			return err
		}
		return o.carryOut(cmd, c, []*edit{e})
	})
}

// undo is the editor that takes a set's earlier template.
type undo struct {
	target[v1alpha1.BundleSet]
	// revision is the one that the user means to undo.
	revision, to int32
}

func (u *undo) write(ctx context.Context, how writeOptions) (*outcome, error) {
	if now := u.before.Status.Revision; now != u.revision && u.to == 0 { // To undo an automatic undo would bring the failure back.
		return nil, fmt.Errorf(`revision %d of set %s was replaced meanwhile, so nothing was undone; see "hub rollout history %[2]s"`, u.revision, u.name)
	}
	after, err := call[v1alpha1.BundleSet](ctx, how.on(u.collection(http.MethodPost).Name(u.name).SubResource("undo"), u.before), v1alpha1.Undo{To: u.to})
	if err != nil {
		return nil, err
	}
	o := outcomeOf(after, unchanged)
	if after.Status.Revision != u.before.Status.Revision {
		o.Result = rolledBack
	}
	o.secretValues = sets.New(redact.SecretValues(u.before.Spec.Template)...).Insert(redact.SecretValues(after.Spec.Template)...)
	return o, nil
}

func (u *undo) refusal(err error) error { return err }

func rolloutHistoryCommand() *cobra.Command {
	var limit uint16
	var output outputFormat
	cmd := &cobra.Command{Use: "history SET", Short: "Show a set's revisions, and the steps of their rollouts", Example: "  hub rollout history shop"}
	cmd.Flags().Uint16Var(&limit, "limit", 100, "show the newest `number` of entries; 0 is all")
	output.register(cmd.Flags())
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), firstArgument(completeSets)
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client, args []string) error { // A deleted set has one too.
		h, err := callPatiently[v1alpha1.History](cmd.Context(), c.sets(http.MethodGet).Name(args[0]).SubResource("history").Param("limit", strconv.Itoa(int(limit))))
		switch {
		case err != nil:
			return err
		case output != "":
			return output.print(cmd.OutOrStdout(), h)
		case h.Truncated:
			fmt.Fprintf(c.progress, "These are the newest %d entries. For all, give --limit 0.\n", len(h.Items))
		}
		rows := [][]string{{"SEQ", "TIME", "REVISION", "TYPE", "ACTOR", "MESSAGE"}}
		for _, e := range h.Items {
			rows = append(rows, []string{fmt.Sprint(e.Sequence), e.Time.UTC().Format(time.RFC3339), numberOrNone(e.Version), string(e.Type), e.Actor, e.Message})
		}
		return printTable(cmd.OutOrStdout(), rows)
	})
	return cmd
}
