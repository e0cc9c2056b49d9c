package cli

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/process"
)

// namedClusters bounds a list for people. -o json has all.
const namedClusters = 20

// KeysCommand returns "hub keys".
func KeysCommand() *cobra.Command {
	list := keysCommand(&cobra.Command{
		Use: "list", Short: "List the hub's CAs, and the clusters that lack the newest", Example: "  hub keys list",
	}, "", "")
	rotate := keysCommand(&cobra.Command{
		Use:   "rotate [--prepare]",
		Short: "Begin to replace the hub's CA and signing keys",
		Long: `Make a new CA and new keys. Enrolled agents fetch them, with a new certificate, within a
heartbeat. The hub goes on serving and signing with the old ones until "hub keys retire",
so a site that is away loses nothing. An external broker that checks certificates must
trust the new CA first: run this with --prepare, give it "hub keys ca", and run this again.`,
		Example: "  hub keys rotate",
	}, "prepare", "only make the new CA known, and go on issuing certificates with the old")
	retire := keysCommand(&cobra.Command{
		Use:   "retire [--force]",
		Short: "End a rotation: stop trusting the old CA and keys",
		Long: `Serve and sign with the new keys, and stop trusting the old. Every kubeconfig from before
"hub keys rotate" stops working. It refuses while a cluster lacks the new keys.
Issue the folders of --out and --manifests again afterwards: with an old one, an agent
that loses its state cannot come back.`,
		Example: "  hub keys retire",
	}, "force", "cut off the clusters that lack the new keys; they must be enrolled again")
	ca := &cobra.Command{
		Use: "ca", Short: "Print the certificates of the hub's CAs", Example: "  hub keys ca > hub-ca.crt", Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			keys, err := call[v1alpha1.HubKeys](cmd.Context(), c.own(http.MethodGet, "keys"), nil)
			if err == nil {
				_, err = cmd.OutOrStdout().Write(keys.CA)
			}
			return err
		}),
	}
	return group("keys", "Rotate the hub's CA and signing keys", "  hub keys list", list, ca, rotate, retire)
}

// keysCommand posts to the route of its name if it has a flag, and prints the keys.
func keysCommand(cmd *cobra.Command, flag, usage string) *cobra.Command {
	var output outputFormat
	var isSet bool
	if output.register(cmd.Flags()); flag != "" {
		cmd.Flags().BoolVar(&isSet, flag, false, usage)
		process.IgnoreEnvironment(cmd.Flags(), flag)
	}
	cmd.Args, cmd.RunE = cobra.NoArgs, withClient(func(cmd *cobra.Command, c *client, _ []string) error {
		request := c.own(http.MethodGet, "keys")
		if flag != "" {
			request = c.own(http.MethodPost, "keys", cmd.Name()).Param(flag, strconv.FormatBool(isSet))
		}
		keys, err := call[v1alpha1.HubKeys](cmd.Context(), request, nil)
		if err != nil {
			return err
		} else if output != "" {
			return output.print(cmd.OutOrStdout(), keys)
		}
		rows := [][]string{{"CA", "SERVES", "ISSUES", "EXPIRES"}}
		for i, g := range keys.Generations {
			rows = append(rows, []string{g.Fingerprint, strconv.FormatBool(i == 0), strconv.FormatBool(g.Issues), g.Expires.Format(time.DateOnly)})
		}
		err = printTable(cmd.OutOrStdout(), rows)
		if len(keys.Behind) > 0 {
			printLine(cmd.OutOrStdout(), "%s these keys yet: %s", count(len(keys.Behind), "cluster does not hold", "clusters do not hold"),
				strings.Join(keys.Behind[:min(len(keys.Behind), namedClusters)], ", "))
		}
		return err
	})
	return cmd
}
