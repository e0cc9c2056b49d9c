package eventlog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
)

// Backup writes a consistent copy of the log to a new file, verifies it, and returns
// its last sequence number. Updates go on meanwhile.
func (l *Log) Backup(ctx context.Context, path string) (head int64, err error) {
	if err := l.vacuumInto(ctx, path); err != nil {
		return 0, explainFull(fmt.Errorf("copy the event log: %w", err))
	}
	copied, err := OpenSQLite(ctx, path)
	if err != nil {
		return 0, explainFull(err)
	}
	head, err = copied.Verify(ctx)
	return head, errors.Join(err, copied.Close())
}

func (l *Log) vacuumInto(ctx context.Context, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	// SQLite would make the file readable by all.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_ = file.Close()

	// The readers may write no file at all, and the writer would hold up every update.
	source := url.URL{Scheme: "file", RawQuery: "mode=ro&_pragma=busy_timeout(10000)"}
	if err := l.readers.QueryRowContext(ctx, `SELECT file FROM pragma_database_list WHERE name = 'main'`).Scan(&source.Path); err != nil {
		return err
	}
	db, err := sql.Open("sqlite", source.String())
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `VACUUM INTO $1`, path)
	return errors.Join(err, db.Close())
}

// CheckStructure reads every page of the database.
func (l *Log) CheckStructure(ctx context.Context) error {
	var verdict string
	if err := l.readers.QueryRowContext(ctx, `PRAGMA integrity_check(1)`).Scan(&verdict); err != nil {
		return fmt.Errorf("check the event log: %w", err)
	} else if verdict != "ok" {
		return fmt.Errorf("the log is damaged: %s", verdict)
	}
	return nil
}

// Verify checks the database's structure and every event's checksum, and returns the last sequence number.
func (l *Log) Verify(ctx context.Context) (head int64, err error) {
	const eventsPerRead = 256
	if err := l.CheckStructure(ctx); err != nil {
		return 0, err
	}
	err = l.View(ctx, func(r Reader) error {
		var last int64
		for {
			events, err := r.Events(last, eventsPerRead)
			if err != nil {
				return err
			}
			if len(events) == 0 {
				break
			}
			last = events[len(events)-1].Seq
		}
		if head, err = r.Head(); err == nil && head != last {
			return fmt.Errorf("the log is damaged: it ends at event %d, not %d", last, head)
		}
		return err
	})
	return head, err
}

// SkipTo makes next the sequence number of the next event, which the caller must
// append before anything else uses the log.
func (l *Log) SkipTo(ctx context.Context, next int64) error {
	l.committing.Lock()
	defer l.committing.Unlock()
	err := l.writer.QueryRowContext(ctx, `UPDATE head SET seq = $1 WHERE seq <= $1 RETURNING seq`, next-1).Scan(new(int64))
	if errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("the log has already issued number %d", next)
	}
	return explainFull(err)
}
