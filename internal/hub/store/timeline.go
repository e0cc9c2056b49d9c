package store

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/pkg/bundle"
)

const (
	// bytesPerPage ends a page early, since one status may have megabytes.
	bytesPerPage = 8 << 20
	// With more streams than this, to read on through the log is cheaper than to search each of them for every page.
	searchedStreams = 64
)

// Scope is a bundle with its cluster's own events, a whole cluster, or, if empty, everything.
type Scope struct {
	Cluster, Bundle string
	// Set stands alone, and is no scope for a timeline.
	Set string
}

func (s Scope) covers(stream string) bool {
	own := bundleStream + bundleKey(s.Cluster, s.Bundle)
	return s.Cluster == "" || stream == hubStream || stream == clusterStream+s.Cluster || stream == own || (s.Bundle == "" && strings.HasPrefix(stream, own))
}

// Step is an event with what it changed. It is valid only inside the call that supplied it.
type Step struct {
	eventlog.Event
	Scope
	// Before and After are nil unless the event is a bundle's. They say nothing of what is due.
	Before, After *Bundle
	// Compacted means that retention may have removed the event of this type before it.
	Compacted bool
	view      view
}

// Decode reads the event's data.
func (s Step) Decode(into any) error { return decode(s.Event, into) }

// Work returns the spec of a revision.
func (s Step) Work(r Revision) (workv1.ManifestWorkSpec, error) { return s.view.joinSpec(r) }

// IsNewVersion reports whether the event has given a bundle a version.
func (s Step) IsNewVersion() bool {
	return slices.Contains(editTypes, s.Type) && s.After.Current.Version != s.Before.Current.Version
}

// Spec returns the bundle's version after the event, as it goes on the wire.
func (s Step) Spec() (bundle.Spec, error) {
	spec, _, err := s.view.shownSpec(s.After, s.After.Current)
	return spec, err
}

// Timeline reads the events of a scope between two sequence numbers, a page at a time. Each page is a
// snapshot of its own, so a slow reader holds up nothing.
type Timeline struct {
	// What is left to read has After < Seq <= UpTo.
	After, UpTo int64
	// SkipStatuses is for a reader that has no use for them. A step's bundle may then have an older one.
	SkipStatuses bool

	store   *Store
	scope   Scope
	horizon int64
	// bundles has each as of the last event that was visited.
	bundles map[string]*Bundle
}

// Timeline returns all that has happened in a scope until now. It fails if there never was such a cluster or bundle.
func (s *Store) Timeline(ctx context.Context, scope Scope) (*Timeline, error) {
	var retention compaction
	head, err := read(ctx, s, func(v view) (_ int64, err error) {
		if retention, err = v.compaction(); err != nil {
			return 0, err
		}
		if c, err := v.cluster(scope.Cluster); err != nil {
			return 0, err
		} else if scope.Cluster != "" && c.Events == 0 {
			return 0, notFound(`there has never been a cluster %q; "hub cluster list" lists them`, scope.Cluster)
		}
		if scope.Bundle != "" {
			if _, err := v.knownBundle(scope.Cluster, scope.Bundle); err != nil {
				return 0, err
			}
		}
		return v.reader.Head()
	})
	return &Timeline{UpTo: head, store: s, scope: scope, horizon: retention.Horizon, bundles: map[string]*Bundle{}}, err
}

// Done reports whether nothing is left to read.
func (t *Timeline) Done() bool { return t.After >= t.UpTo }

// ErrEndPage is how a visitor of Next says that it has taken this step, and has no room for another.
var ErrEndPage = errors.New("end of the page")

// Next visits the oldest page that is left.
func (t *Timeline) Next(ctx context.Context, visit func(Step) error) error {
	return t.store.log.View(ctx, func(r eventlog.Reader) error {
		v := view{t.store, r}
		events, err := t.forward(v)
		if err != nil {
			return err
		}
		page, more, err := takePage(events, eventsPerRead)
		if err != nil {
			return err
		}
		for _, e := range page {
			if err := t.visit(v, e, visit); errors.Is(err, ErrEndPage) {
				t.After = e.Seq
				return nil
			} else if err != nil {
				return err
			}
		}
		if t.After = t.UpTo; more {
			t.After = page[len(page)-1].Seq
		}
		return nil
	})
}

// Previous visits the newest events that are left, at most so many and oldest first. The scope must have a cluster.
func (t *Timeline) Previous(ctx context.Context, events int, visit func(Step) error) error {
	return t.store.log.View(ctx, func(r eventlog.Reader) error {
		v := view{t.store, r}
		selection, err := t.selection(v)
		if err != nil {
			return err
		}
		selection.NewestFirst = true
		page, more, err := takePage(r.Select(selection), min(events, eventsPerRead))
		if err != nil {
			return err
		}
		slices.Reverse(page)
		if t.UpTo = t.After; more {
			t.UpTo = page[0].Seq - 1
		}
		defer clear(t.bundles)
		for i := 0; err == nil && i < len(page); i++ {
			err = t.visit(v, page[i], visit)
		}
		return err
	})
}

