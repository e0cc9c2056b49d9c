package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// writeWhole makes or replaces the file of -o only if write succeeds. Only its owner can read it.
func writeWhole(path string, write func(io.Writer) error) error {
	// A rename would replace a device or a link, not write to it.
	if existing, err := os.Lstat(path); path == "" || err == nil && !existing.Mode().IsRegular() {
		return fmt.Errorf("-o: %q is not a regular file; name one, or - for standard output", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return fmt.Errorf("-o: %w", err)
	}
	defer dir.Close()
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir.Name()), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return fmt.Errorf("-o: %w", err)
	}
	defer func() { _ = file.Cleanup() }()
	if err := write(file); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return dir.Sync()
}
