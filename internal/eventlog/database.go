package eventlog

import (
	"context"
	"fmt"
)

// formatVersion covers the tables and the events in them. A change needs a
// migration from every released version. Later formats have the tables of format 1 and more in their
// events. A log takes it with its first write, so a hub that refuses to start leaves it to the older one.
const formatVersion = 6

const maxReaders = 8

func checkFormat(version int64) error {
	if version > formatVersion {
		return fmt.Errorf("format %d is newer than this hub reads (%d); upgrade the hub", version, formatVersion)
	}
	return nil
}

// database is SQLite or PostgreSQL.
type database interface {
	// view begins a snapshot.
	view(context.Context) (session, error)
	// begin waits until no other transaction writes.
	begin(context.Context) (transaction, error)
	checkStructure(context.Context) error
	// copyTo fills an empty file with a snapshot, as a SQLite database.
	copyTo(ctx context.Context, path string) error
	// purge may run beside views and transactions.
	purge(context.Context, Extent) error
	close() error
}

// session is one connection in a transaction. Its statements number their arguments as $1.
type session interface {
	// query calls each for every row. Each must not use the session.
	query(statement string, args []any, each func(scanner) error) error
	// latest returns a stream's last event of each type, in any order.
	latest(stream string, types []string, upTo int64) ([]Event, error)
	// search returns the first numbers of a selection, reading no more than limit of each stream and type.
	search(s Selection, limit int) ([]int64, error)
	// fetch calls each for the events that have these numbers, in an order.
	fetch(seqs []int64, order string, each func(scanner) error) error
	// end rolls back what was not committed, and gives up the connection.
	end()
}

type scanner interface{ Scan(into ...any) error }

// transaction is a session that writes.
type transaction interface {
	session
	// start returns the state that the transaction began in.
	start() state
	// exec may put a statement off until the next, which then has its error.
	exec(statement string, args ...any) error
	// undoCommand goes back to the last savepoint.
	undoCommand() error
	write(*writes) error
	// commit also sets the head, and raises the format to this hub's. It returns the new stamp.
	commit(head int64) (stamp int64, _ error)
}

type state struct {
	head int64
	// term is that of the last leader, on PostgreSQL.
	term int64
	// stamp differs after each commit that is not this log's own.
	stamp int64
}

// writes go to the database together.
type writes struct {
	events  []Event
	removed []int64
	// rewritten take the place of the events that have their numbers.
	rewritten []Event
	// A blob is stored after the one with its hash is dropped, if that is.
	dropped []string
	blobs   []Blob
	put     []tableRow
	deleted []rowKey

	// taken is set by a database that knows at once which of the blobs it did not have yet.
	taken map[string]Blob
}

type rowKey struct{ table, key string }

type tableRow struct {
	rowKey
	value []byte
}

const (
	raiseFormat = `UPDATE format SET version = $1 WHERE version < $1`
	// reviveBlob ends the statement that stores a blob.
	reviveBlob = `ON CONFLICT (hash) DO UPDATE SET encoding = excluded.encoding, key_id = excluded.key_id, data = excluded.data
		WHERE blobs.encoding = '` + Erased + `'`
	rewriteEvent     = `UPDATE events SET data = $1, checksum = $2 WHERE seq = $3`
	savepoint        = `SAVEPOINT command`
	releaseSavepoint = `RELEASE SAVEPOINT command`
	backToSavepoint  = `ROLLBACK TO SAVEPOINT command`
)
