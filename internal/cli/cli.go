// Package cli holds the operator's commands. They are ordinary clients of the hub's API.
//
// Results go to standard output, and progress and warnings to standard error.
package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// AddCommands adds the operator's commands, and the flags that they share, to the hub's root command, which has its others by then.
func AddCommands(root *cobra.Command) {
	root.PersistentFlags().String(kubeconfigFlag, "", "the hub's admin.kubeconfig, or a user's kubeconfig `file` (default: $KUBECONFIG)")
	root.PersistentFlags().Bool(detailedExitFlag, false, "exit with 3 for differences, 4 for a timeout, 5 if the hub is unreachable, and 6 if a prune or a removal is not confirmed")
	root.AddCommand(applyCommand(), getCommand(), deleteCommand(), resolveCommand(), clusterCommand(), backupCommand(), recordCommand(), replayCommand())
	root.AddCommand(historyCommand(), diffCommand(), rollbackCommand(), explainCommand())
	root.AddCommand(rolloutCommand(), uiCommand(), userCommand())
	completeNameFlags(root)
}

// group returns a command that only holds others.
func group(name, short, example string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Example: example,
		// Without these, a misspelt subcommand would print the help and succeed.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

func registerShowSecrets(flags *pflag.FlagSet, show *bool) {
	flags.BoolVar(show, "show-secrets", false, "show the values of Secrets")
}

func registerSelector(flags *pflag.FlagSet, selector *string) {
	flags.StringVarP(selector, "selector", "l", "", "show only those whose labels match this `selector`, such as region=north,tier!=test")
}

// withClient makes a command's RunE from a function that needs the hub.
func withClient(run func(cmd *cobra.Command, c *client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := connect(cmd)
		if err != nil {
			return err
		}
		ctx, abort := context.WithCancelCause(cmd.Context())
		defer abort(nil)
		cmd.SetContext(ctx)
		c.abort = abort
		return c.exitError(run(cmd, c, args))
	}
}
