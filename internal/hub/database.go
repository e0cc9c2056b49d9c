package hub

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/spokewire/spokewire/internal/durable"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/pki"
)

// The row by which a replica knows that it has the keys of the others.
const replicasTable, fingerprintsKey = "replicas", "fingerprints"

type fingerprints struct {
	Key       string `json:"key"`
	Authority string `json:"authority"`
}

func fingerprintsOf(key []byte, authority *pki.Authority) fingerprints {
	hash := func(content []byte) string {
		sum := sha256.Sum256(content)
		return hex.EncodeToString(sum[:])
	}
	return fingerprints{hash(key), hash(authority.CertificatePEM())}
}

func (f fingerprints) put(tx eventlog.Tx) error {
	row, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return tx.Put(replicasTable, fingerprintsKey, row)
}

// joinDatabase opens a log in PostgreSQL, and returns its key. With mayFound, an empty database becomes a new hub.
func (d *dataDir) joinDatabase(ctx context.Context, mayFound bool, logger *slog.Logger) (key []byte, err error) {
	if exists(d.file(logFile)) {
		return nil, fmt.Errorf(`%s holds a hub on SQLite, which --database-url would leave behind; move it with "hub backup" and "hub restore --database-url", or choose another --data-dir`, d.path)
	}
	// An empty database is more likely the wrong one if there are signs of a hub.
	var hindrance error
	switch {
	case exists(d.file(databaseFile)):
		hindrance = fmt.Errorf(`%s belongs to a hub on PostgreSQL, and the database is empty; correct --database-url, "hub restore" a backup, or remove %s to begin a new hub`, d.path, d.file(databaseFile))
	case exists(d.keysFile(logFile)):
		hindrance = errors.New(`--keys-dir holds a hub on SQLite, and the database is empty; move that hub with "hub backup" and "hub restore --database-url"`)
	case exists(d.keysFile(keyFile)) || exists(d.keysFile(authorityFile)):
		hindrance = fmt.Errorf(`%s has the keys of a hub, and the database is empty; correct --database-url, "hub restore" a backup, or move the keys away to begin a new hub`, d.keysPath)
	case !mayFound:
		hindrance = errors.New("the database holds no hub; correct --database-url")
	}
	d.shared, err = eventlog.OpenPostgres(ctx, eventlog.PostgresConfig{URL: d.databaseURL, Create: hindrance == nil, Logger: logger})
	if errors.Is(err, eventlog.ErrNoLog) {
		return nil, hindrance
	} else if err != nil {
		return nil, fmt.Errorf("--database-url: %w", err)
	}
	d.log = d.shared.Log

	// Under the database's lock, so that of replicas which start together only one makes keys.
	err = d.log.Update(ctx, func(tx eventlog.Tx) error {
		row, err := tx.Get(replicasTable, fingerprintsKey)
		switch isNew := errors.Is(err, eventlog.ErrNotFound); {
		case isNew && hindrance != nil:
			return hindrance
		case isNew:
			key, err = d.found(tx)
		case err == nil:
			key, err = d.loadSharedKeys(row)
		}
		return err
	})
	return key, err
}

// found makes the keys of a new hub, and records which they are.
func (d *dataDir) found(tx eventlog.Tx) ([]byte, error) {
	if head, err := tx.Head(); err != nil {
		return nil, err
	} else if head > 0 {
		return nil, fmt.Errorf(`%s has lost the fingerprints of its keys; "hub restore" a backup`, d.shared)
	}
	authority, err := pki.Generate()
	if err != nil {
		return nil, err
	}
	for name, content := range map[string][]byte{keyFile: newKey(), authorityFile: authority} {
		if _, err := createOnce(d.keysFile(name), content); err != nil {
			return nil, fmt.Errorf("make the new hub's %s: %w", name, err)
		}
	}
	key, err := d.loadKeys()
	if err != nil {
		return nil, err
	}
	return key, d.fingerprints.put(tx)
}

func (d *dataDir) loadSharedKeys(row []byte) ([]byte, error) {
	var want fingerprints
	if err := json.Unmarshal(row, &want); err != nil {
		return nil, fmt.Errorf("%s: the fingerprints of its keys: %w", d.shared, err)
	}
	key, err := d.loadKeys()
	if err == nil {
		switch have := d.fingerprints; {
		case have.Key != want.Key:
			err = fmt.Errorf("%s is another hub's", d.keysFile(keyFile))
		case have.Authority != want.Authority:
			err = fmt.Errorf("%s is another hub's", d.keysFile(authorityFile))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s holds a hub whose keys this replica lacks: %w; copy %s and %s from another replica to %s, or share them with --keys-dir",
			d.shared, err, keyFile, authorityFile, filepath.Dir(d.keysFile(keyFile)))
	}
	return key, nil
}

func (d *dataDir) loadKeys() (key []byte, err error) {
	if key, err = os.ReadFile(d.keysFile(keyFile)); err != nil {
		return nil, err
	} else if len(key) == 0 {
		return nil, fmt.Errorf("%s is empty", d.keysFile(keyFile))
	}
	if d.authority, err = pki.Load(d.keysFile(authorityFile)); err == nil {
		d.fingerprints = fingerprintsOf(key, d.authority)
	}
	return key, err
}

// checkFingerprints fails unless the database is still the one that this replica has joined.
func (d *dataDir) checkFingerprints(r eventlog.Reader) error {
	var stored fingerprints
	row, err := r.Get(replicasTable, fingerprintsKey)
	if err == nil {
		err = json.Unmarshal(row, &stored)
	}
	if errors.Is(err, eventlog.ErrNotFound) || (err == nil && stored != d.fingerprints) {
		return fmt.Errorf("%s now holds another hub; restart this replica with that hub's keys, or correct --database-url", d.shared)
	}
	return err
}

// markAsReplica keeps a start without --database-url from beginning an empty hub here.
func (d *dataDir) markAsReplica() error {
	return renameio.WriteFile(d.file(databaseFile), []byte("This hub's event log is in PostgreSQL. Start it with --database-url.\n"), 0o600)
}

// createOnce makes a file that is whole as soon as it is there, and replaces none.
func createOnce(path string, content []byte) (created bool, _ error) {
	if exists(path) {
		return false, nil
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return false, err
	}
	file, err := os.CreateTemp(dir, "."+filepath.Base(path))
	if err != nil {
		return false, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return false, err
	}
	if err = os.Link(file.Name(), path); errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil { // Some shared file systems have no links.
		err = os.Rename(file.Name(), path)
	}
	return err == nil, errors.Join(err, durable.Sync(dir))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
