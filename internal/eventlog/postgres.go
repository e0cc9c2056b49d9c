package eventlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// The server ends a connection that holds a lock and has been silent for silenceAllowed.
	// A replica gives up one that has not answered for answerWithin, and so always does first.
	silenceAllowed = 5 * time.Second
	answerWithin   = 4 * time.Second
	// statementTimeout bounds a statement on a connection that is lost while the others are not.
	statementTimeout = time.Minute
)

// Every statement has an index that was made for it. Left to its statistics, the planner would
// keep a plan that it made while the tables were small.
var sessionSettings = fmt.Sprintf(`
SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
SET idle_session_timeout = 0; SET idle_in_transaction_session_timeout = %d`, 10*time.Minute.Milliseconds())

// Postgres is a log that several replicas share.
type Postgres struct {
	*Log
	db *postgresDB
}

// PostgresConfig says which database to open.
type PostgresConfig struct {
	URL string
	// Create makes the tables if there are none. Without it, that is [ErrNoLog].
	Create bool
	// Logger is told when the database is lost and when it is back.
	Logger *slog.Logger
}

type postgresDB struct {
	config          *pgx.ConnConfig
	writer, readers *pgxpool.Pool

	// contact ends, with the cause, when the monitor loses the database.
	contact      atomic.Pointer[context.Context]
	leaderOnline atomic.Bool
	stopMonitor  context.CancelFunc
	monitoring   sync.WaitGroup
}

// OpenPostgres opens the log in the first schema of a database's search path. No error holds the URL's password.
func OpenPostgres(ctx context.Context, config PostgresConfig) (*Postgres, error) {
	db, err := newPostgresDB(config.URL)
	if err != nil {
		return nil, err
	}
	p := &Postgres{newLog(db), db}
	if err = db.prepare(ctx, config.Create); err == nil {
		err = db.startMonitor(ctx, config.Logger, p.wake)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", db, err), db.close())
	}
	return p, nil
}

// String names the database, without credentials.
func (p *Postgres) String() string { return p.db.String() }

func (db *postgresDB) String() string {
	return fmt.Sprintf("database %s at %s:%d", db.config.Database, db.config.Host, db.config.Port)
}

func newPostgresDB(url string) (*postgresDB, error) {
	config, err := parsePostgresURL(url)
	if err != nil {
		return nil, err
	}
	db := &postgresDB{config: config.ConnConfig, stopMonitor: func() {}}
	db.contact.Store(new(context.Background()))
	config.AfterConnect, config.PingTimeout = configure, answerWithin
	config.BeforeClose = func(conn *pgx.Conn) {
		if conn.IsClosed() { // The pool would wait for the farewell of a server that cannot be reached.
			_ = conn.PgConn().Conn().Close()
		}
	}
	// Long reads must not keep a write waiting. The writer uses a second connection only while its first is closing.
	writer := config.Copy()
	config.MaxConns, writer.MaxConns = maxReaders, 2
	if db.readers, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
		return nil, err
	}
	if db.writer, err = pgxpool.NewWithConfig(context.Background(), writer); err != nil {
		db.readers.Close()
		return nil, err
	}
	return db, nil
}

// parsePostgresURL quotes nothing of a URL that it refuses, since any part of that may be the password.
func parsePostgresURL(url string) (*pgxpool.Config, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("the database URL must look like postgres://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	// The driver would take the rest of such a password for a host or a database, and name that in its errors.
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], "@/?") {
		return nil, errors.New("the database URL is ambiguous: in a password or a parameter, write @ as %40, / as %2F and ? as %3F")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errors.New("the database URL is not valid: check its port, its parameters and the files that they name, and write % in a password as %25")
	}
	conn := config.ConnConfig
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = answerWithin
	}
	if conn.ValidateConnect == nil { // Of several hosts, that finds the primary.
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "spokewire"
	}
	return config, nil
}

// configure uses statements, since poolers refuse settings at the start of a connection.
func configure(ctx context.Context, conn *pgx.Conn) error {
	const oldestServer = 14
	var major int
	version := conn.PgConn().ParameterStatus("server_version")
	if _, err := fmt.Sscanf(version, "%d", &major); err == nil && major < oldestServer {
		return fmt.Errorf("PostgreSQL %s is too old; the hub needs %d or later", version, oldestServer)
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	_, err := conn.Exec(ctx, sessionSettings)
	return err
}

// connect returns a connection outside the pools, which the server ends once it has been silent for a time.
func (db *postgresDB) connect(ctx context.Context, silence time.Duration, setup string) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, db.config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	if err = configure(ctx, conn); err == nil {
		_, err = conn.Exec(ctx, fmt.Sprintf(`SET idle_session_timeout = %d; %s`, silence.Milliseconds(), setup))
	}
	if err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // It closes the socket whatever happens.
}

// whileInContact returns a context that also ends when the database is lost, and fails if it is lost now.
func (db *postgresDB) whileInContact(ctx context.Context) (context.Context, context.CancelFunc, error) {
	contact := *db.contact.Load()
	if err := context.Cause(contact); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(contact, func() { cancel(context.Cause(contact)) })
	return ctx, func() { stop(); cancel(nil) }, nil
}

func (db *postgresDB) view(ctx context.Context) (session, error) {
	return db.session(ctx, db.readers, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`)
}

// begin takes a lock that lasts until the commit. A sequence would not do: a reader could see
// a number before a lower one is committed, and would miss that for good.
func (db *postgresDB) begin(ctx context.Context) (transaction, error) {
	s, err := db.session(ctx, db.writer, `BEGIN`)
	if err != nil {
		return nil, err
	}
	s.queue(fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = %d`, 2*silenceAllowed.Milliseconds()))
	if err := s.lockHead(); err != nil {
		s.end()
		return nil, err
	}
	return s, nil
}

// checkStructure leaves the pages to the server, which checks them as it reads them.
func (*postgresDB) checkStructure(context.Context) error { return nil }

func (db *postgresDB) close() error {
	db.stopMonitor()
	db.monitoring.Wait()
	db.readers.Close()
	db.writer.Close()
	return nil
}
