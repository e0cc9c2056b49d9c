package eventlog

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Tx is one command's view of a write transaction. Reads see its own writes.
//
// Writes are held back until the command ends or a read needs them, so the error of one may
// come from a later call, and always comes from Update. Bytes that are passed or returned must not be changed.
type Tx interface {
	Reader
	// Append adds an event and returns it with its sequence number.
	Append(Event) (Event, error)
	// Remove takes an event out of the log. Its number is not issued again.
	Remove(seq int64) error
	// Rewrite gives a stored event other data, for a migration. Its other fields must be as they were read.
	Rewrite(Event) error
	// PutBlob stores a blob, unless one with its hash exists and is not [Erased].
	PutBlob(Blob) error
	// RemoveBlob takes a blob out, if it is there. Its bytes stay in the files until [Log.Purge].
	RemoveBlob(hash string) error
	// Put sets a key in a projection table.
	Put(table, key string, value []byte) error
	// Delete removes a key from a projection table, if it is there.
	Delete(table, key string) error
}

// A command that holds back more than this writes it.
const maxHeldWrites, maxHeldBytes = 2048, 4 << 20

// overlay lies over a transaction, so that a row that is used many times is read and written once.
type overlay struct {
	db     transaction
	stored reader
	cache  *rowCache
	head   int64
	// wrote means that there is something to commit.
	wrote bool

	held heldWrites
	// taken has blobs that the command's last flush has stored, which so need not be read back.
	taken map[string]Blob
	// flushed means that the running command has written to the database, and failed that it could not.
	flushed bool
	failed  error
}

type heldWrites struct {
	events       []Event
	removed      []int64
	rewritten    []Event
	dropped      map[string]bool
	blobs        map[string]Blob
	rows         map[rowKey]rowState
	count, bytes int
}

func noWrites() heldWrites {
	return heldWrites{dropped: map[string]bool{}, blobs: map[string]Blob{}, rows: map[rowKey]rowState{}}
}

// isolate runs a command so that its failure undoes only its own writes. It
// returns an error if the whole transaction is lost.
func (t *overlay) isolate(c *command) error {
	if err := t.db.exec(savepoint); err != nil {
		return err
	}
	head := t.head
	t.held, t.taken, t.flushed, t.failed = noWrites(), nil, false, nil
	if c.err = c.run(t); c.err == nil {
		c.err = t.flush()
	}
	if c.err == nil {
		t.wrote = t.wrote || t.flushed
		return t.db.exec(releaseSavepoint)
	}
	if t.head = head; t.flushed {
		t.cache.clear()
	}
	if err := t.db.undoCommand(); err != nil {
		return errors.Join(c.err, err)
	}
	return t.db.exec(releaseSavepoint)
}

func (t *overlay) hold(bytes int) error {
	t.held.count, t.held.bytes = t.held.count+1, t.held.bytes+bytes
	return t.flushIf(t.held.count >= maxHeldWrites || t.held.bytes >= maxHeldBytes)
}

func (t *overlay) flushIf(needed bool) error {
	if needed {
		return t.flush()
	}
	return t.failed
}

func (t *overlay) flush() error {
	if t.failed != nil || t.held.count == 0 {
		return t.failed
	}
	w := writes{events: t.held.events, removed: t.held.removed, rewritten: t.held.rewritten, dropped: slices.Collect(maps.Keys(t.held.dropped))}
	for _, b := range t.held.blobs {
		w.blobs = append(w.blobs, b)
	}
	for k, row := range t.held.rows {
		if t.cache.set(k, row); row.exists {
			w.put = append(w.put, tableRow{k, row.value})
		} else {
			w.deleted = append(w.deleted, k)
		}
	}
	// Neighbours in the index share their pages.
	slices.SortFunc(w.put, func(a, b tableRow) int { return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.key, b.key)) })
	t.held, t.flushed, t.failed = noWrites(), true, t.db.write(&w)
	t.taken = w.taken
	return t.failed
}

func versionTaken(e Event) error {
	return fmt.Errorf("%s version %d: %w", e.Stream, e.Version, ErrVersionTaken)
}

func (t *overlay) Append(e Event) (Event, error) {
	// The event may take the version of one that was removed.
	if err := t.flushIf(len(t.held.removed) > 0); err != nil {
		return Event{}, err
	}
	t.head++
	e.Seq = t.head
	t.held.events = append(t.held.events, e)
	return e, t.hold(len(e.Data))
}

