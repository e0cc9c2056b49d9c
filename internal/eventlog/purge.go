package eventlog

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Extent is how much a purge must cover. It may cover more.
type Extent string

// The extents.
const (
	OnlyBlobs  Extent = "blobs"
	Everything Extent = "everything"
)

// noTransaction stands in for BEGIN, since VACUUM runs outside one.
const noTransaction = `SELECT 1`

// purgeWait is short, since all other use of a table queues up behind a wait for its lock.
const purgeWait = 10 * time.Second

var errStillRead = errors.New("a long read, such as a backup, is in the way")

// Purge writes the database's files afresh, so that they hold nothing that was removed or replaced. It takes
// room for two more copies, and updates wait meanwhile. On PostgreSQL reads wait too, and
// the server's WAL, like a row that a long transaction may still see, is beyond its reach.
func (l *Log) Purge(ctx context.Context, extent Extent) error {
	if err := l.db.purge(ctx, extent); err != nil {
		return fmt.Errorf("clear old content out of the database's files: %w", err)
	}
	return nil
}

// purge cannot rely on secure_delete, which misses what SQLite has moved within a page, and all that an earlier release left.
func (db *sqliteDB) purge(ctx context.Context, _ Extent) (err error) {
	s, err := db.writer.session(ctx, noTransaction)
	if err != nil {
		return err
	}
	defer s.end()
	run := func(ctx context.Context, statements string) error {
		_, err := s.conn.ExecContext(ctx, statements)
		return err
	}
	defer func() {
		err = errors.Join(err, run(context.WithoutCancel(ctx), `PRAGMA temp_store_directory = ''; PRAGMA temp_store = MEMORY`))
	}()
	// The copy that VACUUM makes may not fit in memory, and a container may have no other place for it.
	folder := strings.ReplaceAll(filepath.Dir(db.path), `'`, `''`)
	if err := run(ctx, `PRAGMA temp_store = FILE; PRAGMA temp_store_directory = '`+folder+`'; VACUUM`); err != nil {
		return err
	}
	// It waits for readers of the old pages, for as long as busy_timeout.
	var busy, frames, copied int64
	if err := s.conn.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &frames, &copied); err != nil {
		return err
	} else if busy != 0 {
		return errStillRead
	}
	return nil
}

func (db *postgresDB) purge(ctx context.Context, extent Extent) error {
	const lockNotAvailable = "55P03"
	conn, err := db.connect(ctx, statementTimeout, fmt.Sprintf(`SET lock_timeout = %d`, purgeWait.Milliseconds()))
	if err != nil {
		return err
	}
	defer hangUp(conn)
	if err := awaitOlderSnapshots(ctx, conn); err != nil {
		return err
	}
	tables := "blobs"
	if extent == Everything {
		tables += ", events, projections"
	}
	// A plain VACUUM leaves the bytes in their pages, and the statistics have samples of each column.
	if _, err = conn.Exec(ctx, `VACUUM (FULL, ANALYZE) `+tables); sqlState(err) == lockNotAvailable {
		return errStillRead
	}
	return err
}

// awaitOlderSnapshots lets reads end for whose sake VACUUM would copy the old rows. It gives
// up in silence, since any long transaction on the server looks like one.
func awaitOlderSnapshots(ctx context.Context, conn *pgx.Conn) error {
	var now string
	if err := conn.QueryRow(ctx, `SELECT pg_current_xact_id()::xid::text`).Scan(&now); err != nil {
		return err
	}
	for deadline := time.Now().Add(purgeWait); time.Now().Before(deadline); {
		var older bool
		if err := conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_stat_activity
			WHERE datname = current_database() AND age(backend_xmin) >= age($1::text::xid))`, now).Scan(&older); err != nil || !older {
			return err
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
