package eventlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNoLog means that a database has no tables yet.
var ErrNoLog = errors.New("it holds no hub")

// Texts are bytea: that sorts them by their bytes whatever the database's locale, and takes
// any that a client sends. The index has seq + 0 so that the primary key can never stand in for it.
const postgresSchema = `
CREATE TABLE format (version bigint NOT NULL);
CREATE TABLE head (seq bigint NOT NULL, term bigint NOT NULL, stamp bigint NOT NULL);
INSERT INTO head VALUES (0, 0, 0);
CREATE TABLE events (
	seq      bigint PRIMARY KEY,
	stream   bytea NOT NULL,
	version  bigint NOT NULL,
	type     bytea NOT NULL,
	time     bigint NOT NULL,
	actor    bytea NOT NULL,
	data     bytea NOT NULL,
	checksum bytea NOT NULL,
	UNIQUE (stream, version)
);
CREATE INDEX events_by_type ON events (stream, type, (seq + 0));
CREATE TABLE blobs (hash bytea PRIMARY KEY, encoding bytea NOT NULL, key_id bytea NOT NULL, data bytea NOT NULL);
CREATE TABLE projections (name bytea NOT NULL, key bytea NOT NULL, value bytea NOT NULL, PRIMARY KEY (name, key)) WITH (fillfactor = 50);`

var postgresTables = []string{"blobs", "events", "format", "head", "projections"}

// Advisory locks. The first half of each key is a table's number, so hubs in other schemas have their own.
const (
	lockSpace = `'head'::regclass::oid`
	// writeLock lasts for a transaction, leaderLock for a term, and onlineLock while the leader has its broker.
	writeLock  = `1`
	leaderLock = `2`
	onlineLock = `3`

	takeWriteLock = `SELECT pg_advisory_xact_lock(` + lockSpace + `::int, ` + writeLock + `)`
	// takeSchemaLock has "spokewir" as its key, since there may be no table yet.
	takeSchemaLock = `SELECT pg_advisory_xact_lock(8318270714872228210)`
)

func (db *postgresDB) prepare(ctx context.Context, create bool) error {
	s, err := db.session(ctx, db.writer, `BEGIN`)
	if err != nil {
		return err
	}
	defer s.end()
	if created, err := s.prepareSchema(create); err != nil || !created {
		return err
	}
	_, err = s.commit(0)
	return err
}

// prepareSchema creates the tables in an empty schema, and checks the format of any other.
func (s *postgresSession) prepareSchema(create bool) (created bool, _ error) {
	s.queue(fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = %d`, statementTimeout.Milliseconds()/2))
	s.queue(takeSchemaLock)
	tables, err := collect(s, scanOne[string], `SELECT convert_to(relname, 'UTF8') FROM pg_class c
		WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema()) AND relkind IN ('r', 'p')
		AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e') ORDER BY relname`)
	switch {
	case err != nil:
		return false, err
	case len(tables) > 0:
		return false, s.checkSchema(tables)
	case !create:
		return false, ErrNoLog
	}
	const noSuchSchema = "3F000"
	if _, err := s.conn.Exec(s.ctx, fmt.Sprintf(`%s INSERT INTO format VALUES (%d)`, postgresSchema, formatVersion)); sqlState(err) == noSuchSchema {
		return false, errors.New("no schema of its search_path exists and is open to this user; make one with CREATE SCHEMA")
	} else if err != nil {
		return false, fmt.Errorf("create the tables: %w", s.explain(err))
	}
	return true, nil
}

func (s *postgresSession) checkSchema(tables []string) error {
	foreign := fmt.Errorf("it has tables that are not a Spokewire event log (%s); use an empty database, or an empty schema with ?search_path=NAME",
		strings.Join(tables[:min(len(tables), 5)], ", "))
	// The format comes first, since a later one may have other tables.
	var version int64
	if err := (reader{s}).queryRow(`SELECT version FROM format`, nil, &version); errors.Is(err, ErrUnavailable) || isDenied(err) {
		return err
	} else if err != nil {
		return foreign
	}
	if err := checkFormat(version); err != nil {
		return err
	}
	if slices.ContainsFunc(postgresTables, func(name string) bool { return !slices.Contains(tables, name) }) {
		return foreign
	}
	return nil
}
