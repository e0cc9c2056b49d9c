package eventlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// beatEvery paces the monitor's poll and the leader's signs of life, and retryEvery their attempts to connect and to lead.
	beatEvery  = 500 * time.Millisecond
	retryEvery = 250 * time.Millisecond

	// channel carries the head after each commit.
	channel = `'spokewire_' || ` + lockSpace
	listen  = `DO $$ BEGIN EXECUTE 'LISTEN ' || ` + channel + `; END $$`

	heldLocks = `pg_locks l WHERE locktype = 'advisory' AND granted AND objsubid = 2 AND classid = ` + lockSpace + `
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`
)

// evictSilent ends the connection of a replica that holds up the others. The server's own timeouts
// miss one that has stopped in the middle of sending a statement or of reading a result.
var evictSilent = fmt.Sprintf(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity a
	WHERE usename = current_user AND wait_event_type = 'Client' AND state_change < now() - interval '%[1]d ms'
	AND EXISTS (SELECT FROM %[2]s AND l.pid = a.pid AND (objid = %[3]s OR (objid = %[4]s AND xact_start < now() - interval '%[1]d ms')))`,
	silenceAllowed.Milliseconds(), heldLocks, leaderLock, writeLock)

var errPooled = errors.New("a pooler moves the hub's statements between connections, which breaks its locks; connect directly, or use the pooler's session mode")

// monitor follows the database on a connection of its own: whether it answers, and what other replicas commit.
type monitor struct {
	db   *postgresDB
	wake func()

	conn *pgx.Conn
	// backend is the server's process for conn, and head the last number that readers were told of.
	backend, head int64
}

// Available returns why the database cannot be used now, or nil.
func (p *Postgres) Available() error { return context.Cause(*p.db.contact.Load()) }

// LeaderOnline reports whether a replica leads, and has said that it is online.
func (p *Postgres) LeaderOnline() bool { return p.db.leaderOnline.Load() }

func (db *postgresDB) startMonitor(ctx context.Context, logger *slog.Logger, wake func()) error {
	m := &monitor{db: db, wake: wake}
	if err := m.connect(ctx); err != nil {
		return err
	}
	ctx, db.stopMonitor = context.WithCancel(context.WithoutCancel(ctx))
	lose := m.gainContact()
	db.monitoring.Go(func() {
		for {
			err := m.follow(ctx)
			lose(unavailable(err))
			db.leaderOnline.Store(false)
			if hangUp(m.conn); ctx.Err() != nil {
				return
			}
			logger.Warn("the database is lost; trying again", "error", err)
			// The other connections are most likely dead too, and each would fail a request.
			db.readers.Reset()
			db.writer.Reset()
			wake() // A watcher learns of it, and may turn to another replica.
			if !m.reconnect(ctx, logger) {
				return
			}
			lose = m.gainContact()
			logger.Info("the database is back")
		}
	})
	return nil
}

func (m *monitor) gainContact() (lose context.CancelCauseFunc) {
	contact, lose := context.WithCancelCause(context.Background())
	m.db.contact.Store(&contact)
	m.wake()
	return lose
}

// reconnect reports false if ctx has ended first.
func (m *monitor) reconnect(ctx context.Context, logger *slog.Logger) bool {
	// An error's text has a port that differs each time.
	for reported := "none"; ; {
		err := m.connect(ctx)
		if err == nil {
			return true
		} else if code := sqlState(err); code != reported && ctx.Err() == nil {
			logger.Warn("cannot use the database yet", "error", err)
			reported = code
		}
		lost, lose := context.WithCancelCause(context.Background())
		lose(unavailable(err))
		if m.db.contact.Store(&lost); !pause(ctx, retryEvery) {
			return false
		}
	}
}

func pause(ctx context.Context, duration time.Duration) (goOn bool) {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

func (m *monitor) connect(ctx context.Context) (err error) {
	// The server keeps notifications for a listener that is frozen, until it gives that up.
	if m.conn, err = m.db.connect(ctx, time.Minute, listen); err != nil {
		return err
	}
	m.backend = 0
	if err = m.poll(ctx); err != nil {
		hangUp(m.conn)
	}
	return err
}

// follow returns why the connection is of no more use.
func (m *monitor) follow(ctx context.Context) error {
	for {
		if err := m.listen(ctx); err != nil {
			return err
		}
		if err := m.poll(ctx); err != nil {
			return err
		}
	}
}

// listen passes notifications on until the next poll is due.
func (m *monitor) listen(ctx context.Context) error {
	beat, cancel := context.WithTimeout(ctx, beatEvery)
	defer cancel()
	for {
		notification, err := m.conn.WaitForNotification(beat)
		if err != nil {
			if beat.Err() != nil && !m.conn.IsClosed() {
				return ctx.Err()
			}
			return err
		}
		if head, err := strconv.ParseInt(notification.Payload, 10, 64); err == nil {
			m.saw(head)
		}
	}
}

func (m *monitor) saw(head int64) {
	if head > m.head {
		m.head = head
		m.wake()
	}
}

func (m *monitor) poll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	var head, version, backend int64
	var online bool
	var batch pgx.Batch
	batch.Queue(evictSilent)
	batch.Queue(`SELECT seq, version, pg_backend_pid(), EXISTS (SELECT FROM ` + heldLocks + ` AND objid = ` + onlineLock + `) FROM head, format`).
		QueryRow(func(row pgx.Row) error { return row.Scan(&head, &version, &backend, &online) })
	if err := m.conn.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	if m.backend == 0 {
		m.backend, m.head = backend, head
	} else if m.backend != backend {
		return errPooled
	}
	m.db.leaderOnline.Store(online)
	m.saw(head)
	return checkFormat(version)
}