func (t *Timeline) selection(v view) (s eventlog.Selection, err error) {
	own := bundleStream + bundleKey(t.scope.Cluster, t.scope.Bundle)
	s = eventlog.Selection{Streams: []string{own}, Types: slices.Concat(objectTypes, []string{HubRestored, HubErased}), After: t.After, UpTo: t.UpTo}
	if t.SkipStatuses {
		s.Types = slices.DeleteFunc(s.Types, func(eventType string) bool { return eventType == BundleReported })
	}
	if t.scope.Bundle == "" {
		s.Streams, err = v.reader.Streams(own)
	}
	s.Streams = append(s.Streams, clusterStream+t.scope.Cluster, hubStream)
	return s, err
}

// forward may yield events that are out of scope.
func (t *Timeline) forward(v view) (iter.Seq2[eventlog.Event, error], error) {
	if t.scope.Cluster != "" && t.UpTo-t.After > eventsPerRead && len(t.bundles) <= searchedStreams {
		if selection, err := t.selection(v); err != nil || len(selection.Streams) <= searchedStreams {
			return v.reader.Select(selection), err
		}
	}
	return func(yield func(eventlog.Event, error) bool) {
		events, err := v.reader.Events(t.After, eventsPerRead)
		for _, e := range events {
			if e.Seq > t.UpTo || !yield(e, nil) {
				return
			}
		}
		if err != nil {
			yield(eventlog.Event{}, err)
		}
	}, nil
}

func takePage(events iter.Seq2[eventlog.Event, error], length int) (page []eventlog.Event, more bool, _ error) {
	size := 0
	for e, err := range events {
		if err != nil {
			return nil, false, err
		}
		if page, size = append(page, e), size+len(e.Data); len(page) == length || size >= bytesPerPage {
			return page, true, nil
		}
	}
	return page, false, nil
}

func (t *Timeline) visit(v view, e eventlog.Event, visit func(Step) error) error {
	if e.Type == HubErased {
		narrowed, isOwn, err := narrowErasure(e, t.scope.covers)
		if e = narrowed; err != nil || !isOwn {
			return err
		}
	} else if !t.scope.covers(e.Stream) || (e.Stream == hubStream && e.Type != HubRestored) { // The rest is about the log itself.
		return nil
	}
	step, err := t.step(v, e)
	if err != nil {
		return err
	}
	return visit(step)
}

func (t *Timeline) step(v view, e eventlog.Event) (step Step, err error) {
	step = Step{Event: e, Compacted: e.Seq <= t.horizon, view: v}
	key, isBundle := strings.CutPrefix(e.Stream, bundleStream)
	if name, isCluster := strings.CutPrefix(e.Stream, clusterStream); isCluster {
		step.Cluster = name
	}
	if !isBundle {
		return step, nil
	}
	step.Cluster, step.Bundle = splitKey(key)
	if step.Before = t.bundles[key]; step.Before == nil {
		if step.Before, err = v.bundleAsOf(key, e.Seq-1); err != nil {
			return step, err
		}
	}
	step.After = new(*step.Before)
	if err = step.After.fold(e); err == nil {
		step.After, err = v.withWholeStatus(step.After)
	}
	t.bundles[key] = step.After
	return step, err
}

// bundleAsOf also knows whether the version was received, and has the whole status.
func (v view) bundleAsOf(key string, seq int64) (*Bundle, error) {
	p, err := v.asOf(Bundles, key, seq)
	if err != nil {
		return nil, err
	}
	b := p.(*Bundle)
	receipts, err := v.reader.Latest(bundleStream+key, []string{BundleReceived}, seq)
	if err == nil && len(receipts) > 0 && b.MissingSince.IsZero() {
		err = b.fold(receipts[0])
	}
	if err != nil {
		return nil, err
	}
	return v.withWholeStatus(b)
}

// Baseline visits the last version and the last status before the timeline, of each bundle that existed then.
// It calls flush between bundles, outside any snapshot.
func (t *Timeline) Baseline(ctx context.Context, visit func(Step) error, flush func() error) error {
	prefix := bundleStream
	if t.scope.Cluster != "" {
		prefix += bundleKey(t.scope.Cluster, "")
	}
	streams, err := read(ctx, t.store, func(v view) ([]string, error) { return v.reader.Streams(prefix) })
	streams = slices.DeleteFunc(streams, func(stream string) bool { return !t.scope.covers(stream) })
	for i := 0; err == nil && i < len(streams); i++ {
		if err = t.store.log.View(ctx, func(r eventlog.Reader) error { return view{t.store, r}.baseline(streams[i], t.After, visit) }); err == nil {
			err = flush()
		}
	}
	return err
}

func (v view) baseline(stream string, seq int64, visit func(Step) error) error {
	b, err := v.bundleAsOf(strings.TrimPrefix(stream, bundleStream), seq)
	if err != nil || !b.Exists || b.IsStray() {
		return err
	}
	for _, types := range [][]string{editTypes, {BundleReported}} {
		events, err := v.reader.Latest(stream, types, seq)
		if err != nil {
			return err
		} else if len(events) == 0 || (types[0] == BundleReported && b.ReportedAt.IsZero()) {
			continue
		}
		if err := visit(Step{Event: events[len(events)-1], Scope: Scope{Cluster: b.Cluster, Bundle: b.Name}, Before: &Bundle{}, After: b, view: v}); err != nil {
			return err
		}
	}
	return nil
}
