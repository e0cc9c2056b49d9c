package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

func kubeconfigCommand() *cobra.Command {
	var dataDir string
	cmd := &cobra.Command{
		Use:   "kubeconfig --data-dir DIR",
		Short: "Print a hub's admin.kubeconfig",
		Long: `Print DIR/admin.kubeconfig, which holds the admin's private key. This gets it out of a
container that has no shell, where "kubectl cp" does not work.`,
		Example: `  # In the hub's pod, through "kubectl exec"
  hub kubeconfig --data-dir /var/lib/spokewire/hub`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dataDir == "" {
				return errors.New("--data-dir is empty")
			}
			text, err := os.ReadFile(filepath.Join(dataDir, "admin.kubeconfig"))
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf(`%s has no admin.kubeconfig; "hub serve" writes it there once it has started`, dataDir)
			} else if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		},
	}
	cmd.Flags().StringVar(&dataDir, "data-dir", "", "`directory` of the hub (required)")
	cobra.CheckErr(cmd.MarkFlagRequired("data-dir"))
	return cmd
}
