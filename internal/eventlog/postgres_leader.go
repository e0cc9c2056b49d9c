package eventlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// Candidate is a replica that wants to lead.
type Candidate struct {
	// Waiting is called each time that another is found to lead.
	Waiting func()
	// Work does what only the leader may do, until its context ends.
	Work func(context.Context, *Term) error
	// Online is what every replica's [Postgres.LeaderOnline] reports meanwhile.
	Online func() bool
}

// Term is the log as one leader sees it. Once the next term has begun, its updates fail with [ErrDeposed].
type Term struct {
	*Log
	// Number rises with each term.
	Number int64
}

// Update is [Log.Update] for as long as the term lasts.
func (t *Term) Update(ctx context.Context, write func(Tx) error) error {
	return t.run(&command{ctx: ctx, run: write, term: t.Number})
}

// Lead waits until no other replica leads, and serves one term. It returns why that has ended, or never began.
//
// The work's context ends before the database would let another lead, unless this process is
// frozen. Then it ends as the process wakes, and the term's number keeps out what it still writes.
func (p *Postgres) Lead(ctx context.Context, c Candidate) error {
	ctx, cancel, err := p.db.whileInContact(ctx)
	if err != nil {
		return err
	}
	defer cancel()
	conn, err := p.db.connect(ctx, silenceAllowed, "")
	if err != nil {
		return unavailable(err)
	}
	defer hangUp(conn) // That frees the lock.
	l := &lease{conn: conn}
	if err := l.acquire(ctx, c.Waiting); err != nil {
		return unavailable(err)
	}

	working, depose := context.WithCancelCause(ctx)
	defer depose(nil)
	// It is kept while the work winds down, so that two never overlap after an orderly stop.
	keeping, stopKeeping := context.WithCancel(context.WithoutCancel(ctx))
	kept := make(chan struct{})
	go func() {
		defer close(kept)
		depose(fmt.Errorf("the leader's lock is lost: %w", l.keep(keeping, c.Online)))
	}()
	defer func() {
		stopKeeping()
		<-kept
	}()
	err = c.Work(working, &Term{p.Log, l.term})
	if working.Err() != nil {
		return context.Cause(working)
	}
	return err
}

// lease is the leader's lock, which lasts for as long as its connection.
type lease struct {
	conn          *pgx.Conn
	term, backend int64
	online        bool
	// until is the earliest time at which the server may be about to give the connection up.
	until time.Time
}

// acquire polls. In the server's queue, a replica that is frozen would get its turn too.
func (l *lease) acquire(ctx context.Context, waiting func()) error {
	for {
		var locked bool
		attempt, cancel := context.WithTimeout(ctx, answerWithin)
		err := l.conn.QueryRow(attempt, `SELECT pg_try_advisory_lock(`+lockSpace+`::int, `+leaderLock+`), pg_backend_pid()`).Scan(&locked, &l.backend)
		if cancel(); err != nil {
			return err
		} else if locked {
			return l.beginTerm(ctx)
		}
		if waiting(); !pause(ctx, retryEvery) {
			return context.Cause(ctx)
		}
	}
}

// beginTerm uses the lock's own connection, so that a replica which has lost that cannot depose its successor.
func (l *lease) beginTerm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	var batch pgx.Batch // It is one transaction.
	batch.Queue(takeWriteLock)
	batch.Queue(`UPDATE head SET term = term + 1 RETURNING term`).QueryRow(func(row pgx.Row) error { return row.Scan(&l.term) })
	if err := l.conn.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	l.until = time.Now().Add(answerWithin)
	return l.renew(ctx, false)
}

// keep returns why the lease cannot be relied on any longer.
func (l *lease) keep(ctx context.Context, online func() bool) error {
	for pause(ctx, beatEvery) {
		if err := l.renew(ctx, online()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (l *lease) renew(ctx context.Context, online bool) error {
	asked := time.Now()
	if asked.After(l.until) {
		return unavailable(errors.New("this replica stood still for too long"))
	}
	ctx, cancel := context.WithDeadline(ctx, l.until)
	defer cancel()
	var term, backend int64
	var batch pgx.Batch
	batch.Queue(`SELECT term, pg_backend_pid() FROM head`).QueryRow(func(row pgx.Row) error { return row.Scan(&term, &backend) })
	if online && !l.online {
		batch.Queue(`SELECT pg_advisory_lock_shared(` + lockSpace + `::int, ` + onlineLock + `)`)
	} else if !online && l.online {
		batch.Queue(`SELECT pg_advisory_unlock_shared(` + lockSpace + `::int, ` + onlineLock + `)`)
	}
	switch err := l.conn.SendBatch(ctx, &batch).Close(); {
	case err != nil:
		return unavailable(err)
	case backend != l.backend:
		return errPooled
	case term != l.term:
		return ErrDeposed
	}
	l.online, l.until = online, asked.Add(answerWithin)
	return nil
}
