package web

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/history"
	"github.com/spokewire/spokewire/internal/hub/rollout"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/standing"
)

// everySet is the scope of the list of sets. No set has this name.
var everySet = store.Scope{Set: "*"}

// setRow is all that the dashboard shows of a set itself. It holds no manifests.
type setRow struct {
	named
	v1alpha1.BundleSetStatus
	Link, Selector string
	Created        time.Time
	// IsCurrent is false until the counts are of the set's last edit.
	IsCurrent bool
}

func newSetRow(set *v1alpha1.BundleSet) *setRow {
	return &setRow{
		named: newNamed(set.Name, set.Labels), BundleSetStatus: set.Status, Link: pathOf(store.Scope{Set: set.Name}),
		Selector: standing.Selection(set.Spec.ClusterSelector), Created: set.CreationTimestamp.Time, IsCurrent: standing.IsCurrent(set),
	}
}

func (r *setRow) hasProblems() bool { return r.Clusters.Failed+r.Clusters.Blocked > 0 }

func (r *setRow) urgency() int {
	switch {
	case r.Phase == v1alpha1.Halted:
		return 0
	case r.hasProblems() || r.UndoneRevision != 0:
		return 1
	case r.Phase != v1alpha1.Complete:
		return 2
	}
	return 3
}

func inPhase(phase v1alpha1.Phase) filter[*setRow] {
	return filter[*setRow]{strings.ToLower(string(phase)), string(phase), toneOf(string(phase)), func(r *setRow) bool { return r.Phase == phase }}
}

var setFilters = []filter[*setRow]{
	{"", "Sets", plain, func(*setRow) bool { return true }},
	inPhase(v1alpha1.Complete), inPhase(v1alpha1.Progressing), inPhase(v1alpha1.Paused), inPhase(v1alpha1.Halted),
	{"problems", "With problems", bad, (*setRow).hasProblems},
}

func (d *Dashboard) sets(_ context.Context, v visit) (page, error) {
	sets, err := list(v.sets, setFilters, v.here)
	return page{template: "sets", Title: "Sets", Body: sets}, err
}

// memberRow is a cluster of a set. A search finds it by "@stage=NAME" too, which no label can be.
type memberRow struct {
	named
	v1alpha1.Member
	Link string
}

func (r *memberRow) urgency() int {
	switch r.State {
	case v1alpha1.MemberFailed, v1alpha1.MemberBlocked:
		return 0
	case v1alpha1.MemberUpdating:
		return 1
	case v1alpha1.MemberOffline:
		return 2
	default:
		return 3
	}
}

func inState(state v1alpha1.MemberState) filter[*memberRow] {
	return filter[*memberRow]{strings.ToLower(string(state)), string(state), memberTone(state), func(r *memberRow) bool { return r.State == state }}
}

var memberFilters = []filter[*memberRow]{
	{"", "Clusters", plain, func(*memberRow) bool { return true }},
	inState(v1alpha1.MemberHealthy), inState(v1alpha1.MemberUpdating), inState(v1alpha1.MemberPending),
	inState(v1alpha1.MemberFailed), inState(v1alpha1.MemberBlocked), inState(v1alpha1.MemberOffline),
}

// memberTone sets a cluster that waits for its turn apart from one that is at work.
func memberTone(state v1alpha1.MemberState) tone {
	if state == v1alpha1.MemberPending {
		return idle
	}
	return toneOf(string(state))
}

type setPage struct {
	Set     *setRow
	Members listing[*memberRow]
	History []event
}

func (d *Dashboard) set(ctx context.Context, v visit) (page, error) {
	name := v.scope.Set
	missing := notFound(fmt.Sprintf("the hub has no set %.64q", name))
	i, found := find(v.sets, name)
	if !found {
		return page{}, missing
	}
	members, err := rollout.Members(ctx, d.config.Store, name)
	if apierrors.IsNotFound(err) {
		return page{}, missing
	} else if err != nil {
		return page{}, err
	}
	rows := make([]*memberRow, len(members.Items))
	for i, m := range members.Items {
		r := &memberRow{named: newNamed(m.Cluster, nil), Member: m, Link: pathOf(store.Scope{Cluster: m.Cluster})}
		if at, known := find(v.fleet, m.Cluster); known {
			r.named = v.fleet[at].named
		}
		if m.Revision != 0 {
			r.Link = pathOf(store.Scope{Cluster: m.Cluster, Bundle: name})
		}
		r.text, rows[i] = r.text+"@stage="+strings.ToLower(m.Stage)+" ", r
	}
	p := setPage{Set: v.sets[i]}
	if p.Members, err = list(rows, memberFilters, v.here); err != nil {
		return page{}, err
	}
	h, err := history.OfSet(ctx, d.config.Store, name, timelineEntries)
	p.History = eventsOf(h.Items)
	for i := range p.History {
		p.History[i].Revision, p.History[i].Version = p.History[i].Version, 0
	}
	return page{template: "set", Title: name + " · Sets", Body: p}, err
}

// segment is a part of a progress bar, in percent.
type segment struct {
	Tone         tone
	Start, Width string
}

// segmentsOf gives one cluster in thousands a width that shows.
func segmentsOf(counts v1alpha1.MemberCounts) (segments []segment) {
	shares := standing.Shares(counts)
	start, spare := 0.0, float64(100-len(shares))
	for _, s := range shares {
		width := 1 + spare*float64(s.Count)/float64(max(counts.Total, 1))
		segments = append(segments, segment{memberTone(s.State), fmt.Sprintf("%.2f%%", start), fmt.Sprintf("%.2f%%", width)})
		start += width
	}
	return segments
}

// setsFound returns those that a search of the fleet also finds.
func setsFound(sets []*setRow, text string) some[*setRow] {
	const shown = 10
	wanted := parseSearch(text)
	if !slices.ContainsFunc(wanted, func(t term) bool { return !t.absent }) {
		return some[*setRow]{}
	}
	return firstOf(slices.DeleteFunc(slices.Clone(sets), func(r *setRow) bool { return !wanted.finds(r.named) }), shown)
}
