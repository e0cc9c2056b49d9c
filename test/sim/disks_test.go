package sim

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/agent/link"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/pkg/bundle"
)

var errFull = errors.New("the disk is full")

// hubDisk is an event log in memory.
type hubDisk struct {
	mu      sync.RWMutex
	content logContent
	full    bool
	changed chan struct{}
}

type tableKey struct{ table, key string }

type logContent struct {
	// The simulation neither compacts nor reads timelines, and would panic here if it did.
	eventlog.Tx
	events []eventlog.Event
	blobs  map[string]eventlog.Blob
	rows   map[tableKey][]byte
	dirty  bool
}

func newHubDisk() *hubDisk {
	return &hubDisk{content: logContent{blobs: map[string]eventlog.Blob{}, rows: map[tableKey][]byte{}}, changed: make(chan struct{})}
}

func (d *hubDisk) backup() *hubDisk {
	d.mu.RLock()
	defer d.mu.RUnlock()
	content := logContent{events: slices.Clone(d.content.events), blobs: maps.Clone(d.content.blobs), rows: maps.Clone(d.content.rows)}
	return &hubDisk{content: content, changed: make(chan struct{})}
}

func (d *hubDisk) setFull(full bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.full = full
}

func (d *hubDisk) Changed() <-chan struct{} {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.changed
}

func (d *hubDisk) View(_ context.Context, read func(eventlog.Reader) error) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return read(&d.content)
}

func (d *hubDisk) Update(_ context.Context, write func(eventlog.Tx) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := logContent{events: d.content.events, blobs: d.content.blobs, rows: maps.Clone(d.content.rows)}
	if err := write(&next); err != nil || !next.dirty {
		return err
	} else if d.full {
		return errFull
	}
	d.content = next
	close(d.changed)
	d.changed = make(chan struct{})
	return nil
}

// Purge has no files to clear.
func (d *hubDisk) Purge(context.Context, eventlog.Extent) error { return nil }

func (c *logContent) Head() (int64, error) { return int64(len(c.events)), nil }

func (c *logContent) Events(after int64, limit int) ([]eventlog.Event, error) {
	return c.events[after:min(int(after)+limit, len(c.events))], nil
}

func (c *logContent) Headlines(after int64, limit int) (headlines []eventlog.Headline, _ error) {
	events, err := c.Events(after, limit)
	for _, e := range events {
		headlines = append(headlines, eventlog.Headline{Seq: e.Seq, Stream: e.Stream, Type: e.Type})
	}
	return headlines, err
}

func (c *logContent) Latest(stream string, types []string, upTo int64) (latest []eventlog.Event, _ error) {
	for _, e := range c.events {
		if e.Seq <= upTo && e.Stream == stream && slices.Contains(types, e.Type) {
			latest = append(slices.DeleteFunc(latest, func(earlier eventlog.Event) bool { return earlier.Type == e.Type }), e)
		}
	}
	return latest, nil
}

func (c *logContent) Select(s eventlog.Selection) iter.Seq2[eventlog.Event, error] {
	return func(yield func(eventlog.Event, error) bool) {
		events := slices.All(c.events)
		if s.NewestFirst {
			events = slices.Backward(c.events)
		}
		for _, e := range events {
			if e.Seq > s.After && e.Seq <= s.UpTo && slices.Contains(s.Streams, e.Stream) && slices.Contains(s.Types, e.Type) && !yield(e, nil) {
				return
			}
		}
	}
}

func (c *logContent) Blob(hash string) (eventlog.Blob, error) {
	if b, found := c.blobs[hash]; found {
		return b, nil
	}
	return eventlog.Blob{}, eventlog.ErrNotFound
}

func (c *logContent) Get(table, key string) ([]byte, error) {
	if value, found := c.rows[tableKey{table, key}]; found {
		return value, nil
	}
	return nil, eventlog.ErrNotFound
}

func (c *logContent) Scan(table, prefix string) (rows []eventlog.Row, _ error) {
	for k, value := range c.rows {
		if k.table == table && strings.HasPrefix(k.key, prefix) {
			rows = append(rows, eventlog.Row{Key: k.key, Value: value})
		}
	}
	slices.SortFunc(rows, func(a, b eventlog.Row) int { return strings.Compare(a.Key, b.Key) })
	return rows, nil
}

func (c *logContent) ScanAfter(table, prefix, after string, limit int) ([]eventlog.Row, error) {
	rows, err := c.Scan(table, prefix)
	rows = slices.DeleteFunc(rows, func(row eventlog.Row) bool { return row.Key <= after })
	return rows[:min(len(rows), limit)], err
}

func (c *logContent) Append(e eventlog.Event) (eventlog.Event, error) {
	e.Seq = int64(len(c.events)) + 1
	c.events, c.dirty = append(c.events, e), true
	return e, nil
}

func (c *logContent) PutBlob(b eventlog.Blob) error {
	c.blobs[b.Hash] = b
	return nil
}

func (c *logContent) Put(table, key string, value []byte) error {
	c.rows[tableKey{table, key}], c.dirty = value, true
	return nil
}

func (c *logContent) Delete(table, key string) error {
	delete(c.rows, tableKey{table, key})
	return nil
}

// sabotage breaks a safeguard, to show that the simulation notices.
type sabotage int

const (
	none sabotage = iota
	noDedup
	noTombstones
)

// agentDisk is an agent's state in memory.
type agentDisk struct {
	mu       sync.Mutex
	entries  map[inbox.Key]inbox.Entry
	statuses map[inbox.Key]bundle.Status
	saved    link.Saved
	full     bool
	sabotage sabotage
}

func newAgentDisk(s sabotage) *agentDisk {
	return &agentDisk{entries: map[inbox.Key]inbox.Entry{}, statuses: map[inbox.Key]bundle.Status{}, sabotage: s}
}

func (d *agentDisk) write(change func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.full {
		return errFull
	}
	change()
	return nil
}

func (d *agentDisk) setFull(full bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.full = full
}

func (d *agentDisk) entry(k inbox.Key) inbox.Entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.entries[k]
}

func (d *agentDisk) Load() (link.Saved, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return link.Saved{Statuses: slices.Collect(maps.Values(d.statuses)), Sequence: d.saved.Sequence, Hubs: d.saved.Hubs}, nil
}

func (d *agentDisk) Entries(visit func(inbox.Entry)) error {
	d.mu.Lock()
	entries := maps.Clone(d.entries)
	d.mu.Unlock()
	for _, k := range slices.Sorted(maps.Keys(entries)) {
		visit(entries[k])
	}
	return nil
}

func (d *agentDisk) ChangeEntries(keys []inbox.Key, change func(int, *inbox.Entry) *inbox.Entry) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := maps.Clone(d.entries)
	for i, k := range keys {
		var held *inbox.Entry
		if e, found := next[k]; found && (d.sabotage != noDedup || e.IsTombstone()) && (d.sabotage != noTombstones || !e.IsTombstone()) {
			held = &e
		}
		if changed := change(i, held); changed != nil && d.full {
			return errFull
		} else if changed != nil {
			next[k] = *changed
		}
	}
	d.entries = next
	return nil
}

func (d *agentDisk) SaveStatuses(statuses []bundle.Status) error {
	return d.write(func() {
		for _, s := range statuses {
			d.statuses[inbox.KeyOf(s.Header)] = s
		}
	})
}

func (d *agentDisk) SaveSequence(reserved int64) error {
	return d.write(func() { d.saved.Sequence = reserved })
}

func (d *agentDisk) SaveHubs(sources []string) error {
	return d.write(func() { d.saved.Hubs = sources })
}
