package eventlog

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

var (
	// ErrUnavailable means that the database cannot be used for now. Nothing was stored.
	ErrUnavailable = errors.New("the database is unavailable")
	// ErrOutcomeUnknown means that the database may have committed an update, and could not say so.
	ErrOutcomeUnknown = errors.New("the database was lost during the commit, so the change may or may not be stored; read it back before you repeat it")
	// ErrDeposed means that another replica has begun to lead. Nothing was stored.
	ErrDeposed = errors.New("another replica leads now")
)

func unavailable(cause error) error {
	if errors.Is(cause, ErrUnavailable) {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, cause)
}

func sqlState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

func isDenied(err error) bool { return sqlState(err) == "42501" }

// explain tells an outage from a fault of the statement.
func (s *postgresSession) explain(err error) error {
	const diskFull, readOnly, lockTimeout, operatorIntervened = "53100", "25006", "55P03", "57"
	switch code := sqlState(err); {
	case err == nil:
		return nil
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case code == diskFull:
		return fmt.Errorf("the database's disk is full, so nothing was stored; free some space and try again (%w)", err)
	case s.conn == nil, s.conn.Conn().IsClosed(), code == readOnly, code == lockTimeout, strings.HasPrefix(code, operatorIntervened):
		return unavailable(err)
	}
	return err
}

// wasRolledBack reports whether the server has answered a commit with a refusal. One that
// ends the connection is no proof: it may come after the commit.
func wasRolledBack(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.SeverityUnlocalized == "ERROR"
}
