// Package history reads the hub's log for people: timelines, explanations and exports.
//
// It stores nothing. Entries are derived from events as they are read, so they also cover what an earlier release wrote.
package history

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/redact"
)

// Query selects a part of the log. Both points are included, and nil leaves that end open.
type Query struct {
	store.Scope
	Since, Until *store.Point
	// Types is empty for all.
	Types []v1alpha1.EntryType
	// Limit keeps the newest so many entries, or all if it is 0. It never splits those of one event.
	Limit       int
	ShowSecrets bool
	// Brief only counts the manifests of an edit that has very many, and so need not read them.
	Brief bool
	// Conceal, if set, rewrites the data of the hub's own events in an export, which then has none about users.
	Conceal func(json.RawMessage) (json.RawMessage, error)

	// pages, if set, bounds the search.
	pages int
}

func (q Query) wants(types ...v1alpha1.EntryType) bool {
	return len(q.Types) == 0 || slices.ContainsFunc(types, func(t v1alpha1.EntryType) bool { return slices.Contains(q.Types, t) })
}

func (q Query) redactor(s *store.Store) *redact.Redactor {
	if q.ShowSecrets {
		return nil
	}
	return redact.Keyed(s.RedactionKey())
}

func (q Query) timeline(ctx context.Context, s *store.Store) (*store.Timeline, error) {
	t, err := s.Timeline(ctx, q.Scope)
	if err == nil && q.Since != nil {
		before := store.Point{Seq: max(q.Since.Seq-1, 0)}
		if !q.Since.Time.IsZero() {
			before.Time = q.Since.Time.Add(-time.Nanosecond)
		}
		t.After, err = s.SeqAt(ctx, before)
	}
	if err == nil && q.Until != nil {
		var until int64
		until, err = s.SeqAt(ctx, *q.Until)
		t.UpTo = min(t.UpTo, until)
	}
	return t, err
}

// collector returns a visitor that appends the entries that the query wants.
func (q Query) collector(s *store.Store, into *[]v1alpha1.Entry) func(store.Step) error {
	n := narrator{q, q.redactor(s)}
	return func(step store.Step) error {
		entries, err := n.withErasures(step)
		*into = append(*into, slices.DeleteFunc(entries, func(e v1alpha1.Entry) bool { return !q.wants(e.Type) })...)
		return err
	}
}

// Read returns the timeline of a bundle or a cluster. It reads from the end, so its cost follows the limit.
func Read(ctx context.Context, s *store.Store, q Query) (v1alpha1.History, error) {
	t, err := q.timeline(ctx, s)
	if err != nil {
		return v1alpha1.History{}, err
	}
	t.SkipStatuses = !q.wants(statusTypes...)
	h := v1alpha1.History{Sequence: t.UpTo, Items: []v1alpha1.Entry{}}

	const widest = 1 << 16
	var pages [][]v1alpha1.Entry
	found, length := 0, widest
	if q.Limit > 0 {
		length = min(q.Limit, widest)
	}
	for ; !t.Done() && (q.Limit == 0 || found < q.Limit) && (q.pages == 0 || len(pages) < q.pages); length = min(4*length, widest) {
		var page []v1alpha1.Entry
		if err := t.Previous(ctx, length, q.collector(s, &page)); err != nil {
			return h, err
		}
		pages, found = append(pages, page), found+len(page)
	}
	for _, page := range slices.Backward(pages) {
		h.Items = append(h.Items, page...)
	}

	start := t.After
	if h.Truncated = !t.Done(); q.Limit > 0 && found >= q.Limit {
		oldest := h.Items[found-q.Limit].Sequence
		first := slices.IndexFunc(h.Items, func(e v1alpha1.Entry) bool { return e.Sequence == oldest })
		h.Items, h.Truncated, start = h.Items[first:], h.Truncated || first > 0, oldest
	}
	h.Unknown, err = s.Forgotten(ctx, start)
	return h, err
}

// Follow sends what Read returns, and then each addition, until ctx ends or send fails.
func Follow(ctx context.Context, s *store.Store, q Query, send func(v1alpha1.History) error) error {
	h, err := Read(ctx, s, q)
	if err != nil {
		return err
	}
	t, err := q.timeline(ctx, s)
	if err != nil {
		return err
	}
	t.After = max(t.After, h.Sequence)
	for err = send(h); err == nil; {
		changed := s.Changed()
		for t.UpTo, err = s.Head(ctx); err == nil && !t.Done(); {
			var more v1alpha1.History
			if more.Unknown, err = s.Forgotten(ctx, t.After); err == nil {
				err = t.Next(ctx, q.collector(s, &more.Items))
			}
			more.Items = slices.DeleteFunc(more.Items, func(e v1alpha1.Entry) bool { return q.Since != nil && e.Time.Before(q.Since.Time) })
			if more.Sequence = t.After; err == nil && len(more.Items) > 0 {
				err = send(more)
			}
		}
		if err == nil {
			select {
			case <-changed:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	return err
}
