package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/standing"
)

// TokenCommand returns "hub token".
func TokenCommand() *cobra.Command {
	return group("token", "Create, list and revoke join tokens", "  hub token create --cluster edge1", tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand())
}

func tokenCreateCommand() *cobra.Command {
	var want v1alpha1.TokenRequest
	var ttl time.Duration
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "create [--cluster NAME] [--ttl TIME]",
		Short: "Print a token with which one agent can join",
		Long: `Print a token with which one agent can join, once. It names the hub and pins its CA.
The agent makes its own keys, so no private key travels. With --cluster, that cluster is
added if need be, and is sent nothing until its agent has joined. Without it, the agent
may choose any name that the hub does not have.`,
		Example: `  hub token create --cluster edge1 --label region=north --ttl 24h`,
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			if cmd.Flags().Changed("cluster") && want.Cluster == "" {
				return errors.New("--cluster is empty; leave it out for a token that takes any new name")
			}
			want.Seconds, want.API = int64(ttl.Seconds()), strings.TrimSuffix(want.API, "/")
			token, err := call[v1alpha1.Token](cmd.Context(), c.own(http.MethodPost, "tokens"), want)
			if err != nil {
				return err
			}
			output.say(cmd.OutOrStdout(), "%s", token.Token)
			fmt.Fprintf(c.progress, "Token %s works once, until %s. Run on the cluster:\n  SPOKEWIRE_JOIN_TOKEN=TOKEN agent --spoke-cluster-name %s --spoke-kubeconfig FILE --state-dir DIR\n",
				token.ID, token.Expires.Format(time.RFC3339), cmp.Or(token.Cluster, "NAME"))
			c.warnOfLoopback("the hub", strings.TrimPrefix(token.API, "https://"), `give --hub-url, or --listen and --advertise to "hub serve"`)
			return output.print(cmd.OutOrStdout(), token)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&want.Cluster, "cluster", "", "the only `name` that the token can enrol")
	flags.DurationVar(&ttl, "ttl", time.Hour, "`time` for which the token works")
	flags.StringToStringVar(&want.Labels, "label", nil, "a label for the new cluster, as `key=value`; may be repeated")
	flags.StringVar(&want.API, "hub-url", "", "`URL` at which the agent reaches the hub's API (default: the one that the hub advertises)")
	flags.BoolVar(&want.WebSocket, "websocket", false, "have the agent connect by WebSocket, which passes HTTPS proxies")
	output.register(flags)
	return cmd
}

func tokenListCommand() *cobra.Command {
	var all bool
	var output outputFormat
	cmd := &cobra.Command{
		Use:     "list [--all]",
		Short:   "List the join tokens that can still be used",
		Example: `  hub token list --all`,
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			list, err := call[v1alpha1.List[v1alpha1.Token]](cmd.Context(), c.own(http.MethodGet, "tokens"), nil)
			if err != nil {
				return err
			}
			list.Items = slices.DeleteFunc(list.Items, func(t v1alpha1.Token) bool { return !all && t.State != v1alpha1.TokenUnused })
			if output != "" {
				return output.print(cmd.OutOrStdout(), list)
			}
			rows := [][]string{{"ID", "STATE", "CLUSTER", "CREATOR", "EXPIRES"}}
			for _, t := range list.Items {
				rows = append(rows, []string{t.ID, string(t.State), cmp.Or(t.Cluster, standing.None), t.Creator, t.Expires.Format(time.RFC3339)})
			}
			return printTable(cmd.OutOrStdout(), rows)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "also list those that are used, expired or revoked")
	output.register(cmd.Flags())
	return cmd
}

func tokenRevokeCommand() *cobra.Command {
	var output outputFormat
	cmd := &cobra.Command{
		Use:     "revoke ID",
		Short:   "Void a join token that has not been used",
		Example: `  hub token revoke 3f9c0a1b77de`,
		Args:    cobra.ExactArgs(1),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			if strings.Contains(args[0], ".") { // A URL may end in a proxy's log.
				return errors.New(`give the token's ID, and not the token; "hub token list" has it`)
			}
			token, err := call[v1alpha1.Token](cmd.Context(), c.own(http.MethodDelete).Resource("tokens").Name(args[0]), nil)
			if err != nil {
				return err
			}
			output.say(cmd.OutOrStdout(), "token %s %s", token.ID, strings.ToLower(string(token.State)))
			return output.print(cmd.OutOrStdout(), token)
		}),
	}
	output.register(cmd.Flags())
	return cmd
}
