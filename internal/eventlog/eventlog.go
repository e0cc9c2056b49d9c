// Package eventlog is the hub's storage: an append-only log of events, the blobs
// that they refer to, and keyed tables for projections, all in one transaction.
//
// Sequence numbers rise by one, except at a restore, in commit order, and are never
// issued twice. A reader that has seen number N has missed nothing below it but what
// was removed. That holds on SQLite, for one process, and on PostgreSQL, for
// several replicas, of which one at a time may [Postgres.Lead]. No SQL lives outside this package.
package eventlog

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"
)

var (
	// ErrNotFound means that a key or a blob does not exist.
	ErrNotFound = errors.New("not found")
	// ErrVersionTaken means that a stream already has an event of that version.
	ErrVersionTaken = errors.New("the stream already has this version")
)

// Event is one change. As a CloudEvent, Seq is its id, Stream its subject and Data its JSON data.
type Event struct {
	Seq int64
	// Stream names one object, and Version counts that object's events.
	Stream  string
	Version int64
	Type    string
	Time    time.Time
	Actor   string
	Data    []byte
}

// checksum covers every field, and so the references to blobs but not their content.
func (e Event) checksum() []byte {
	b := make([]byte, 0, 256)
	for _, n := range []int64{e.Seq, e.Version, e.Time.UnixNano()} {
		b = binary.AppendVarint(b, n)
	}
	for _, s := range []string{e.Stream, e.Type, e.Actor} {
		b = append(binary.AppendUvarint(b, uint64(len(s))), s...)
	}
	hash := sha256.New()
	hash.Write(b)
	hash.Write(e.Data)
	return hash.Sum(nil)
}

// Blob is content that is stored once, however many events refer to it.
type Blob struct {
	Hash string
	// Encoding says how to read Data, and KeyID which key that takes, if any.
	Encoding, KeyID string
	Data            []byte
}

// Erased is the encoding of a blob whose data is no longer the content that its hash stands for.
const Erased = "erased"

// Log is an open event log. It is safe for concurrent use.
type Log struct {
	db database

	// committing admits one caller, who commits for all that are waiting.
	committing chan struct{}
	cache      rowCache

	mu      sync.Mutex
	waiting []*command
	changed chan struct{}
}

type command struct {
	ctx context.Context
	run func(Tx) error
	// term, if set, must still be the database's.
	term int64
	err  error
	// done is closed once err is final.
	done chan struct{}
}

func newLog(db database) *Log {
	return &Log{db: db, committing: make(chan struct{}, 1), changed: make(chan struct{})}
}

// Close closes the log. No call may be in progress.
func (l *Log) Close() error { return l.db.close() }

// Changed returns a channel that is closed at the next commit of an event, by any replica, or sooner. Take
// it before reading, and read again when it closes.
func (l *Log) Changed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.changed
}

// View runs read on a consistent snapshot.
func (l *Log) View(ctx context.Context, read func(Reader) error) error {
	s, err := l.db.view(ctx)
	if err != nil {
		return fmt.Errorf("read the event log: %w", err)
	}
	defer s.end()
	return read(reader{s})
}

// Update runs write alone and returns once its changes are durable. If write
// fails, none of them are kept. Only [ErrOutcomeUnknown] leaves that open.
// Concurrent updates share a commit, so write may
// run on another caller's goroutine.
func (l *Log) Update(ctx context.Context, write func(Tx) error) error {
	return l.run(&command{ctx: ctx, run: write})
}

func (l *Log) run(c *command) error {
	c.done = make(chan struct{})
	l.mu.Lock()
	l.waiting = append(l.waiting, c)
	l.mu.Unlock()

	// One whom another has committed for leaves at once, and does not queue behind the next commit.
	select {
	case <-c.done:
	case l.committing <- struct{}{}:
		defer func() { <-l.committing }()
		select {
		case <-c.done:
		default:
			l.commitWaiting(context.WithoutCancel(c.ctx))
		}
	}
	return explainFull(c.err)
}

func (l *Log) commitWaiting(ctx context.Context) {
	l.mu.Lock()
	batch := l.waiting
	l.waiting = nil
	l.mu.Unlock()

	// Deferred, so that not even a panic in one command lets another report success.
	err := errors.New("another command in the same commit crashed")
	defer func() {
		for _, c := range batch {
			if errors.Is(err, ErrOutcomeUnknown) && c.err != nil {
				// It wrote nothing, and may have failed over a change that was not kept.
				c.err = unavailable(errors.New("it was lost during a commit, and nothing of this change was stored"))
			} else if err != nil {
				c.err = fmt.Errorf("write the event log: %w", err)
			}
			close(c.done)
		}
	}()
	err = l.commit(ctx, batch)
}

func (l *Log) commit(ctx context.Context, batch []*command) error {
	db, err := l.db.begin(ctx)
	if err != nil {
		return err
	}
	defer db.end()
	began := db.start()
	l.cache.begin(began.stamp)
	tx := &overlay{db: db, stored: reader{db}, cache: &l.cache, head: began.head}
	for _, c := range batch {
		if c.err = c.ctx.Err(); c.err != nil {
			continue
		}
		if c.term != 0 && c.term != began.term {
			c.err = ErrDeposed
			continue
		}
		if err := tx.isolate(c); err != nil {
			return err
		}
	}
	if !tx.wrote {
		l.cache.end(began.stamp)
		return nil
	}
	stamp, err := db.commit(tx.head)
	if err != nil {
		return err
	}
	l.cache.end(stamp)
	if tx.head != began.head {
		l.wake()
	}
	return nil
}

func (l *Log) wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.changed)
	l.changed = make(chan struct{})
}
