package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spokewire/spokewire/internal/agent/journal"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/internal/recording"
)

func journalCommand() *cobra.Command {
	var stateDir, path string
	cmd := &cobra.Command{
		Use:   "journal --state-dir DIR",
		Short: "Print the agent's journal",
		Long: `Print what the agent has received, decided and done, oldest first, as a recording for
"hub replay" or jq. The agent may be running.`,
		Example: `  agent journal --state-dir /var/lib/spokewire -o edge1.jsonl
  agent journal --state-dir /var/lib/spokewire | hub replay -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			snapshot, err := journal.Open(stateDir)
			if err != nil {
				return err
			}
			defer snapshot.Close()
			out, err := recording.Create(path, process.Shielded(cmd.OutOrStdout()))
			if err != nil {
				return fmt.Errorf("-o: %w", err)
			}
			_, err = snapshot.WriteTo(out)
			return errors.Join(err, out.Close())
		},
	}
	cmd.Flags().StringVar(&stateDir, "state-dir", "", "the agent's state `directory` (required)")
	cmd.Flags().StringVarP(&path, "output", "o", "-", "new `file` to write, or - for standard output")
	cobra.CheckErr(cmd.MarkFlagRequired("state-dir"))
	return cmd
}

func parseJournalSize(text string) (int64, error) {
	size, err := resource.ParseQuantity(text)
	if bytes := size.Value(); err == nil && (bytes == 0 || bytes >= journal.MinBytes) {
		return bytes, nil
	}
	return 0, fmt.Errorf("--journal-size is %q; give 0, or at least %dKi in a form such as 16Mi or 1G", text, journal.MinBytes>>10)
}
