package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/spokewire/spokewire/internal/archive"
	"github.com/spokewire/spokewire/internal/process"
)

func backupCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "backup -o FILE",
		Short: "Save a running hub to one file",
		Long: `Save a running hub to one archive, for "hub restore": its log, its key and its
certificate authority. Whoever has the archive can read every Secret and act as the
admin. FILE appears, or is replaced, only once the whole archive is verified.`,
		Example: `  hub backup -o hub.tar.gz
  hub backup -o - | age --encrypt --recipients-file keys.txt > hub.tar.gz.age`,
		Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			if path != "-" {
				info, err := c.backupToFile(cmd.Context(), path)
				if err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "hub backed up to %s (up to event %d)\n", path, info.Sequence)
				}
				return err
			}
			if process.IsTerminal(cmd.OutOrStdout()) {
				return errors.New("standard output is a terminal; redirect it, or give -o FILE")
			}
			info, err := c.backup(cmd.Context(), cmd.OutOrStdout())
			if err == nil {
				fmt.Fprintf(c.progress, "hub backed up (up to event %d)\n", info.Sequence)
			}
			return err
		}),
	}
	cmd.Flags().StringVarP(&path, "output", "o", "", "`file` to write, or - for standard output (required)")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	return cmd
}

// backup has no timeout, since a log may be of any size.
func (c *client) backup(ctx context.Context, w io.Writer) (archive.Info, error) {
	body, err := c.own(http.MethodGet, "backup").Stream(ctx)
	if err != nil {
		return archive.Info{}, err
	}
	defer body.Close()
	info, err := archive.Verify(io.TeeReader(body, w))
	if err != nil {
		return info, fmt.Errorf("the backup is not complete: %w", err)
	}
	return info, nil
}

func (c *client) backupToFile(ctx context.Context, path string) (info archive.Info, _ error) {
	err := writeWhole(path, func(w io.Writer) (err error) {
		info, err = c.backup(ctx, w)
		return err
	})
	return info, err
}
