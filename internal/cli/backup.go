package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/archive"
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
			if file, ok := cmd.OutOrStdout().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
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
	body, err := c.rest.Get().AbsPath("/apis", v1alpha1.GroupVersion.String(), "backup").Stream(ctx)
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

func (c *client) backupToFile(ctx context.Context, path string) (archive.Info, error) {
	// A rename would replace a device or a link, not write to it.
	if existing, err := os.Lstat(path); path == "" || err == nil && !existing.Mode().IsRegular() {
		return archive.Info{}, fmt.Errorf("-o: %q is not a regular file; name one, or - for standard output", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return archive.Info{}, fmt.Errorf("-o: %w", err)
	}
	defer dir.Close()
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir.Name()), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return archive.Info{}, fmt.Errorf("-o: %w", err)
	}
	defer func() { _ = file.Cleanup() }()
	info, err := c.backup(ctx, file)
	if err != nil {
		return info, err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return info, err
	}
	return info, dir.Sync()
}
