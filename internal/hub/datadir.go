package hub

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokewire/spokewire/internal/archive"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/hub/enrolment"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/pki"
)

// The files of a data directory.
const (
	lockFile       = "hub.lock"
	logFile        = archive.LogFile
	keyFile        = archive.KeyFile
	authorityFile  = archive.AuthorityFile
	caCertFile     = "ca.crt"
	kubeconfigFile = "admin.kubeconfig"
	servingFile    = "serving.pem"
	sessionsFile   = "sessions.json"
	// databaseFile marks the directory of a hub on PostgreSQL.
	databaseFile = "database"
	// scratchPrefix begins the name of a folder that a backup or a restore works in.
	scratchPrefix = ".hub-scratch-"
)

const keyBytes = 32

var errInUse = errors.New("another hub is using")

// Storage says where a hub keeps its state.
type Storage struct {
	DataDir string
	// DatabaseURL, if set, puts the log in PostgreSQL. KeysDir may then hold the keys instead of DataDir.
	DatabaseURL, KeysDir string
}

type dataDir struct {
	path, keysPath, databaseURL string
	lock                        *flock.Flock
	log                         *eventlog.Log
	// shared is the same log if it is in PostgreSQL, and otherwise nil.
	shared *eventlog.Postgres
	store  *store.Store
	// authority is the CA that the hub began with. Its successors are in the log.
	authority *pki.Authority
	// fingerprints are those of the keys that a replica has loaded.
	fingerprints fingerprints
}

func (s Storage) check() error {
	switch {
	case s.DataDir == "":
		return errors.New("--data-dir is empty")
	case s.KeysDir != "" && s.DatabaseURL == "":
		return errors.New("--keys-dir is for replicas, and needs --database-url")
	}
	return nil
}

func openDataDir(ctx context.Context, storage Storage, source string, logger *slog.Logger) (*dataDir, error) {
	if err := storage.check(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(storage.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	d, err := lockDataDir(storage)
	if err != nil {
		return nil, err
	}
	if err := d.load(ctx, source, logger); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func lockDataDir(storage Storage) (*dataDir, error) {
	path := storage.DataDir
	d := &dataDir{path: path, keysPath: cmp.Or(storage.KeysDir, path), databaseURL: storage.DatabaseURL, lock: flock.New(filepath.Join(path, lockFile))}
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("%w %s; stop it, or choose another --data-dir", errInUse, path)
	}
	d.removeScratch()
	return d, nil
}

// removeScratch clears what a backup or a restore left when it was killed.
func (d *dataDir) removeScratch() {
	entries, _ := os.ReadDir(d.path)
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), scratchPrefix) {
			_ = os.RemoveAll(d.file(entry.Name())) // It only takes up room.
		}
	}
}

func (d *dataDir) load(ctx context.Context, source string, logger *slog.Logger) error {
	key, err := d.openLog(ctx, true, logger)
	if err != nil {
		return err
	}
	if err := d.setStore(store.Open(ctx, d.log, key, source)); err != nil {
		return err
	}
	if d.shared != nil {
		err = d.markAsReplica()
	} else {
		d.authority, err = pki.LoadOrCreate(d.file(authorityFile))
	}
	return err
}

// openLog returns the log's key.
func (d *dataDir) openLog(ctx context.Context, mayFound bool, logger *slog.Logger) (key []byte, err error) {
	switch {
	case d.databaseURL != "":
		return d.joinDatabase(ctx, mayFound, logger)
	case exists(d.file(databaseFile)):
		return nil, fmt.Errorf(`%s belongs to a hub on PostgreSQL; give its --database-url, or move it to SQLite with "hub backup" and "hub restore"`, d.path)
	}
	if key, err = d.loadKey(); err == nil {
		d.log, err = eventlog.OpenSQLite(ctx, d.file(logFile))
	}
	return key, err
}

func (d *dataDir) setStore(s *store.Store, err error) error {
	if d.store = s; errors.Is(err, store.ErrWrongKey) {
		return fmt.Errorf("%s: %w; restore the one that was made with %s", d.keysFile(keyFile), err, logFile)
	}
	return err
}

// loadKey makes a key only for a new log: one made for an old log would hide that the real one is lost.
func (d *dataDir) loadKey() ([]byte, error) {
	key, err := os.ReadFile(d.file(keyFile))
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if _, err := os.Stat(d.file(logFile)); err == nil {
		return nil, fmt.Errorf("%s is missing, and %s cannot be used without it; restore it from a backup", d.file(keyFile), logFile)
	}
	key = newKey()
	return key, renameio.WriteFile(d.file(keyFile), key, 0o600)
}

func newKey() []byte {
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // It never fails.
	return key
}

func (d *dataDir) keysFile(name string) string { return filepath.Join(d.keysPath, name) }

func (d *dataDir) file(name string) string { return filepath.Join(d.path, name) }

func (d *dataDir) close() (err error) {
	if d.log != nil {
		err = d.log.Close()
	}
	return errors.Join(err, d.lock.Unlock())
}

// writeAdminFiles runs at each start, since the address may have changed, and for each revision
// of the keys. Earlier kubeconfigs stay valid for as long as their CA.
func (d *dataDir) writeAdminFiles(server string, keys *enrolment.Keys) error {
	const name, user = "spokewire", "admin"
	cert, key, err := keys.Issuer().IssueClient(pki.Subject{Role: pki.Admin, Name: user})
	if err == nil {
		err = renameio.WriteFile(d.file(caCertFile), keys.Authorities.PEM(), 0o644)
	}
	if err != nil {
		return err
	}
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: keys.Authorities.PEM()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name + "-" + user: {ClientCertificateData: cert, ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name + "-" + user}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.file(kubeconfigFile), text, 0o600)
}
