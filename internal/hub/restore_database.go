package hub

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/pki"
)

// placeInDatabase moves the hub in a scratch folder to PostgreSQL. The keys are in their
// place before the commit, so that no crash leaves a hub without them.
func (d *dataDir) placeInDatabase(ctx context.Context, scratch string) (err error) {
	key, keyErr := os.ReadFile(filepath.Join(scratch, keyFile))
	authority, authorityErr := pki.Load(filepath.Join(scratch, authorityFile))
	if err := errors.Join(keyErr, authorityErr); err != nil {
		return err
	}
	log, err := eventlog.OpenSQLite(ctx, filepath.Join(scratch, logFile))
	if err != nil {
		return err
	}
	defer log.Close()
	if err := log.Update(ctx, fingerprintsOf(key, authority).put); err != nil {
		return err
	}

	var made []string
	err = log.CopyToPostgres(ctx, d.databaseURL, func() error {
		for _, name := range []string{keyFile, authorityFile} {
			made = slices.Concat(missingPaths(d.keysFile(name)), made)
			if err := placeKey(filepath.Join(scratch, name), d.keysFile(name)); err != nil {
				return err
			}
		}
		made = slices.Concat(missingPaths(d.file(databaseFile)), made)
		return d.markAsReplica()
	})
	if errors.Is(err, eventlog.ErrOutcomeUnknown) {
		return fmt.Errorf("the keys are in place, and %w; run the same command again, which refuses the database if the hub is there", eventlog.ErrOutcomeUnknown)
	}
	for i := 0; err != nil && i < len(made); i++ {
		_ = os.Remove(made[i])
	}
	return err
}

// placeKey takes a file that is there already if it is the same, as after the loss of only the database.
func placeKey(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if created, err := createOnce(to, content); err != nil || created {
		return err
	}
	present, err := os.ReadFile(to)
	if err == nil && !bytes.Equal(present, content) {
		return fmt.Errorf("%s is another hub's; move it away, or choose another folder", to)
	}
	return err
}
