package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
)

// Point is a place in the log: a time if that is set, and otherwise a sequence number.
type Point struct {
	Seq  int64
	Time time.Time
}

// SeqAt returns the sequence number at a point. For a time it is that of the last event until then, or 0.
func (s *Store) SeqAt(ctx context.Context, p Point) (int64, error) {
	return read(ctx, s, func(v view) (int64, error) { return v.seqAt(p) })
}

// seqAt bisects, since times rise with the numbers. Where the clock has stepped back it finds one of the answers.
func (v view) seqAt(p Point) (int64, error) {
	if p.Time.IsZero() {
		return p.Seq, nil
	}
	high, err := v.reader.Head()
	var low int64
	for err == nil && low < high {
		middle := low + (high-low+1)/2
		var next []eventlog.Event
		if next, err = v.reader.Events(middle-1, 1); len(next) == 1 && next[0].Seq <= high && !next[0].Time.After(p.Time) {
			low = next[0].Seq
		} else {
			high = middle - 1
		}
	}
	return low, err
}

// Moment returns the number and the time of a point, and what the log does not know of it.
func (s *Store) Moment(ctx context.Context, p Point) (v1alpha1.Moment, error) {
	return read(ctx, s, func(v view) (v1alpha1.Moment, error) { return v.moment(p) })
}

func (v view) moment(p Point) (m v1alpha1.Moment, _ error) {
	head, err := v.reader.Head()
	if err != nil {
		return m, err
	} else if p.Seq > head {
		return m, apierrors.NewBadRequest(fmt.Sprintf("there is no event %d: the log ends at %d", p.Seq, head))
	}
	if m.Sequence, err = v.seqAt(p); err != nil {
		return m, err
	}
	// If the event is gone, the next one bounds its time.
	near, err := v.reader.Events(m.Sequence-1, 2)
	if err != nil {
		return m, err
	}
	if m.Time = p.Time.UTC(); p.Time.IsZero() && len(near) > 0 {
		m.Time = near[0].Time
	}
	if i := slices.IndexFunc(near, func(e eventlog.Event) bool { return e.Seq > m.Sequence }); i >= 0 && near[i].Type == HubRestored {
		var r Restoration
		if err := decode(near[i], &r); err != nil {
			return m, err
		}
		if m.Sequence > r.Sequence || p.Time.After(r.Created) {
			m.Time = r.Created
			m.Unknown = append(m.Unknown, fmt.Sprintf("what followed the backup of %s is not known, since the hub was restored from it at %s; this is the state in the backup",
				r.Created.Format(time.RFC3339), near[i].Time.Format(time.RFC3339)))
		}
	}
	c, err := v.compaction()
	if m.Sequence < c.Horizon {
		m.Unknown = append(m.Unknown, c.describe())
	}
	return m, err
}

// BundlesAt returns the selected bundles as the API showed them at a point. Before the horizon they have no status.
func (s *Store) BundlesAt(ctx context.Context, q Query, p Point) (works []metav1.Object, m v1alpha1.Moment, err error) {
	works, err = read(ctx, s, func(v view) ([]metav1.Object, error) {
		if m, err = v.moment(p); err != nil {
			return nil, err
		}
		works, err := v.list(q, m.Sequence)
		if err != nil {
			return nil, err
		}
		c, err := v.compaction()
		for i := 0; m.Sequence < c.Horizon && i < len(works); i++ {
			unknown := condition(v1alpha1.BundleStatusCompacted, metav1.ConditionTrue, "BeforeHorizon", c.describe(), c.Time)
			unknown.ObservedGeneration = works[i].GetGeneration()
			works[i].(*workv1.ManifestWork).Status = workv1.ManifestWorkStatus{Conditions: []metav1.Condition{unknown}}
		}
		return works, err
	})
	return works, m, err
}

// asOf returns what the API shows of an object at a sequence number. It says nothing of delivery.
func (v view) asOf(kind Kind, key string, seq int64) (projection, error) {
	events, err := v.reader.Latest(kind.stream+key, kind.shown, seq)
	if err != nil {
		return nil, err
	}
	p, err := foldAll(kind.empty(key), events)
	b, isBundle := p.(*Bundle)
	if err != nil || !isBundle {
		return p, err
	}

	// A tombstone has the highest version of all its deletes, and a divergence dates from the first of its events.
	earlier := eventlog.Selection{Streams: []string{kind.stream + key}, Types: []string{BundleFound, BundleDeleted}, UpTo: seq}
	if b.Diverged != nil {
		earlier.Types = append(earlier.Types, BundleDiverged, BundleResolved)
	} else if !slices.ContainsFunc(events, func(e eventlog.Event) bool { return e.Type == BundleDeleted }) {
		return p, nil
	}
	if i := slices.IndexFunc(events, func(e eventlog.Event) bool { return e.Type == BundleCreated }); i >= 0 {
		earlier.After = events[i].Seq
	}
	for e, err := range v.reader.Select(earlier) {
		if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	slices.SortFunc(events, func(a, b eventlog.Event) int { return cmp.Compare(a.Seq, b.Seq) })
	return foldAll(kind.empty(key), slices.CompactFunc(events, func(a, b eventlog.Event) bool { return a.Seq == b.Seq }))
}

func foldAll(p projection, events []eventlog.Event) (_ projection, err error) {
	for i := 0; err == nil && i < len(events); i++ {
		err = p.fold(events[i])
	}
	return p, err
}

func (v view) clusterAsOf(name string, seq int64) (*cluster, error) {
	c, err := v.cluster(name)
	if err != nil || c.Seq <= seq {
		return c, err
	}
	p, err := v.asOf(Clusters, name, seq)
	if err != nil {
		return nil, err
	}
	return p.(*cluster), nil
}
