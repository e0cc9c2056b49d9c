package agent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/quickjson"
)

// stateFormat covers the buckets and their JSON. A change needs a migration from every released version.
const stateFormat = 2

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
	repairsBucket  = "repairs"  // repairs
)

// Keys in the meta bucket.
const (
	formatKey   = "format"
	clusterKey  = "cluster"
	hubKey      = "hub"
	sequenceKey = "sequence" // No sequence ID above this one has been used.
	hubsKey     = "hubs"     // The sources that are Spokewire hubs.
	tallyKey    = "tally"    // The sum of the other values' checksums, which shows that none is missing.
)

type key = inbox.Key

// state is the agent's durable memory.
type state struct {
	db       *bolt.DB
	file     *os.File // The one that db has open.
	pageSize int64
	commits  commits
	// setAside says why the last file was set aside, and where it is. It is nil if none was.
	setAside error

	// damaged is closed once damage is found. Every later transaction then fails with it.
	damaged    chan struct{}
	damage     error
	damageOnce sync.Once
}

// stateTx writes only what differs, and so commits only then, to spare flash.
type stateTx struct {
	state   *state
	tx      *bolt.Tx
	changes int
	// added is what the transaction adds to the tally, modulo 2^64.
	added uint64
}

func (s *state) view(read func(*stateTx) error) error { return s.transact(false, read) }

func (s *state) transact(writable bool, run func(*stateTx) error) error {
	t := &stateTx{state: s}
	err := s.guard(func() (err error) {
		if err = s.checkHead(); err == nil {
			t.tx, err = s.db.Begin(writable)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer func() { _ = t.tx.Rollback() }()
	if err := run(t); err != nil {
		return err
	}
	return s.knownDamage() // Even if run chose to ignore it.
}

// read passes a value's JSON, which is nil if there is none, and its share of the tally.
func (t *stateTx) read(bucket string, k key, use func(data []byte, sum uint32) error) error {
	return t.state.guard(func() error {
		b := t.tx.Bucket([]byte(bucket))
		if b == nil {
			return use(nil, 0)
		}
		if stored := b.Get([]byte(k)); stored != nil {
			data, sum, err := unseal(bucket, k, stored)
			if err != nil {
				return err
			}
			return use(data, sum)
		}
		// A search that a damaged key has misled ends next to that key.
		cursor := b.Cursor()
		after, afterValue := cursor.Seek([]byte(k))
		before, beforeValue := cursor.Prev()
		for _, near := range [][2][]byte{{after, afterValue}, {before, beforeValue}} {
			if _, _, err := unseal(bucket, key(near[0]), near[1]); near[0] != nil && err != nil {
				return err
			}
		}
		return use(nil, 0)
	})
}

func (t *stateTx) get(bucket string, k key, into any) (found bool, _ error) {
	err := t.read(bucket, k, func(data []byte, _ uint32) error {
		if data == nil {
			return nil
		}
		if err := quickjson.Unmarshal(data, into); err != nil {
			return fmt.Errorf("state: %s %q: %w", bucket, k, err)
		}
		found = true
		return nil
	})
	return found, err
}

func (t *stateTx) put(bucket string, k key, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return t.read(bucket, k, func(old []byte, oldSum uint32) error {
		if bytes.Equal(data, old) {
			return nil
		}
		return t.write(bucket, k, data, oldSum)
	})
}

// write replaces a value whose share of the tally was oldSum.
func (t *stateTx) write(bucket string, k key, data []byte, oldSum uint32) error {
	b, err := t.tx.CreateBucketIfNotExists([]byte(bucket))
	if err != nil {
		return err
	}
	stored, sum := seal(bucket, k, data)
	if err := b.Put([]byte(k), stored); err != nil {
		return err
	}
	t.changes++
	t.added += uint64(sum) - uint64(oldSum)
	return nil
}

func (t *stateTx) delete(bucket string, k key) error {
	return t.read(bucket, k, func(old []byte, oldSum uint32) error {
		if old == nil {
			return nil
		}
		if err := t.tx.Bucket([]byte(bucket)).Delete([]byte(k)); err != nil {
			return err
		}
		t.changes++
		t.added -= uint64(oldSum)
		return nil
	})
}

func (t *stateTx) keys(bucket string) (keys []key, _ error) {
	err := t.state.guard(func() error {
		b := t.tx.Bucket([]byte(bucket))
		if b == nil {
			return nil
		}
		return b.ForEach(func(k, _ []byte) error {
			if len(k) > bolt.MaxKeySize || len(keys) > 0 && key(k) <= keys[len(keys)-1] {
				return damagef("the keys of %s are out of order", bucket)
			}
			keys = append(keys, key(k))
			return nil
		})
	})
	return keys, err
}

// each visits every value in a bucket.
func each[T any](s *state, bucket string, visit func(T)) error {
	return s.view(func(t *stateTx) error {
		keys, err := t.keys(bucket)
		if err != nil {
			return err
		}
		for _, k := range keys {
			var value T
			if found, err := t.get(bucket, k, &value); err != nil {
				return err
			} else if !found {
				return s.guard(func() error { return damagef("%s %.80q is out of place", bucket, k) })
			}
			visit(value)
		}
		return nil
	})
}
