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

// formatVersion covers the tables and the events in them. A change needs a
// migration from every released version. Later formats have the tables of format 1 and more in their
// events. A log takes it with its first write, so a hub that refuses to start leaves it to the older one.
const formatVersion = 4

const maxReaders = 8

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
	writer, err := open("_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	writer.SetMaxOpenConns(1)
	if err := prepareSQLite(ctx, writer); err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	readers, err := open("_pragma=query_only(1)")
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	readers.SetMaxOpenConns(maxReaders)
	readers.SetMaxIdleConns(maxReaders)
	return &Log{writer: writer, readers: readers, changed: make(chan struct{})}, nil
}

// prepareSQLite creates the schema in an empty database, and checks the format of any other.
func prepareSQLite(ctx context.Context, db *sql.DB) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()

	var tables, version int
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
	if version > formatVersion {
		return fmt.Errorf("format %d is newer than this hub reads (%d); upgrade the hub", version, formatVersion)
	}
	return nil
}
