package web

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/history"
	"github.com/spokewire/spokewire/internal/hub/store"
)

const (
	timelineEntries, activityEntries = 40, 15
	// Each status or edit of a large bundle has megabytes, so its timeline reads fewer.
	largeManifests, largeBytes, fewEntries = 500, 2 << 20, 8
	entriesPerEvent                        = 4
)

var (
	versionTypes = []v1alpha1.EntryType{v1alpha1.EntryEdit, v1alpha1.EntryRollback, v1alpha1.EntryDelete}
	// Of the entries of one status, that which is last here comes first.
	headlines = []v1alpha1.EntryType{v1alpha1.EntryDrift, v1alpha1.EntryApplied, v1alpha1.EntryHealthy, v1alpha1.EntryUnhealthy, v1alpha1.EntryFailed}
)

// event is the entries that share a sequence number.
type event struct {
	Seq  int64
	Time time.Time
	// A set's event has a Revision for a Version.
	Version, Revision int32
	// Actor is set for a new version, and Bundle in a cluster's activity.
	Actor, Bundle string
	Entries       some[v1alpha1.Entry]
	Tone          tone
	Link          string
	// FirstOfDay goes by the order of the list.
	FirstOfDay, Chosen bool
}

// eventsOf groups entries, and returns the newest first.
func eventsOf(entries []v1alpha1.Entry) (events []event) {
	for len(entries) > 0 {
		start, _ := slices.BinarySearchFunc(entries, entries[len(entries)-1].Sequence, func(e v1alpha1.Entry, seq int64) int { return cmp.Compare(e.Sequence, seq) })
		own := slices.SortedStableFunc(slices.Values(entries[start:]), func(a, b v1alpha1.Entry) int {
			return slices.Index(headlines, b.Type) - slices.Index(headlines, a.Type)
		})
		first := own[0]
		e := event{Seq: first.Sequence, Time: first.Time, Version: first.Version, Entries: firstOf(own, entriesPerEvent), Tone: toneOf(string(first.Type))}
		if slices.Contains(versionTypes, first.Type) {
			e.Actor = first.Actor
		}
		e.FirstOfDay = len(events) == 0 || events[len(events)-1].Time.UTC().Format(time.DateOnly) != e.Time.UTC().Format(time.DateOnly)
		events, entries = append(events, e), entries[:start]
	}
	return events
}

// activity returns a cluster's newest events, without the sends and receipts that every version has.
func (d *Dashboard) activity(ctx context.Context, scope store.Scope) ([]event, error) {
	types := slices.DeleteFunc(slices.Clone(v1alpha1.EntryTypes), func(t v1alpha1.EntryType) bool { return t == v1alpha1.EntrySent || t == v1alpha1.EntryReceived })
	h, err := history.Read(ctx, d.config.Store, history.Query{Scope: scope, Types: types, Limit: activityEntries, Brief: true})
	events := eventsOf(h.Items)
	for i := range events {
		e := &events[i]
		if e.Bundle = e.Entries.Items[0].Bundle; e.Bundle != "" {
			e.Link = address{path: pathOf(store.Scope{Cluster: scope.Cluster, Bundle: e.Bundle})}.With("at", strconv.FormatInt(e.Seq, 10))
		}
	}
	return events, err
}

// timeline is the events around the one that is looked at.
type timeline struct {
	Events []event
	// Chosen is the event at the point, if the list has it.
	Chosen *event
	// Older and Newer are one step away, and Earlier and Later at the ends of a list that goes on. Each may be empty.
	Older, Newer, Earlier, Later string
	Unknown                      []string
}

// timeline takes 0 for the present.
func (d *Dashboard) timeline(ctx context.Context, v visit, at int64, sight store.Sight) (t timeline, err error) {
	q := history.Query{Scope: v.scope, Limit: timelineEntries, Brief: true}
	if isLarge(sight) {
		q.Limit = fewEntries
	}
	if v.here.Get("events") == "versions" {
		q.Types = versionTypes
	}
	var h v1alpha1.History
	var more bool
	if at == 0 {
		h, err = history.Read(ctx, d.config.Store, q)
	} else {
		h, more, err = history.Around(ctx, d.config.Store, q, at)
	}
	t.Events, t.Unknown = eventsOf(h.Items), h.Unknown
	for i := range t.Events {
		t.Events[i].Link = v.here.With("at", strconv.FormatInt(t.Events[i].Seq, 10))
	}
	if len(t.Events) > 0 && h.Truncated {
		t.Earlier = t.Events[len(t.Events)-1].Link
	}
	if more {
		t.Later = t.Events[0].Link
	}
	t.choose(at, v.here.With("at", ""))
	return t, err
}

func isLarge(sight store.Sight) bool {
	bytes := 0
	for _, m := range sight.Spec.Workload.Manifests {
		bytes += len(m.Raw)
	}
	return len(sight.Current.Manifests) > largeManifests || bytes > largeBytes
}

func (t *timeline) choose(at int64, present string) {
	if at != 0 {
		t.Newer = present
	}
	for i := range t.Events {
		switch e := &t.Events[i]; {
		case at == 0 || e.Seq < at:
			t.Older = e.Link
			return
		case e.Seq == at:
			e.Chosen, t.Chosen = true, e
		default:
			t.Newer = e.Link
		}
	}
}
