package store

import (
	"context"
	"errors"

	"github.com/spokewire/spokewire/internal/eventlog"
)

const keysStream = "keys"

// KeysChanged is a step in a rotation of the hub's CA and keys. Its data is a whole [Keyring].
const KeysChanged = "io.spokewire.keys.changed"

// Keyring says which generations of keys the hub has.
type Keyring struct {
	// Revision is 1 at first, and then the number of the event, which not even a restore issues twice.
	Revision int64 `json:"revision"`
	// IssuerSince is the revision from which on the present CA has issued the client certificates, or 0.
	IssuerSince int64 `json:"issuerSince,omitempty"`
	// Changes counts the events.
	Changes int64 `json:"changes"`
	// Current and Next refer to blobs. Without Current, the hub has the keys that it began with.
	Current string `json:"current,omitempty"`
	Next    string `json:"next,omitempty"`
	// NextIssues means that new client certificates are from the next CA.
	NextIssues bool `json:"nextIssues,omitempty"`
}

// Generation is the private part of one. Like any blob, it is stored encrypted.
type Generation struct {
	// Authority is the CA with its key, in PEM.
	Authority []byte `json:"authority"`
	Seed      []byte `json:"seed"`
}

// FirstSeed is that of the keys that the hub began with, whose CA is in a file.
func (s *Store) FirstSeed() []byte { return []byte(s.key.sum("first seed", nil)) }

// Keyring returns the hub's.
func (s *Store) Keyring(ctx context.Context) (Keyring, error) { return read(ctx, s, view.keyring) }

func (v view) keyring() (Keyring, error) {
	ring := Keyring{Revision: 1}
	events, err := v.reader.Latest(keysStream, []string{KeysChanged}, present)
	if len(events) > 0 {
		err = decode(events[0], &ring)
	}
	return ring, err
}

// Generation returns one that a keyring refers to.
func (s *Store) Generation(ctx context.Context, hash string) (Generation, error) {
	return read(ctx, s, func(v view) (Generation, error) { return jsonBlob[Generation](v, hash) })
}

// ChangeKeyring stores the successor of a keyring, with a new next generation unless that is nil.
func (s *Store) ChangeKeyring(ctx context.Context, r Request, ring Keyring, next *Generation) error {
	return s.Transact(ctx, r, func(tx *Tx) error {
		stored, err := tx.keyring()
		head, headErr := tx.reader.Head()
		if err := errors.Join(err, headErr); err != nil {
			return err
		} else if stored.Revision != ring.Revision {
			return ErrOutdated
		}
		if next != nil {
			blob, err := s.key.jsonBlob(next)
			if err := errors.Join(err, tx.putBlobs([]eventlog.Blob{blob})); err != nil {
				return err
			}
			ring.Next = blob.Hash
		}
		if ring.Revision, ring.IssuerSince, ring.Changes = head+1, stored.IssuerSince, stored.Changes+1; ring.NextIssues && !stored.NextIssues {
			ring.IssuerSince = ring.Revision
		}
		_, err = tx.append(keysStream, ring.Changes, KeysChanged, ring)
		return err
	})
}
