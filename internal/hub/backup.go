package hub

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spokewire/spokewire/internal/archive"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/pki"
)

// backup writes an archive of a running hub. The copy of the log is made in the data
// directory, which is already trusted with Secrets.
func (d *dataDir) backup(ctx context.Context, w io.Writer) error {
	key, authority, err := d.readKeys(ctx)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(d.path, scratchPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	info := archive.Info{Created: time.Now().UTC().Truncate(time.Second), Source: d.store.Source()}
	copied := filepath.Join(scratch, logFile)
	if info.Sequence, err = d.log.Backup(ctx, copied); err != nil {
		return err
	}
	log, err := os.Open(copied)
	if err != nil {
		return err
	}
	defer log.Close()
	return archive.Write(w, info, archive.Files{Key: bytes.NewReader(key), Authority: bytes.NewReader(authority), Log: log})
}

// readKeys refuses files that have changed since the start, which would make a backup that cannot be restored.
func (d *dataDir) readKeys(ctx context.Context) (key, authority []byte, _ error) {
	key, keyErr := os.ReadFile(d.keysFile(keyFile))
	authority, authorityErr := os.ReadFile(d.keysFile(authorityFile))
	if err := errors.Join(keyErr, authorityErr); err != nil {
		return nil, nil, err
	}
	if _, err := store.Open(ctx, d.log, key, ""); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", d.keysFile(keyFile), err)
	}
	if stored, err := pki.Load(d.keysFile(authorityFile)); err != nil {
		return nil, nil, err
	} else if !bytes.Equal(stored.CertificatePEM(), d.authority.CertificatePEM()) {
		return nil, nil, fmt.Errorf("%s is not the authority that this hub is using", d.keysFile(authorityFile))
	}
	return key, authority, nil
}
