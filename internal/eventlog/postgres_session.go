package eventlog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// postgresSession saves round trips: a statement that returns nothing travels with the next that does.
type postgresSession struct {
	ctx    context.Context
	cancel context.CancelFunc
	conn   *pgxpool.Conn
	began  state

	queued *pgx.Batch
	// unconfirmed counts the statements that were put off and have not succeeded. If one fails,
	// nobody knows which savepoint is the last, and so the session is broken.
	unconfirmed int
	broken      error
}

func (db *postgresDB) session(ctx context.Context, pool *pgxpool.Pool, begin string) (s *postgresSession, err error) {
	s = &postgresSession{queued: &pgx.Batch{}}
	if s.ctx, s.cancel, err = db.whileInContact(ctx); err != nil {
		return nil, err
	}
	if s.conn, err = pool.Acquire(s.ctx); err != nil {
		defer s.cancel()
		return nil, s.explain(err)
	}
	s.queue(begin)
	return s, nil
}

func (s *postgresSession) queue(statement string, args ...any) {
	s.unconfirmed++
	s.queued.Queue(statement, asBytes(args)...).Exec(func(pgconn.CommandTag) error {
		s.unconfirmed--
		return nil
	})
}

func (s *postgresSession) exec(statement string, args ...any) error {
	s.queue(statement, args...)
	return s.broken
}

// roundTrip returns the driver's error as it is.
func (s *postgresSession) roundTrip() error {
	batch := s.queued
	s.queued = &pgx.Batch{}
	ctx, cancel := context.WithTimeout(s.ctx, statementTimeout)
	defer cancel()
	return s.conn.SendBatch(ctx, batch).Close()
}

func (s *postgresSession) send() error {
	if s.broken != nil {
		return s.broken
	}
	err := s.explain(s.roundTrip())
	if s.unconfirmed > 0 || errors.Is(err, ErrUnavailable) {
		s.broken = err
	}
	return err
}

func (s *postgresSession) query(statement string, args []any, each func(scanner) error) error {
	var eachErr error
	s.queued.Queue(statement, asBytes(args)...).Query(func(rows pgx.Rows) error {
		for eachErr == nil && rows.Next() {
			eachErr = each(byteaRow{rows})
		}
		return nil
	})
	if err := s.send(); err != nil {
		return err
	}
	return eachErr
}

// asBytes keeps the driver from sending a text in bytea's escaped form.
func asBytes(args []any) []any {
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			args[i] = []byte(arg)
		case []string:
			args[i] = column(arg, func(text string) []byte { return []byte(text) })
		}
	}
	return args
}

func column[T, C any](items []T, of func(T) C) []C {
	values := make([]C, len(items))
	for i, item := range items {
		values[i] = of(item)
	}
	return values
}

// byteaRow scans bytea into strings too.
type byteaRow struct{ pgx.Rows }

func (r byteaRow) Scan(into ...any) error {
	for i, target := range into {
		if text, ok := target.(*string); ok {
			into[i] = (*byteaText)(text)
		}
	}
	return r.Rows.Scan(into...)
}

type byteaText string

func (t *byteaText) ScanBytes(value []byte) error {
	*t = byteaText(value)
	return nil
}

func (s *postgresSession) end() {
	defer s.cancel()
	defer s.conn.Release() // That closes a connection which is still in a transaction.
	if conn := s.conn.Conn(); !conn.IsClosed() && conn.PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), answerWithin)
		defer cancel()
		_, _ = conn.Exec(ctx, `ROLLBACK`)
	}
}

func (s *postgresSession) latest(stream string, types []string, upTo int64) ([]Event, error) {
	return collect(s, scanEvent, `SELECT e.* FROM unnest($2::bytea[]) t, LATERAL (
		SELECT `+eventColumns+` FROM events WHERE stream = $1 AND type = t AND seq + 0 <= $3 ORDER BY seq + 0 DESC LIMIT 1) e`, stream, types, upTo)
}

func (s *postgresSession) search(selection Selection, limit int) ([]int64, error) {
	return collect(s, scanOne[int64], `SELECT DISTINCT seq FROM unnest($1::bytea[]) s, unnest($2::bytea[]) t, LATERAL (
		SELECT seq + 0 AS seq FROM events WHERE stream = s AND type = t AND seq + 0 > $3 AND seq + 0 <= $4 `+selection.order()+` LIMIT $5) e `+selection.order()+` LIMIT $5`,
		selection.Streams, selection.Types, selection.After, selection.UpTo, limit)
}

func (s *postgresSession) fetch(seqs []int64, order string, each func(scanner) error) error {
	return s.query(`SELECT `+eventColumns+` FROM events WHERE seq = ANY($1) `+order, []any{seqs}, each)
}

