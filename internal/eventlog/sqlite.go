package eventlog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // Registers the driver.
)

const sqliteSchema = `
CREATE TABLE format (version INTEGER NOT NULL) STRICT;
CREATE TABLE head (seq INTEGER NOT NULL) STRICT;
INSERT INTO head VALUES (0);
CREATE TABLE events (
	seq      INTEGER PRIMARY KEY,
	stream   TEXT NOT NULL,
	version  INTEGER NOT NULL,
	type     TEXT NOT NULL,
	time     INTEGER NOT NULL,
	actor    TEXT NOT NULL,
	data     BLOB NOT NULL,
	checksum BLOB NOT NULL,
	UNIQUE (stream, version)
) STRICT;
CREATE INDEX events_by_type ON events (stream, type, seq);
CREATE TABLE blobs (hash TEXT PRIMARY KEY, encoding TEXT NOT NULL, key_id TEXT NOT NULL, data BLOB NOT NULL) STRICT;
CREATE TABLE projections (name TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (name, key)) STRICT;`

// OpenSQLite opens the log in a file, or creates it there.
func OpenSQLite(ctx context.Context, path string) (*Log, error) {
	l, err := openSQLite(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return l, nil
}

func openSQLite(ctx context.Context, path string) (*Log, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite would make the file readable by all, and gives its journals the same mode.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	} else if !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	open := func(options string) (*sql.DB, error) {
		dsn := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(10000)&" + options}
		return sql.Open("sqlite", dsn.String())
	}

	// With less than FULL, a power cut can lose a commit, and its numbers would be issued again.
	const durable = "_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate"
	// A busy hub writes the same pages again and again, which rare checkpoints copy once. A savepoint needs no file.
	const quick = "_pragma=cache_size(-16000)&_pragma=wal_autocheckpoint(4000)&_pragma=temp_store(MEMORY)"
	writer, err := open(durable + "&" + quick)
	if err != nil {
		return nil, err
	}
	if err := prepareSQLite(ctx, writer); err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	readers, err := open("_pragma=query_only(1)")
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	return newLog(&sqliteDB{path, newSQLitePool(writer, 1), newSQLitePool(readers, maxReaders)}), nil
}

type sqliteDB struct {
	path            string
	writer, readers *sqlitePool
}

func (db *sqliteDB) view(ctx context.Context) (session, error) {
	return db.readers.session(ctx, `BEGIN`)
}

func (db *sqliteDB) begin(ctx context.Context) (transaction, error) {
	s, err := db.writer.session(ctx, `BEGIN IMMEDIATE`)
	if err != nil {
		return nil, err
	}
	// The data version changes when another connection commits.
	var dataVersion int64
	if err = (reader{s}).queryRow(`SELECT seq, data_version FROM head, pragma_data_version`, nil, &s.began.head, &dataVersion); err != nil {
		s.end()
		return nil, err
	}
	s.began.stamp = s.stampBase + dataVersion
	return s, nil
}

func (db *sqliteDB) checkStructure(ctx context.Context) error {
	var verdict string
	if err := db.readers.db.QueryRowContext(ctx, `PRAGMA integrity_check(1)`).Scan(&verdict); err != nil {
		return fmt.Errorf("check the event log: %w", err)
	} else if verdict != "ok" {
		return fmt.Errorf("the log is damaged: %s", verdict)
	}
	return nil
}

func (db *sqliteDB) copyTo(ctx context.Context, path string) error {
	// The readers may write no file at all, and the writer would hold up every update.
	source := url.URL{Scheme: "file", Path: db.path, RawQuery: "mode=ro&_pragma=busy_timeout(10000)"}
	conn, err := sql.Open("sqlite", source.String())
	if err != nil {
		return err
	}
	_, err = conn.ExecContext(ctx, `VACUUM INTO $1`, path)
	return errors.Join(err, conn.Close())
}

func (db *sqliteDB) close() error { return errors.Join(db.readers.close(), db.writer.close()) }

// prepareSQLite creates the schema in an empty database, and checks the format of any other.
func prepareSQLite(ctx context.Context, db *sql.DB) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()

	var tables, version int64
	if err := tx.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema`).Scan(&tables); err != nil {
		return err
	}
	if tables == 0 {
		if _, err := tx.ExecContext(ctx, sqliteSchema); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO format VALUES ($1)`, formatVersion); err != nil {
			return err
		}
		return tx.Commit()
	}
	if err := tx.QueryRowContext(ctx, `SELECT version FROM format`).Scan(&version); err != nil {
		return fmt.Errorf("not a Spokewire event log: %w", err)
	}
	return checkFormat(version)
}
