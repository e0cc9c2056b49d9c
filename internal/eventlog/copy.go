package eventlog

import (
	"context"
	"errors"
	"fmt"
)

// itemsPerCopy bounds the memory, since one item may have megabytes.
const itemsPerCopy = 128

// ErrOccupied means that a database already holds a hub.
var ErrOccupied = errors.New("it already holds a hub")

// CopyToPostgres puts the log into a database that holds none, in one transaction. It calls ready
// just before the commit. Unless its error is [ErrOutcomeUnknown], one that fails leaves the database as it was.
func (l *Log) CopyToPostgres(ctx context.Context, url string, ready func() error) error {
	return withVacant(ctx, url, func(to *postgresSession) error {
		head, err := copyLog(ctx, l.db, to)
		if err == nil {
			err = ready()
		}
		if err != nil {
			return err
		}
		_, err = to.commit(head)
		return err
	})
}

// CheckVacant returns the error that CopyToPostgres would begin with.
func CheckVacant(ctx context.Context, url string) error {
	return withVacant(ctx, url, func(*postgresSession) error { return nil })
}

func withVacant(ctx context.Context, url string, use func(*postgresSession) error) error {
	db, err := newPostgresDB(url)
	if err != nil {
		return err
	}
	defer db.close()
	s, err := db.session(ctx, db.writer, `BEGIN`)
	if err != nil {
		return fmt.Errorf("%s: %w", db, err)
	}
	defer s.end()
	if err := s.makeVacant(); err != nil {
		return fmt.Errorf("%s: %w", db, err)
	}
	return use(s)
}

// makeVacant also takes the empty tables of a hub that was refused at its first start.
func (s *postgresSession) makeVacant() error {
	if _, err := s.prepareSchema(true); err != nil {
		return err
	}
	if err := s.lockHead(); err != nil {
		return err
	}
	var hasRows bool
	if err := (reader{s}).queryRow(`SELECT EXISTS (SELECT FROM projections)`, nil, &hasRows); err != nil {
		return err
	} else if hasRows || s.began.head > 0 {
		return fmt.Errorf("%w; use an empty database", ErrOccupied)
	}
	return nil
}

func (db *postgresDB) copyTo(ctx context.Context, path string) (err error) {
	copied, err := OpenSQLite(ctx, path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, copied.Close()) }()
	to, err := copied.db.begin(ctx)
	if err != nil {
		return err
	}
	defer to.end()
	head, err := copyLog(ctx, db, to)
	if err != nil {
		return err
	}
	_, err = to.commit(head)
	return err
}

// copyLog writes one snapshot of a database, and returns its head.
func copyLog(ctx context.Context, db database, to transaction) (head int64, _ error) {
	from, err := db.view(ctx)
	if err != nil {
		return 0, err
	}
	defer from.end()
	if err := copyPages(to, func(last Event) ([]Event, error) { return reader{from}.Events(last.Seq, itemsPerCopy) },
		func(events []Event) *writes { return &writes{events: events} }); err != nil {
		return 0, err
	}
	if err := copyPages(to, func(last Blob) ([]Blob, error) { return reader{from}.BlobsAfter(last.Hash, itemsPerCopy) },
		func(blobs []Blob) *writes { return &writes{blobs: blobs} }); err != nil {
		return 0, err
	}
	if err := copyPages(to, func(last tableRow) ([]tableRow, error) {
		return collect(from, scanTableRow, `SELECT name, key, value FROM projections WHERE (name, key) > ($1, $2) ORDER BY name, key LIMIT $3`, last.table, last.key, itemsPerCopy)
	}, func(rows []tableRow) *writes { return &writes{put: rows} }); err != nil {
		return 0, err
	}
	return reader{from}.Head()
}

func copyPages[T any](to transaction, pageAfter func(last T) ([]T, error), asWrites func([]T) *writes) error {
	for last := *new(T); ; {
		page, err := pageAfter(last)
		if err != nil || len(page) == 0 {
			return err
		}
		if err := to.write(asWrites(page)); err != nil {
			return err
		}
		last = page[len(page)-1]
	}
}

func scanBlob(row scanner) (b Blob, err error) {
	err = row.Scan(&b.Hash, &b.Encoding, &b.KeyID, &b.Data)
	b.Data = notNil(b.Data)
	return b, err
}

func scanTableRow(row scanner) (r tableRow, err error) {
	err = row.Scan(&r.table, &r.key, &r.value)
	r.value = notNil(r.value)
	return r, err
}

// notNil keeps an empty value from being written as NULL.
func notNil(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}
