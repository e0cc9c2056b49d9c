package hub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokewire/spokewire/internal/archive"
	"github.com/spokewire/spokewire/internal/eventlog"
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
	// scratchPrefix begins the name of a folder that a backup or a restore works in.
	scratchPrefix = ".hub-scratch-"
)

const keyBytes = 32

var errInUse = errors.New("another hub is using")

type dataDir struct {
	path      string
	lock      *flock.Flock
	log       *eventlog.Log
	store     *store.Store
	authority *pki.Authority
}

func openDataDir(ctx context.Context, path, source string) (*dataDir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	d, err := lockDataDir(path)
	if err != nil {
		return nil, err
	}
	if err := d.load(ctx, source); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func lockDataDir(path string) (*dataDir, error) {
	d := &dataDir{path: path, lock: flock.New(filepath.Join(path, lockFile))}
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

func (d *dataDir) load(ctx context.Context, source string) (err error) {
	if err := d.loadStore(ctx, func(key []byte) (*store.Store, error) { return store.Open(ctx, d.log, key, source) }); err != nil {
		return err
	}
	if d.authority, err = pki.LoadOrCreate(d.file(authorityFile)); err != nil {
		return err
	}
	return renameio.WriteFile(d.file(caCertFile), d.authority.CertificatePEM(), 0o644)
}

func (d *dataDir) loadStore(ctx context.Context, open func(key []byte) (*store.Store, error)) error {
	key, err := d.loadKey()
	if err != nil {
		return err
	}
	if d.log, err = eventlog.OpenSQLite(ctx, d.file(logFile)); err != nil {
		return err
	}
	if d.store, err = open(key); errors.Is(err, store.ErrWrongKey) {
		return fmt.Errorf("%s: %w; restore the one that was made with %s", d.file(keyFile), err, logFile)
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
	key = make([]byte, keyBytes)
	_, _ = rand.Read(key) // It never fails.
	return key, renameio.WriteFile(d.file(keyFile), key, 0o600)
}

func (d *dataDir) file(name string) string { return filepath.Join(d.path, name) }

func (d *dataDir) close() (err error) {
	if d.log != nil {
		err = d.log.Close()
	}
	return errors.Join(err, d.lock.Unlock())
}

// writeAdminKubeconfig runs at each start, since the address may have changed. Earlier copies stay valid.
func (d *dataDir) writeAdminKubeconfig(server string) (path string, err error) {
	const name, user = "spokewire", "admin"
	cert, key, err := d.authority.IssueClient(pki.Subject{Role: pki.Admin, Name: user})
	if err != nil {
		return "", err
	}
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: d.authority.CertificatePEM()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name + "-" + user: {ClientCertificateData: cert, ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name + "-" + user}},
		CurrentContext: name,
	})
	if err != nil {
		return "", err
	}
	return d.file(kubeconfigFile), renameio.WriteFile(d.file(kubeconfigFile), text, 0o600)
}