func (s *postgresSession) lockHead() error {
	s.queue(takeWriteLock)
	var version int64
	if err := (reader{s}).queryRow(`SELECT seq, term, stamp, version FROM head, format`, nil, &s.began.head, &s.began.term, &s.began.stamp, &version); err != nil {
		return err
	}
	if err := checkFormat(version); err != nil { // A newer replica has written meanwhile.
		return unavailable(err)
	}
	return nil
}

func (s *postgresSession) start() state { return s.began }

func (s *postgresSession) undoCommand() error {
	s.queue(backToSavepoint)
	return s.send()
}

// write takes one round trip.
func (s *postgresSession) write(w *writes) error {
	var inserted []int64
	if events := w.events; len(events) > 0 {
		s.queued.Queue(`INSERT INTO events (`+eventColumns+`)
			SELECT * FROM unnest($1::bigint[], $2::bytea[], $3::bigint[], $4::bytea[], $5::bigint[], $6::bytea[], $7::bytea[], $8::bytea[])
			ON CONFLICT (stream, version) DO NOTHING RETURNING seq`,
			column(events, func(e Event) int64 { return e.Seq }), column(events, func(e Event) []byte { return []byte(e.Stream) }),
			column(events, func(e Event) int64 { return e.Version }), column(events, func(e Event) []byte { return []byte(e.Type) }),
			column(events, func(e Event) int64 { return e.Time.UnixNano() }), column(events, func(e Event) []byte { return []byte(e.Actor) }),
			column(events, func(e Event) []byte { return e.Data }), column(events, Event.checksum),
		).Query(func(rows pgx.Rows) (err error) {
			inserted, err = pgx.CollectRows(rows, pgx.RowTo[int64])
			return err
		})
	}
	if len(w.removed) > 0 {
		s.queued.Queue(`DELETE FROM events WHERE seq = ANY($1)`, w.removed)
	}
	for _, e := range w.rewritten {
		s.queued.Queue(rewriteEvent, e.Data, e.checksum(), e.Seq)
	}
	if len(w.dropped) > 0 {
		s.queued.Queue(`DELETE FROM blobs WHERE hash = ANY($1::bytea[])`, asBytes([]any{w.dropped})...)
	}
	if blobs := w.blobs; len(blobs) > 0 {
		s.queued.Queue(`INSERT INTO blobs (hash, encoding, key_id, data)
			SELECT * FROM unnest($1::bytea[], $2::bytea[], $3::bytea[], $4::bytea[]) `+reviveBlob,
			column(blobs, func(b Blob) []byte { return []byte(b.Hash) }), column(blobs, func(b Blob) []byte { return []byte(b.Encoding) }),
			column(blobs, func(b Blob) []byte { return []byte(b.KeyID) }), column(blobs, func(b Blob) []byte { return b.Data }))
	}
	if put := w.put; len(put) > 0 {
		s.queued.Queue(`INSERT INTO projections (name, key, value)
			SELECT * FROM unnest($1::bytea[], $2::bytea[], $3::bytea[]) ON CONFLICT (name, key) DO UPDATE SET value = excluded.value`,
			column(put, func(r tableRow) []byte { return []byte(r.table) }), column(put, func(r tableRow) []byte { return []byte(r.key) }),
			column(put, func(r tableRow) []byte { return r.value }))
	}
	for _, k := range w.deleted {
		s.queued.Queue(`DELETE FROM projections WHERE name = $1 AND key = $2`, []byte(k.table), []byte(k.key))
	}
	if err := s.send(); err != nil || len(inserted) == len(w.events) {
		return err
	}
	return versionTaken(w.events[slices.IndexFunc(w.events, func(e Event) bool { return !slices.Contains(inserted, e.Seq) })])
}

func (s *postgresSession) commit(head int64) (int64, error) {
	if s.broken != nil {
		return 0, s.broken
	} else if err := context.Cause(s.ctx); err != nil {
		return 0, err
	}
	stamp := rand.Int64() // A count would come round again on a database that was set back.
	s.queue(raiseFormat, formatVersion)
	s.queue(`UPDATE head SET seq = $1, stamp = $2`, head, stamp)
	if head != s.began.head {
		s.queue(`SELECT pg_notify(`+channel+`, $1::bigint::text)`, head)
	}
	s.queue(`COMMIT`)
	err := s.roundTrip()
	if err == nil || wasRolledBack(err) {
		return stamp, s.explain(err)
	}
	return 0, fmt.Errorf("%w (%w)", ErrOutcomeUnknown, err)
}
