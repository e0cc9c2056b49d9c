package identity

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"

	certutil "k8s.io/client-go/util/cert"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/internal/trust"
	"github.com/spokewire/spokewire/pkg/transport"
)

// What the state directory holds, beside [FileName].
const (
	folder = "identity"
	// The transport reads these two at each connect. One file has certificate and key, so that they change together.
	clientFile, caFile = "client.pem", "ca.crt"
	// joiningFile has the keys for which a token may have been used.
	joiningFile = "joining.json"
)

const memoBytes = 16 << 20

// Identity is an enrolled agent's.
type Identity struct {
	// dir is empty for one that is kept nowhere.
	dir  string
	keys *trust.Keys
	memo *trust.Memo
	file atomic.Pointer[File]
}

// InMemory returns an identity whose renewals are not stored.
func InMemory(f File) (*Identity, error) { return newIdentity("", f) }

func newIdentity(dir string, f File) (id *Identity, err error) {
	id = &Identity{dir: dir, memo: trust.NewMemo(memoBytes)}
	if id.keys, err = trust.KeysFrom(f.Seed); err != nil {
		return nil, err
	}
	return id, id.adopt(f)
}

// Open returns the identity in the given file, with its renewals. Given none, it returns the one
// that a token has brought, or nil.
func Open(stateDir, cluster, givenPath string, logger *slog.Logger) (*Identity, error) {
	dir := filepath.Join(stateDir, folder)
	kept, err := readEnrolled(filepath.Join(dir, FileName))
	switch {
	case errors.Is(err, errDamaged) && givenPath != "":
		logger.Warn("the renewed credentials are lost; going back to the first", "error", err)
	case errors.Is(err, errDamaged):
		return nil, fmt.Errorf(`%w; remove it, and enrol the agent again with "hub cluster revoke" and "hub token create"`, err)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case err == nil && kept.Grant.Cluster != cluster:
		return nil, fmt.Errorf("%s belongs to cluster %q, not %q; give this agent a --state-dir of its own", stateDir, kept.Grant.Cluster, cluster)
	}
	if givenPath == "" && kept.Token == "" {
		return nil, nil
	} else if givenPath == "" {
		return newIdentity(dir, kept)
	}

	given, err := readEnrolled(givenPath)
	switch {
	case err != nil:
		return nil, fmt.Errorf(`identityFile: %w; copy the whole folder of "hub cluster add --out"`, err)
	case given.Grant.Cluster != cluster:
		return nil, fmt.Errorf("%s is for cluster %q, not %q; check --spoke-cluster-name", givenPath, given.Grant.Cluster, cluster)
	case bytes.Equal(kept.Seed, given.Seed):
		return newIdentity(dir, kept)
	}
	return newIdentity(dir, given)
}

// adopt stores a file, and then uses it. After a crash in between, the next start writes the transport's files.
func (id *Identity) adopt(f File) error {
	if id.dir != "" {
		err := keep(filepath.Join(id.dir, FileName), f.Encode())
		if err == nil && f.Grant.Certificate != nil {
			err = errors.Join(keep(id.path(clientFile), slices.Concat(f.Grant.Certificate, f.TLSKey)), keep(id.path(caFile), f.brokerCA()))
		}
		if err != nil {
			return fmt.Errorf("store the agent's credentials: %w", err)
		}
	}
	id.file.Store(&f)
	return nil
}

func (f File) brokerCA() []byte {
	if f.Broker != nil && f.Broker.External {
		return f.Broker.BrokerCA
	}
	return f.Grant.HubCA
}

func (id *Identity) path(name string) string { return filepath.Join(id.dir, name) }

// Grant returns the newest.
func (id *Identity) Grant() v1alpha1.Grant { return id.file.Load().Grant }

func (id *Identity) channel() trust.Channel {
	g := id.Grant()
	return trust.Channel{Enrolment: g.Enrolment, Own: []*trust.Keys{id.keys}, Peers: g.HubKeys, Memo: id.memo}
}

func (id *Identity) address() transport.Address {
	g := id.Grant()
	return transport.Address{Source: g.Source, Cluster: g.Cluster}
}

// JoinedBroker returns the one that the hub has named to an agent with a token.
func (id *Identity) JoinedBroker() driver.Broker {
	f := id.file.Load()
	var files driver.Files
	if f.Grant.Certificate != nil {
		files.Cert, files.Key = id.path(clientFile), id.path(clientFile)
		if len(f.brokerCA()) > 0 {
			files.CA = id.path(caFile)
		}
	}
	return driver.For(*f.Broker, files)
}

// Renewing makes a broker's configuration use the renewed certificate and CAs. It leaves those that are the operator's own.
func (id *Identity) Renewing(b driver.Broker) driver.Broker {
	f := id.file.Load()
	if f.Grant.Certificate == nil || !b.HasTLS() {
		return b
	}
	var files driver.Files
	if certs, err := certutil.ParseCertsPEM(b.ClientCertificate()); err != nil || pki.SubjectOf(certs[0]).Role == pki.Cluster {
		files.Cert, files.Key = id.path(clientFile), id.path(clientFile)
		if f.Grant.EmbeddedBroker {
			files.CA = id.path(caFile)
		}
	}
	return b.With(files)
}
