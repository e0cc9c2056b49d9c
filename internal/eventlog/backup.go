package eventlog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Backup writes a consistent copy of the log to a new file, verifies it, and returns
// its last sequence number. Updates go on meanwhile.
func (l *Log) Backup(ctx context.Context, path string) (head int64, err error) {
	if err := l.copyTo(ctx, path); err != nil {
		return 0, explainFull(fmt.Errorf("copy the event log: %w", err))
	}
	copied, err := OpenSQLite(ctx, path)
	if err != nil {
		return 0, explainFull(err)
	}
	head, err = copied.Verify(ctx)
	return head, errors.Join(err, copied.Close())
}

func (l *Log) copyTo(ctx context.Context, path string) error {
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
	return l.db.copyTo(ctx, path)
}

// CheckStructure reads every page of a SQLite database.
func (l *Log) CheckStructure(ctx context.Context) error { return l.db.checkStructure(ctx) }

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
	l.committing <- struct{}{}
	defer func() { <-l.committing }()
	tx, err := l.db.begin(ctx)
	if err != nil {
		return explainFull(err)
	}
	defer tx.end()
	if tx.start().head >= next {
		return fmt.Errorf("the log has already issued number %d", next)
	}
	_, err = tx.commit(next - 1)
	return explainFull(err)
}
