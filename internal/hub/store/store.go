// Package store holds the hub's state: commands append events to the log, and
// the same transaction folds them into projections.
//
// A command that returns nil is durable, and one that fails stores nothing,
// unless its error is [eventlog.ErrOutcomeUnknown].
// Errors that a user caused are Kubernetes status errors, ready for the API.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/quickjson"
)

// Projection tables.
const (
	clustersTable  = "clusters"   // NAME -> cluster
	bundlesTable   = "bundles"    // CLUSTER/NAME -> Bundle, tombstones included
	bundleIDsTable = "bundle-ids" // CLUSTER/ID -> NAME
	dueTable       = "due"        // CLUSTER/NAME -> Due
	summariesTable = "summaries"  // CLUSTER -> Summary
	metaTable      = "meta"       // projectionsKey, lastSeenKey, sealedKey, purgeKey
)

// Log is what a store needs of an [eventlog.Log].
type Log interface {
	View(context.Context, func(eventlog.Reader) error) error
	Update(context.Context, func(eventlog.Tx) error) error
	Changed() <-chan struct{}
	Purge(context.Context, eventlog.Extent) error
}

// Store is the state of one hub.
type Store struct {
	log     Log
	key     *hashKey
	source  string
	decoded decodedRows
	opened  *openedBlobs
	// listeners, by type of event, are set before the store is shared.
	listeners map[string][]func(cluster string)
	// followsLog means that they hear from the log, and not from the command.
	followsLog bool
}

// Request is who asks for a change, and whether they only want to see its result.
type Request struct {
	Actor  string
	DryRun bool
	// Basis, if set, is the object that an update was worked out from. Unlike a resource
	// version, it stays good while statuses arrive, which could starve a slow writer.
	Basis metav1.Object
	// From, if set, is the version that an update or a rollback must replace, or 0 for a bundle that does not exist.
	From *int32
	// Patch marks an update that says nothing of a spec which it leaves as it is.
	Patch bool
}

// Tx is a write transaction, for changes that are decided outside this package.
type Tx struct {
	view
	log   eventlog.Tx
	actor string
	now   time.Time
	// notices run after the commit.
	notices []func()
}

// view reads projections and blobs from one snapshot.
type view struct {
	*Store
	reader eventlog.Reader
}

func newStore(log Log, key []byte) *Store {
	return &Store{log: log, key: newHashKey(key), decoded: newDecodedRows(), opened: newOpenedBlobs(), listeners: map[string][]func(string){}}
}

// Source returns the hub's source ID.
func (s *Store) Source() string { return s.source }

// Changed returns a channel that is closed at the next event. Take it before reading.
func (s *Store) Changed() <-chan struct{} { return s.log.Changed() }

// Head returns the sequence number of the last event.
func (s *Store) Head(ctx context.Context) (int64, error) {
	return read(ctx, s, func(v view) (int64, error) { return v.reader.Head() })
}

// OnCluster has notify called once a cluster's event of one of the types is durable. Call it before any command runs.
func (s *Store) OnCluster(notify func(name string), eventTypes ...string) {
	for _, eventType := range eventTypes {
		s.listeners[eventType] = append(s.listeners[eventType], notify)
	}
}

// As names the actor of the events that follow.
func (t *Tx) As(actor string) { t.actor = actor }

// Transact runs change in one transaction.
func (s *Store) Transact(ctx context.Context, r Request, change func(*Tx) error) error {
	errDryRun := errors.New("dry run")
	var t *Tx
	err := s.log.Update(ctx, func(tx eventlog.Tx) error {
		t = &Tx{view: view{s, tx}, log: tx, actor: r.Actor, now: time.Now().UTC()}
		err := change(t)
		if err == nil && r.DryRun {
			return errDryRun
		}
		return err
	})
	if errors.Is(err, errDryRun) {
		return nil
	} else if err != nil || s.followsLog {
		return err
	}
	for _, notify := range t.notices {
		notify()
	}
	return nil
}

func read[T any](ctx context.Context, s *Store, get func(view) (T, error)) (result T, err error) {
	err = s.log.View(ctx, func(r eventlog.Reader) (err error) {
		result, err = get(view{s, r})
		return err
	})
	return result, err
}

func write[T any](ctx context.Context, s *Store, r Request, change func(*Tx) (T, error)) (result T, err error) {
	err = s.Transact(ctx, r, func(tx *Tx) (err error) {
		result, err = change(tx)
		return err
	})
	return result, err
}

// load returns the zero value if the table has no such key.
func load[T any](v view, table, key string) (row T, err error) {
	data, err := v.reader.Get(table, key)
	if errors.Is(err, eventlog.ErrNotFound) {
		return row, nil
	}
	if err == nil {
		err = decodeRow(table, eventlog.Row{Key: key, Value: data}, &row)
	}
	return row, err
}

var errUnreadable = errors.New(`run "hub log rebuild"`)

func decodeRow(table string, row eventlog.Row, into any) error {
	if err := quickjson.Unmarshal(row.Value, into); err != nil {
		return fmt.Errorf("read %s %s: %w; %w", table, row.Key, err, errUnreadable)
	}
	return nil
}

func loadAll[T any](v view, table, prefix string) ([]T, error) {
	rows, err := v.reader.Scan(table, prefix)
	if err != nil {
		return nil, err
	}
	all := make([]T, len(rows))
	for i, row := range rows {
		if err := decodeRow(table, row, &all[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (t *Tx) save(table, key string, row any) error {
	data, err := json.Marshal(row)
	if err != nil {
		return err
	}
	return t.log.Put(table, key, data)
}

// appendToHub counts the stream itself, which has no projection.
func (t *Tx) appendToHub(eventType string, payload any) error {
	events, err := t.reader.Latest(hubStream, hubTypes, present)
	if err == nil {
		_, err = t.append(hubStream, events[len(events)-1].Version+1, eventType, payload)
	}
	return err
}

// lastOfHub decodes the hub's last event of a type. The event is zero if there is none.
func (v view) lastOfHub(eventType string, into any) (eventlog.Event, error) {
	events, err := v.reader.Latest(hubStream, []string{eventType}, present)
	if err != nil || len(events) == 0 {
		return eventlog.Event{}, err
	}
	return events[0], decode(events[0], into)
}

func (t *Tx) append(stream string, version int64, eventType string, payload any) (eventlog.Event, error) {
	data, err := marshalPayload(payload)
	if err != nil {
		return eventlog.Event{}, err
	}
	return t.log.Append(eventlog.Event{Stream: stream, Version: version, Type: eventType, Time: t.now, Actor: t.actor, Data: data})
}
