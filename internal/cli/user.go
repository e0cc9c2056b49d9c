package cli

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/standing"
)

func userCommand() *cobra.Command {
	return group("user", "Add, list and revoke the users of the API", "  hub user add alice --role editor --cluster edge1 --out alice.kubeconfig",
		userAddCommand(), userListCommand(), userRevokeCommand(), whoamiCommand())
}

func userListCommand() *cobra.Command {
	var output outputFormat
	cmd := &cobra.Command{
		Use:     "list [-o json|yaml]",
		Short:   "List the users, revoked and expired ones too",
		Example: "  hub user list",
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			users, err := call[v1alpha1.Users](cmd.Context(), c.own(http.MethodGet, "users"), nil)
			if err != nil {
				return err
			} else if output != "" {
				return output.print(cmd.OutOrStdout(), users)
			}
			rows, now := [][]string{{"USER", "ROLE", "CLUSTERS", "STATE", "EXPIRES", "ADDED", "BY"}}, time.Now()
			for _, u := range users.Items {
				rows = append(rows, []string{
					u.Name, string(u.Role), cmp.Or(strings.Join(u.Clusters, ","), "*"), string(u.StateAt(now)), timeOrNone(u.Expires), timeOrNone(u.Created), u.CreatedBy,
				})
			}
			return printTable(cmd.OutOrStdout(), rows)
		}),
	}
	output.register(cmd.Flags())
	return cmd
}

func timeOrNone(t time.Time) string {
	if t.IsZero() {
		return standing.None
	}
	return t.UTC().Format(time.RFC3339)
}

func userRevokeCommand() *cobra.Command {
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "End a user's access at once",
		Long: `End a user's access at once, with its open watches, histories, recordings and dashboard
sessions. Its events stay in the log, and its name can be given out again.`,
		Example:           "  hub user revoke alice",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(completeUsers),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			user, err := c.revokeUser(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			output.say(cmd.OutOrStdout(), "user %s revoked", user.Name)
			return output.print(cmd.OutOrStdout(), user)
		}),
	}
	output.register(cmd.Flags())
	return cmd
}

func (c *client) revokeUser(ctx context.Context, name string) (*v1alpha1.User, error) {
	return call[v1alpha1.User](ctx, c.own(http.MethodDelete).Resource("users").Name(name), nil)
}

func whoamiCommand() *cobra.Command {
	var output outputFormat
	cmd := &cobra.Command{
		Use:     "whoami [-o json|yaml]",
		Short:   "Show whom the hub takes you for, and your rights",
		Example: "  hub --kubeconfig alice.kubeconfig user whoami",
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			user, err := call[v1alpha1.User](cmd.Context(), c.own(http.MethodGet, "whoami"), nil)
			if err != nil {
				return err
			}
			output.say(cmd.OutOrStdout(), "%s: %s", user.Name, describeAccess(*user))
			return output.print(cmd.OutOrStdout(), user)
		}),
	}
	output.register(cmd.Flags())
	return cmd
}

func describeAccess(u v1alpha1.User) string {
	switch {
	case u.UID == "":
		return u.Describe() + ", by certificate"
	case u.Expires.IsZero():
		return u.Describe() + ", until revoked"
	}
	return u.Describe() + ", until " + timeOrNone(u.Expires)
}
