package cli

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

func uiCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ui",
		Short: "Print a link that logs a browser in to the dashboard",
		Long: `Print a link to the hub's dashboard. It works once, for a few minutes, and starts a
session that can read the dashboard and nothing else. The session shows only the caller's
clusters, and ends with the caller's access.`,
		Example: `  hub ui
  xdg-open "$(hub ui)"`,
		Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			login, err := call[v1alpha1.Login](cmd.Context(), c.own(http.MethodPost, "logins"), nil)
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintln(cmd.OutOrStdout(), strings.TrimSuffix(c.host, "/")+login.Link); err != nil {
				return err
			}
			const minute, hour = 60, 3600
			fmt.Fprintf(c.progress, `Open the link within %d minutes. It works once, and logs you in for %d hours.
The hub's certificate is from its own CA, so a browser warns until it trusts the ca.crt in the hub's data directory.
`, login.LinkSeconds/minute, login.SessionSeconds/hour)
			return nil
		}),
	}
}
