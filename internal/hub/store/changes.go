package store

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/spokewire/spokewire/internal/eventlog"
)

// Change is an object as one event left it. An object that starts or stops being
// selected is Added or Deleted.
type Change struct {
	Type   watch.EventType
	Object metav1.Object
}

// Changes returns what the next events did to the selected objects, and the
// sequence number to go on from. That is after itself if there are no more.
func (s *Store) Changes(ctx context.Context, q Query, after int64) (changes []Change, next int64, err error) {
	// Each change holds a whole object, so a read returns few.
	const changesPerRead = 16
	next = after
	changes, err = read(ctx, s, func(v view) (changes []Change, _ error) {
		events, err := v.reader.Events(after, eventsPerRead)
		for i := 0; err == nil && i < len(events) && len(changes) < changesPerRead; i++ {
			var more []Change
			if strings.HasPrefix(events[i].Stream, q.Kind.stream) {
				more, err = v.change(q, events[i])
			} else {
				more, err = v.offlineChanges(q, events[i])
			}
			changes, next = append(changes, more...), events[i].Seq
		}
		return changes, err
	})
	return changes, next, err
}

// SharedChanges returns the changes of one event if it changed several objects. They share
// its number, so a watch that resumes there may have missed some, and gets them again.
func (s *Store) SharedChanges(ctx context.Context, q Query, seq int64) ([]Change, error) {
	return read(ctx, s, func(v view) ([]Change, error) {
		e, found, err := v.event(seq)
		if !found {
			return nil, err
		}
		return v.offlineChanges(q, e)
	})
}

// event finds none for a number that a restore has skipped.
func (v view) event(seq int64) (_ eventlog.Event, found bool, _ error) {
	events, err := v.reader.Events(seq-1, 1)
	if err != nil || len(events) == 0 || events[0].Seq != seq {
		return eventlog.Event{}, false, err
	}
	return events[0], true, nil
}

// change returns what an event did to the object of its own stream.
func (v view) change(q Query, e eventlog.Event) ([]Change, error) {
	key := strings.TrimPrefix(e.Stream, q.Kind.stream)
	if !slices.Contains(q.Kind.shown, e.Type) || !q.selectsKey(key) {
		return nil, nil
	}
	p, err := v.asOf(q.Kind, key, e.Seq-1)
	if err != nil {
		return nil, err
	}
	wasSelected := q.selects(p)
	if err := p.fold(e); err != nil {
		return nil, err
	}

	var change Change
	switch isSelected := q.selects(p); {
	case wasSelected && isSelected:
		change.Type = watch.Modified
	case wasSelected:
		change.Type = watch.Deleted
	case isSelected:
		change.Type = watch.Added
	default:
		return nil, nil
	}
	change.Object, err = p.render(v, e.Seq)
	return []Change{change}, err
}

// offlineChanges returns a cluster's bundles if the event took it offline or back.
func (v view) offlineChanges(q Query, e eventlog.Event) (changes []Change, _ error) {
	name := strings.TrimPrefix(e.Stream, clusterStream)
	if q.Kind.table != bundlesTable || (e.Type != clusterConnected && e.Type != clusterDisconnected) || (q.Namespace != "" && q.Namespace != name) {
		return nil, nil
	}
	c, err := v.clusterAsOf(name, e.Seq)
	if err != nil || c.OfflineSeq != e.Seq {
		return nil, err
	}
	q.Namespace = name
	rows, err := v.reader.Scan(bundlesTable, q.prefix())
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if !q.selectsKey(row.Key) {
			continue
		}
		p := Bundles.empty(row.Key)
		if err = decodeRow(bundlesTable, row, p); err == nil && p.base().Seq > e.Seq {
			p, err = v.asOf(Bundles, row.Key, e.Seq)
		}
		if err != nil {
			return nil, err
		}
		if q.selects(p) {
			rendered, err := p.render(v, e.Seq)
			if err != nil {
				return nil, err
			}
			changes = append(changes, Change{watch.Modified, rendered})
		}
	}
	return changes, nil
}

// asOf returns what the API shows of an object at a sequence number. It says nothing of delivery.
func (v view) asOf(kind Kind, key string, seq int64) (projection, error) {
	events, err := v.reader.Latest(kind.stream+key, kind.shown, seq)
	p := kind.empty(key)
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
	return p.(*cluster), err
}
