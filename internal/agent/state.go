package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// stateFormat covers the buckets and their JSON. A change needs a migration from every released version.
const stateFormat = 1

const (
	stateFile   = "agent.db"
	lockTimeout = 2 * time.Second
)

// Buckets. All but the first are keyed by bundle.
const (
	metaBucket     = "meta"
	inboxBucket    = "inbox"    // inbox.Entry
	memoryBucket   = "applied"  // apply.Memory
	statusBucket   = "reported" // bundle.Status: the last that the broker took
	finishedBucket = "finished" // statussync.Finished
)

// Keys in the meta bucket.
const (
	formatKey   = "format"
	clusterKey  = "cluster"
	hubKey      = "hub"
	sequenceKey = "sequence" // No sequence ID above this one has been used.
)

// key identifies a bundle. A source is a URI reference, and so has no NUL.
type key string

func keyOf(source, id string) key { return key(source + "\x00" + id) }

func headerKey(h bundle.Header) key { return keyOf(h.Source, h.ID) }

// state is the agent's durable memory.
type state struct{ db *bolt.DB }

// stateTx writes only what differs, and so commits only then, to spare flash.
type stateTx struct {
	tx    *bolt.Tx
	dirty bool
}

// openState also returns the hub address that the state was first used with.
func openState(dir, cluster, hub string) (_ *state, firstHub string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, "", fmt.Errorf("--state-dir: %w", err)
	}
	path := filepath.Join(dir, stateFile)
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockTimeout})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, "", fmt.Errorf("another agent is using %s; stop it, or choose another --state-dir", dir)
	} else if err != nil {
		return nil, "", fmt.Errorf("open %s: %w", path, err)
	}

	s := &state{db}
	err = s.update(func(tx *stateTx) error {
		format, err := settle(tx, formatKey, stateFormat)
		if err == nil && format > stateFormat {
			return fmt.Errorf("format %d is newer than this agent reads (%d); upgrade the agent", format, stateFormat)
		}
		owner, clusterErr := settle(tx, clusterKey, cluster)
		if clusterErr == nil && owner != cluster {
			return fmt.Errorf("it holds the bundles of cluster %q, not %q; choose another --state-dir", owner, cluster)
		}
		var hubErr error
		firstHub, hubErr = settle(tx, hubKey, hub)
		return errors.Join(err, clusterErr, hubErr)
	})
	if err != nil {
		return nil, "", errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return s, firstHub, nil
}

// settle returns a setting, which is the given value unless one was stored before.
func settle[T any](tx *stateTx, name key, value T) (T, error) {
	if found, err := tx.get(metaBucket, name, &value); found || err != nil {
		return value, err
	}
	return value, tx.put(metaBucket, name, value)
}

func (s *state) view(read func(*stateTx) error) error {
	return s.db.View(func(tx *bolt.Tx) error { return read(&stateTx{tx: tx}) })
}

func (s *state) update(write func(*stateTx) error) error {
	boltTx, err := s.db.Begin(true)
	if err != nil {
		return err
	}
	defer func() { _ = boltTx.Rollback() }()
	tx := &stateTx{tx: boltTx}
	if err := write(tx); err != nil || !tx.dirty {
		return err
	}
	return boltTx.Commit()
}

func (t *stateTx) raw(bucket string, k key) []byte {
	if b := t.tx.Bucket([]byte(bucket)); b != nil {
		return b.Get([]byte(k))
	}
	return nil
}

func (t *stateTx) get(bucket string, k key, into any) (found bool, _ error) {
	data := t.raw(bucket, k)
	if data == nil {
		return false, nil
	}
	if err := json.Unmarshal(data, into); err != nil {
		return false, fmt.Errorf("state: %s %q: %w", bucket, k, err)
	}
	return true, nil
}

func (t *stateTx) put(bucket string, k key, value any) error {
	data, err := json.Marshal(value)
	if err != nil || bytes.Equal(data, t.raw(bucket, k)) {
		return err
	}
	b, err := t.tx.CreateBucketIfNotExists([]byte(bucket))
	if err != nil {
		return err
	}
	t.dirty = true
	return b.Put([]byte(k), data)
}

func (t *stateTx) delete(bucket string, k key) error {
	if t.raw(bucket, k) == nil {
		return nil
	}
	t.dirty = true
	return t.tx.Bucket([]byte(bucket)).Delete([]byte(k))
}

// each visits every value in a bucket.
func each[T any](s *state, bucket string, visit func(T)) error {
	return s.view(func(t *stateTx) error {
		b := t.tx.Bucket([]byte(bucket))
		if b == nil {
			return nil
		}
		return b.ForEach(func(k, _ []byte) error {
			var value T
			_, err := t.get(bucket, key(k), &value)
			if err == nil {
				visit(value)
			}
			return err
		})
	})
}
