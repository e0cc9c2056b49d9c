package eventlog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
)

// sqlitePool lends connections that keep their prepared statements. With database/sql's
// own transactions, parsing and a goroutine for each statement cost more than the reads do.
type sqlitePool struct {
	db *sql.DB
	// idle has a nil for each connection that is not open.
	idle chan *sqliteConn
}

type sqliteConn struct {
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	// stampBase keeps the data versions of connections apart.
	stampBase int64
}

func newSQLitePool(db *sql.DB, size int) *sqlitePool {
	db.SetMaxIdleConns(0)
	p := &sqlitePool{db, make(chan *sqliteConn, size)}
	for range size {
		p.idle <- nil
	}
	return p
}

// session lends a connection, on which it has run a statement that begins a transaction.
func (p *sqlitePool) session(ctx context.Context, begin string) (*sqliteSession, error) {
	s := &sqliteSession{ctx: ctx, pool: p}
	select {
	case s.sqliteConn = <-p.idle:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.sqliteConn == nil {
		conn, err := p.db.Conn(ctx)
		if err != nil {
			p.idle <- nil
			return nil, err
		}
		s.sqliteConn = &sqliteConn{conn, map[string]*sql.Stmt{}, rand.Int64()}
	}
	if err := s.exec(begin); err != nil {
		s.end()
		return nil, err
	}
	return s, nil
}

func (p *sqlitePool) close() (err error) {
	for range cap(p.idle) {
		if c := <-p.idle; c != nil {
			err = errors.Join(err, c.close())
		}
	}
	for range cap(p.idle) { // A later call fails, and does not hang.
		p.idle <- nil
	}
	return errors.Join(err, p.db.Close())
}

func (c *sqliteConn) close() (err error) {
	for _, stmt := range c.prepared {
		err = errors.Join(err, stmt.Close())
	}
	return errors.Join(err, c.conn.Close())
}

type sqliteSession struct {
	*sqliteConn
	ctx       context.Context
	pool      *sqlitePool
	began     state
	committed bool
}

// prepare is also where a session notices that its context has ended. Its statements are short, and run to their end.
func (s *sqliteSession) prepare(statement string) (stmt *sql.Stmt, err error) {
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	if stmt = s.prepared[statement]; stmt == nil {
		if stmt, err = s.conn.PrepareContext(context.Background(), statement); err == nil {
			s.prepared[statement] = stmt
		}
	}
	return stmt, err
}

func (s *sqliteSession) query(statement string, args []any, each func(scanner) error) error {
	stmt, err := s.prepare(statement)
	if err != nil {
		return err
	}
	rows, err := stmt.QueryContext(context.Background(), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(ownedRow{rows}); err != nil {
			return err
		}
	}
	return rows.Err()
}

// ownedRow keeps the bytes that the driver has just allocated, which database/sql would copy again.
type ownedRow struct{ *sql.Rows }

func (r ownedRow) Scan(into ...any) error {
	for i, target := range into {
		if data, ok := target.(*[]byte); ok {
			into[i] = (*ownedBytes)(data)
		}
	}
	return r.Rows.Scan(into...)
}

type ownedBytes []byte

func (b *ownedBytes) Scan(value any) error {
	data, ok := value.([]byte)
	if *b = data; !ok && value != nil {
		return fmt.Errorf("a blob holds a %T", value)
	}
	return nil
}

// change returns the number of rows that a statement has changed.
func (s *sqliteSession) change(statement string, args ...any) (int64, error) {
	stmt, err := s.prepare(statement)
	if err != nil {
		return 0, err
	}
	result, err := stmt.ExecContext(context.Background(), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (s *sqliteSession) exec(statement string, args ...any) error {
	_, err := s.change(statement, args...)
	return err
}

func (s *sqliteSession) end() {
	if s.ctx = context.Background(); !s.committed {
		// SQLite rolls back by itself after some errors, and has no code for that.
		if err := s.exec(`ROLLBACK`); err != nil && !strings.Contains(err.Error(), "no transaction is active") {
			_ = s.close()
			s.sqliteConn = nil
		}
	}
	s.pool.idle <- s.sqliteConn
}

func (s *sqliteSession) latest(stream string, types []string, upTo int64) ([]Event, error) {
	var events []Event
	for _, eventType := range types {
		last, err := collect(s, scanEvent, `SELECT `+eventColumns+` FROM events
			WHERE stream = $1 AND type = $2 AND seq <= $3 ORDER BY seq DESC LIMIT 1`, stream, eventType, upTo)
		if err != nil {
			return nil, err
		}
		events = append(events, last...)
	}
	return events, nil
}

func (s *sqliteSession) search(selection Selection, limit int) ([]int64, error) {
	return collect(s, scanOne[int64], `SELECT seq FROM events INDEXED BY events_by_type
		WHERE stream IN (SELECT value FROM json_each($1)) AND type IN (SELECT value FROM json_each($2)) AND seq > $3 AND seq <= $4 `+selection.order()+` LIMIT $5`,
		jsonList(selection.Streams), jsonList(selection.Types), selection.After, selection.UpTo, limit)
}

func (s *sqliteSession) fetch(seqs []int64, order string, each func(scanner) error) error {
	return s.query(`SELECT `+eventColumns+` FROM events WHERE seq IN (SELECT value FROM json_each($1)) `+order, []any{jsonList(seqs)}, each)
}

func jsonList[T string | int64](items []T) string {
	text, _ := json.Marshal(items) // Texts and numbers cannot fail.
	return string(text)
}

func (s *sqliteSession) start() state { return s.began }

func (s *sqliteSession) undoCommand() error { return s.exec(backToSavepoint) }

func (s *sqliteSession) write(w *writes) error {
	for _, e := range w.events {
		inserted, err := s.change(`INSERT INTO events (`+eventColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (stream, version) DO NOTHING`,
			e.Seq, e.Stream, e.Version, e.Type, e.Time.UnixNano(), e.Actor, e.Data, e.checksum())
		if err != nil {
			return err
		} else if inserted == 0 {
			return versionTaken(e)
		}
	}
	for _, seq := range w.removed {
		if err := s.exec(`DELETE FROM events WHERE seq = ?`, seq); err != nil {
			return err
		}
	}
	for _, e := range w.rewritten {
		if err := s.exec(rewriteEvent, e.Data, e.checksum(), e.Seq); err != nil {
			return err
		}
	}
	for _, hash := range w.dropped {
		if err := s.exec(`DELETE FROM blobs WHERE hash = ?`, hash); err != nil {
			return err
		}
	}
	w.taken = map[string]Blob{}
	for _, b := range w.blobs {
		changed, err := s.change(`INSERT INTO blobs (hash, encoding, key_id, data) VALUES (?, ?, ?, ?) `+reviveBlob, b.Hash, b.Encoding, b.KeyID, b.Data)
		if err != nil {
			return err
		} else if changed > 0 {
			w.taken[b.Hash] = b
		}
	}
	for _, row := range w.put {
		if err := s.exec(`INSERT INTO projections (name, key, value) VALUES (?, ?, ?) ON CONFLICT (name, key) DO UPDATE SET value = excluded.value`, row.table, row.key, row.value); err != nil {
			return err
		}
	}
	for _, k := range w.deleted {
		if err := s.exec(`DELETE FROM projections WHERE name = ? AND key = ?`, k.table, k.key); err != nil {
			return err
		}
	}
	return nil
}

func (s *sqliteSession) commit(head int64) (int64, error) {
	if err := s.exec(raiseFormat, formatVersion); err != nil {
		return 0, err
	}
	if err := s.exec(`UPDATE head SET seq = $1 WHERE seq <> $1`, head); err != nil {
		return 0, err
	}
	err := s.exec(`COMMIT`)
	s.committed = err == nil
	return s.began.stamp, err
}
