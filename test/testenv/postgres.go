package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// PostgresPassword is in every URL of a Postgres, and must be in no output.
const PostgresPassword = "never-to-be-shown"

// Postgres is a PostgreSQL server. Stop is its fast shutdown, and Kill a crash.
type Postgres struct {
	*Process
	Address string

	dir       string
	databases atomic.Int64
}

// NewPostgres returns a running server, which ends with the test.
func NewPostgres(tb testing.TB) *Postgres {
	tb.Helper()
	p, err := StartPostgres(tb.Context())
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, p.Close()) })
	return p
}

// StartPostgres returns once a new server takes connections. Close must follow.
func StartPostgres(ctx context.Context) (_ *Postgres, err error) {
	p := &Postgres{Address: FreeAddress()}
	server, user, err := p.install()
	defer func() {
		if err != nil {
			_ = os.RemoveAll(p.dir)
		}
	}()
	if err != nil {
		return nil, err
	}
	data, password := filepath.Join(p.dir, "data"), filepath.Join(p.dir, "password")
	if err := errors.Join(os.WriteFile(password, []byte(PostgresPassword), 0o600), os.Chmod(password, 0o644)); err != nil { //nolint:gosec // Another user may read it.
		return nil, err
	}
	initdb := command(ctx, filepath.Join(filepath.Dir(server), "initdb"), "--pgdata", data, "--username", "postgres", "--pwfile", password,
		"--auth", "password", "--encoding", "UTF8", "--locale", "C", "--no-sync")
	initdb.Dir, initdb.Env, initdb.SysProcAttr = p.dir, append(initdb.Env, "TZ=GMT"), &syscall.SysProcAttr{Credential: user}
	if output, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}

	p.Process = newProcess(p.dir, server, func(ctx context.Context) error { return Exec(ctx, p.url("postgres", "postgres"), "") },
		"-D", data, "-h", "127.0.0.1", "-p", portOf(p.Address), "-k", "", "-c", "max_connections=200", "-c", "dynamic_shared_memory_type=mmap")
	p.user, p.workDir, p.stopSignal = user, p.dir, syscall.SIGINT
	if err := p.Start(ctx); err != nil {
		return nil, err
	}
	if err := Exec(ctx, p.url("postgres", "postgres"), `CREATE ROLE hub LOGIN PASSWORD '`+PostgresPassword+`'`); err != nil {
		return nil, errors.Join(err, p.Stop())
	}
	return p, nil
}

// Start returns once the server takes connections. After a Kill, it waits for the old one's processes to go.
func (p *Postgres) Start(ctx context.Context) error {
	const attempts = 50
	err := p.Process.Start(ctx)
	for i := 0; err != nil && ctx.Err() == nil && i < attempts; i++ {
		time.Sleep(10 * tick)
		err = p.Process.Start(ctx)
	}
	return err
}

// Close stops the server and removes its files.
func (p *Postgres) Close() error { return errors.Join(p.Stop(), os.RemoveAll(p.dir)) }

// NewDatabase returns the URL of an empty database, for its owner, who is no superuser.
func (p *Postgres) NewDatabase(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprintf("hub%d", p.databases.Add(1))
	require.NoError(tb, Exec(tb.Context(), p.url("postgres", "postgres"), `CREATE DATABASE `+name+` OWNER hub`))
	return p.url("hub", name)
}

func (p *Postgres) url(user, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", user, PostgresPassword, p.Address, database)
}

// Exec runs statements in a database.
func Exec(ctx context.Context, url, statements string) error {
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(ctx, statements).Close(), conn.Close(ctx))
}
