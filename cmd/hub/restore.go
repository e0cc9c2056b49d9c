package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/spokewire/spokewire/internal/hub"
	"github.com/spokewire/spokewire/internal/process"
)

func restoreCommand() *cobra.Command {
	var storage hub.Storage
	cmd := &cobra.Command{
		Use:   "restore FILE --data-dir DIR",
		Short: "Make a data directory from a backup",
		Long: `Make a data directory from an archive of "hub backup", or from standard input if FILE
is -. DIR must not hold a hub. The restored hub has the same certificate authority, so
agents and admins keep their credentials. Stop the old hub before you start it.
Enrolments, revocations and rotations that followed the backup are lost.

With --database-url the log goes to PostgreSQL, which must hold no hub, and without it to
SQLite. Either takes a backup of the other.`,
		Example: `  hub restore hub.tar.gz --data-dir data
  hub serve --data-dir data

  # Move a hub to PostgreSQL
  hub restore hub.tar.gz --data-dir replica1 --keys-dir keys --database-url postgres://hub@db.example.com/hub`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, backup := "standard input", cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				name, backup = args[0], file
			}
			info, err := hub.Restore(cmd.Context(), process.UntilDone(cmd.Context(), backup), storage)
			if err != nil {
				return fmt.Errorf("cannot restore %s: %w", name, err)
			}
			where := storage.DataDir
			if storage.DatabaseURL != "" {
				where += " and the database"
			}
			fmt.Fprintf(cmd.OutOrStdout(), "hub restored to %s as it was at %s (event %d)\n", where, info.Created.Format(time.RFC3339), info.Sequence)
			fmt.Fprintln(cmd.ErrOrStderr(), `Warning: clusters and users that were revoked after that time are let in again. Before others can reach the hub, repeat each "hub cluster revoke" and "hub user revoke".`)
			return nil
		},
	}
	cmd.Flags().StringVar(&storage.DataDir, "data-dir", "", "`directory` to make the hub in (required)")
	cmd.Flags().StringVar(&storage.DatabaseURL, "database-url", "", "PostgreSQL `URL` of an empty database for the event log, instead of SQLite")
	cmd.Flags().StringVar(&storage.KeysDir, "keys-dir", "", "with --database-url, the `directory` for hub.key and ca.pem (default: --data-dir)")
	cobra.CheckErr(cmd.MarkFlagRequired("data-dir"))
	return cmd
}
