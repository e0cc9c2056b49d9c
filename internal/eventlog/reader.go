package eventlog

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"
)

const (
	eventColumns = `seq, stream, version, type, time, actor, data, checksum`
	afterAnyRune = "\U0010FFFF"
)

// DamageError means that an event is not as it was written.
type DamageError struct{ Seq int64 }

func (e DamageError) Error() string {
	return fmt.Sprintf("event %d fails its checksum: the log is damaged; restore it from a backup", e.Seq)
}

// Reader reads one snapshot. It is valid only inside the call that supplied it.
type Reader interface {
	// Head returns the last sequence number that was committed, or 0.
	Head() (int64, error)
	// Events returns up to limit events that follow a sequence number, in order. With a
	// [DamageError] it returns those before the damaged one.
	Events(after int64, limit int) ([]Event, error)
	// Headlines is Events for one who only needs to know where to look. No checksum is verified.
	Headlines(after int64, limit int) ([]Headline, error)
	// Latest returns a stream's last event of each type up to a sequence number, in
	// order. Its cost does not grow with the stream.
	Latest(stream string, types []string, upTo int64) ([]Event, error)
	// Select yields events until the first error. Its cost follows the number of streams and of events taken.
	Select(Selection) iter.Seq2[Event, error]
	// Streams returns the names with a prefix, in order.
	Streams(prefix string) ([]string, error)
	// Blob returns the blob with a hash.
	Blob(hash string) (Blob, error)
	// BlobsAfter returns up to limit blobs whose hashes follow another, in order.
	BlobsAfter(hash string, limit int) ([]Blob, error)
	// Get returns the value of a key in a projection table.
	Get(table, key string) ([]byte, error)
	// Keys returns every key of a projection table.
	Keys(table string) ([]string, error)
	// Scan returns the rows of a projection table whose keys have a prefix, in key order.
	Scan(table, prefix string) ([]Row, error)
	// ScanAfter is Scan for at most limit rows whose keys follow another.
	ScanAfter(table, prefix, after string, limit int) ([]Row, error)
}

type reader struct{ session }

// Row is one entry of a projection table.
type Row struct {
	Key   string
	Value []byte
}

func (r reader) Head() (seq int64, err error) {
	err = r.queryRow(`SELECT seq FROM head`, nil, &seq)
	return seq, err
}

func (r reader) Events(after int64, limit int) ([]Event, error) {
	return collect(r, scanEvent, `SELECT `+eventColumns+` FROM events WHERE seq > $1 ORDER BY seq LIMIT $2`, after, limit)
}

// Headline says what an event is about.
type Headline struct {
	Seq          int64
	Stream, Type string
}

func (r reader) Headlines(after int64, limit int) ([]Headline, error) {
	return collect(r, func(row scanner) (h Headline, err error) {
		err = row.Scan(&h.Seq, &h.Stream, &h.Type)
		return h, err
	}, `SELECT seq, stream, type FROM events WHERE seq > $1 ORDER BY seq LIMIT $2`, after, limit)
}

func (r reader) Latest(stream string, types []string, upTo int64) ([]Event, error) {
	events, err := r.latest(stream, types, upTo)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(events, func(a, b Event) int { return cmp.Compare(a.Seq, b.Seq) })
	return events, nil
}

func (r reader) Blob(hash string) (Blob, error) {
	b := Blob{Hash: hash}
	err := r.queryRow(`SELECT encoding, key_id, data FROM blobs WHERE hash = $1`, []any{hash}, &b.Encoding, &b.KeyID, &b.Data)
	return b, err
}

func (r reader) BlobsAfter(hash string, limit int) ([]Blob, error) {
	return collect(r, scanBlob, `SELECT hash, encoding, key_id, data FROM blobs WHERE hash > $1 ORDER BY hash LIMIT $2`, hash, limit)
}

func (r reader) Get(table, key string) (value []byte, err error) {
	err = r.queryRow(`SELECT value FROM projections WHERE name = $1 AND key = $2`, []any{table, key}, &value)
	return value, err
}

func (r reader) Keys(table string) ([]string, error) {
	return collect(r, scanOne[string], `SELECT key FROM projections WHERE name = $1`, table)
}

const rowsInRange = `SELECT key, value FROM projections WHERE name = $1 AND key >= $2 AND key < $3`

func (r reader) Scan(table, prefix string) ([]Row, error) {
	return collect(r, scanRow, rowsInRange+` ORDER BY key`, table, prefix, prefix+afterAnyRune)
}

func (r reader) ScanAfter(table, prefix, after string, limit int) ([]Row, error) {
	return collect(r, scanRow, rowsInRange+` AND key <> $4 ORDER BY key LIMIT $5`, table, max(prefix, after), prefix+afterAnyRune, after, limit)
}

func scanRow(rows scanner) (row Row, err error) {
	err = rows.Scan(&row.Key, &row.Value)
	return row, err
}

func scanOne[T any](row scanner) (value T, err error) {
	err = row.Scan(&value)
	return value, err
}

func (r reader) queryRow(query string, args []any, into ...any) error {
	missing := ErrNotFound
	err := r.query(query, args, func(row scanner) error {
		missing = nil
		return row.Scan(into...)
	})
	return cmp.Or(err, missing)
}

func collect[T any](s session, scan func(scanner) (T, error), query string, args ...any) (items []T, err error) {
	err = s.query(query, args, appendTo(&items, scan))
	return items, err
}

func appendTo[T any](items *[]T, scan func(scanner) (T, error)) func(scanner) error {
	return func(row scanner) error {
		item, err := scan(row)
		if err == nil {
			*items = append(*items, item)
		}
		return err
	}
}

func scanEvent(rows scanner) (Event, error) {
	var (
		e        Event
		nanos    int64
		checksum []byte
	)
	if err := rows.Scan(&e.Seq, &e.Stream, &e.Version, &e.Type, &nanos, &e.Actor, &e.Data, &checksum); err != nil {
		return Event{}, err
	}
	e.Time = time.Unix(0, nanos).UTC()
	if !bytes.Equal(checksum, e.checksum()) {
		return Event{}, DamageError{e.Seq}
	}
	return e, nil
}
