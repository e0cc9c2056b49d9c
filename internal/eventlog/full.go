package eventlog

import (
	"errors"
	"fmt"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// explainFull says in plain words if an error comes from a lack of room.
func explainFull(err error) error {
	cause, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return err
	}
	switch cause.Code() {
	case sqlite3.SQLITE_FULL:
		return fmt.Errorf("the hub's disk is full, so nothing was stored; free some space and try again (%w)", err)
	case sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE: // SQLite keeps the errno to itself.
		return fmt.Errorf("the hub's disk is full, at a file size limit or quota, or failing, so nothing was stored; make room and try again (%w)", err)
	}
	return err
}
