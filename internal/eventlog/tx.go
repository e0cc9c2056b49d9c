package eventlog

import (
	"errors"
	"fmt"
)

// Tx is one command's view of a write transaction. Reads see its own writes.
type Tx interface {
	Reader
	// Append adds an event and returns it with its sequence number.
	Append(Event) (Event, error)
	// Remove takes an event out of the log. Its number is not issued again.
	Remove(seq int64) error
	// PutBlob stores a blob, unless one with its hash exists.
	PutBlob(Blob) error
	// Put sets a key in a projection table.
	Put(table, key string, value []byte) error
	// Delete removes a key from a projection table, if it is there.
	Delete(table, key string) error
}

type sqlTx struct {
	sqlReader
	head int64
	// wrote means that a projection was set.
	wrote bool
}

// isolate runs a command so that its failure undoes only its own writes. It
// returns an error if the whole transaction is lost.
func (t *sqlTx) isolate(c *command) error {
	if err := t.exec(`SAVEPOINT command`); err != nil {
		return err
	}
	head := t.head
	if c.err = c.run(t); c.err != nil {
		t.head = head
		if err := t.exec(`ROLLBACK TO command`); err != nil {
			return errors.Join(c.err, err)
		}
	}
	return t.exec(`RELEASE command`)
}

func (t *sqlTx) Append(e Event) (Event, error) {
	e.Seq = t.head + 1
	result, err := t.tx.ExecContext(t.ctx, `INSERT INTO events (`+eventColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (stream, version) DO NOTHING`, e.Seq, e.Stream, e.Version, e.Type, e.Time.UnixNano(), e.Actor, e.Data, e.checksum())
	if err != nil {
		return Event{}, err
	}
	inserted, err := result.RowsAffected()
	if err != nil {
		return Event{}, err
	}
	if inserted == 0 {
		return Event{}, fmt.Errorf("%s version %d: %w", e.Stream, e.Version, ErrVersionTaken)
	}
	t.head = e.Seq
	return e, nil
}

func (t *sqlTx) Remove(seq int64) error { return t.exec(`DELETE FROM events WHERE seq = $1`, seq) }

func (t *sqlTx) PutBlob(b Blob) error {
	return t.exec(`INSERT INTO blobs (hash, encoding, key_id, data) VALUES ($1, $2, $3, $4) ON CONFLICT (hash) DO NOTHING`,
		b.Hash, b.Encoding, b.KeyID, b.Data)
}

func (t *sqlTx) Put(table, key string, value []byte) error {
	t.wrote = true
	return t.exec(`INSERT INTO projections (name, key, value) VALUES ($1, $2, $3)
		ON CONFLICT (name, key) DO UPDATE SET value = excluded.value`, table, key, value)
}

func (t *sqlTx) Delete(table, key string) error {
	return t.exec(`DELETE FROM projections WHERE name = $1 AND key = $2`, table, key)
}

func (t *sqlTx) exec(query string, args ...any) error {
	_, err := t.tx.ExecContext(t.ctx, query, args...)
	return err
}