func (t *overlay) Remove(seq int64) error {
	t.held.removed = append(t.held.removed, seq)
	return t.hold(0)
}

func (t *overlay) Rewrite(e Event) error {
	t.held.rewritten = append(t.held.rewritten, e)
	return t.hold(len(e.Data))
}

func (t *overlay) RemoveBlob(hash string) error {
	delete(t.held.blobs, hash)
	t.held.dropped[hash] = true
	return t.hold(0)
}

func (t *overlay) PutBlob(b Blob) error {
	if held, isHeld := t.held.blobs[b.Hash]; isHeld && held.Encoding != Erased {
		return nil
	}
	t.held.blobs[b.Hash] = b
	return t.hold(len(b.Data))
}

func (t *overlay) Put(table, key string, value []byte) error {
	t.held.rows[rowKey{table, key}] = rowState{value, true}
	return t.hold(len(value))
}

func (t *overlay) Delete(table, key string) error {
	t.held.rows[rowKey{table, key}] = rowState{}
	return t.hold(0)
}

func (t *overlay) Head() (int64, error) { return t.head, nil }

func (t *overlay) Get(table, key string) ([]byte, error) {
	k := rowKey{table, key}
	row, known := t.held.rows[k]
	if !known {
		row, known = t.cache.rows[k]
	}
	if !known {
		value, err := t.stored.Get(table, key)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
		row = rowState{value, err == nil}
		t.cache.set(k, row)
	}
	if !row.exists {
		return nil, ErrNotFound
	}
	return row.value, nil
}

func (t *overlay) Blob(hash string) (Blob, error) {
	_, isHeld := t.held.blobs[hash]
	if err := t.flushIf(isHeld || t.held.dropped[hash]); err != nil {
		return Blob{}, err
	} else if b, isTaken := t.taken[hash]; isTaken {
		return b, nil
	}
	return t.stored.Blob(hash)
}

func (t *overlay) BlobsAfter(hash string, limit int) ([]Blob, error) {
	if err := t.flush(); err != nil {
		return nil, err
	}
	return t.stored.BlobsAfter(hash, limit)
}

func (t *overlay) flushRows(table, prefix string) error {
	for k := range t.held.rows {
		if k.table == table && strings.HasPrefix(k.key, prefix) {
			return t.flush()
		}
	}
	return t.failed
}

func (t *overlay) Keys(table string) ([]string, error) {
	if err := t.flushRows(table, ""); err != nil {
		return nil, err
	}
	return t.stored.Keys(table)
}

func (t *overlay) Scan(table, prefix string) ([]Row, error) {
	if err := t.flushRows(table, prefix); err != nil {
		return nil, err
	}
	return t.stored.Scan(table, prefix)
}

func (t *overlay) ScanAfter(table, prefix, after string, limit int) ([]Row, error) {
	if err := t.flushRows(table, prefix); err != nil {
		return nil, err
	}
	return t.stored.ScanAfter(table, prefix, after, limit)
}

// flushEvents writes what is held if a read of the streams with a prefix could see any of it.
func (t *overlay) flushEvents(prefix string) error {
	return t.flushIf(len(t.held.removed)+len(t.held.rewritten) > 0 || slices.ContainsFunc(t.held.events, func(e Event) bool { return strings.HasPrefix(e.Stream, prefix) }))
}

func (t *overlay) Events(after int64, limit int) ([]Event, error) {
	if err := t.flushEvents(""); err != nil {
		return nil, err
	}
	return t.stored.Events(after, limit)
}

func (t *overlay) Headlines(after int64, limit int) ([]Headline, error) {
	if err := t.flushEvents(""); err != nil {
		return nil, err
	}
	return t.stored.Headlines(after, limit)
}

func (t *overlay) Latest(stream string, types []string, upTo int64) ([]Event, error) {
	if err := t.flushEvents(stream); err != nil {
		return nil, err
	}
	return t.stored.Latest(stream, types, upTo)
}

// Streams is how a repair begins, which must see a row that was changed behind the log's back.
func (t *overlay) Streams(prefix string) ([]string, error) {
	t.cache.clear()
	if err := t.flushEvents(prefix); err != nil {
		return nil, err
	}
	return t.stored.Streams(prefix)
}

func (t *overlay) Select(s Selection) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := t.flushEvents(""); err != nil {
			yield(Event{}, err)
			return
		}
		t.stored.Select(s)(yield)
	}
}
