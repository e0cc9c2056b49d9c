package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
		if err := v.checkRetained(after); err != nil {
			return nil, err
		}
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

// CheckResumable fails with 410 unless a watch can go on from a sequence number.
func (s *Store) CheckResumable(ctx context.Context, seq int64) error {
	_, err := read(ctx, s, func(v view) (struct{}, error) {
		return struct{}{}, v.checkResumable(seq)
	})
	return err
}

func (v view) checkResumable(seq int64) error {
	if err := v.checkRetained(seq); err != nil {
		return err
	}
	_, issued, err := v.event(seq)
	if err == nil && !issued {
		err = apierrors.NewResourceExpired(fmt.Sprintf("this hub has not issued resourceVersion %d; list again", seq))
	}
	return err
}

func (v view) checkRetained(seq int64) error {
	c, err := v.compaction()
	if err == nil && seq < c.Horizon {
		err = apierrors.NewResourceExpired(fmt.Sprintf("resourceVersion %d is too old: the statuses before %d are no longer kept; list again", seq, c.Horizon))
	}
	return err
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
	change.Object, err = p.render(v, e.Seq, q.Brief)
	return []Change{change}, err
}

// offlineChanges returns a cluster's bundles if the event took it offline or back.
func (v view) offlineChanges(q Query, e eventlog.Event) (changes []Change, _ error) {
	name := strings.TrimPrefix(e.Stream, clusterStream)
	if q.Kind.table != bundlesTable || (e.Type != ClusterConnected && e.Type != ClusterDisconnected) || (q.Namespace != "" && q.Namespace != name) {
		return nil, nil
	}
	c, err := v.clusterAsOf(name, e.Seq)
	if err != nil || c.OfflineSeq != e.Seq {
		return nil, err
	}
	q.Namespace = name
	objects, err := v.list(q, e.Seq)
	for _, o := range objects {
		changes = append(changes, Change{watch.Modified, o})
	}
	return changes, err
}
