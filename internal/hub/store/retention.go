package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spokewire/spokewire/internal/eventlog"
)

// compactable has the types of which a later event leaves nothing of the one before it in a fold.
var compactable = []string{BundleReported, BundleSent, ClusterConnected, ClusterDisconnected, SetProgressed}

func (v view) compaction() (c compaction, _ error) {
	_, err := v.lastOfHub(HubCompacted, &c)
	return c, err
}

func (c compaction) describe() string {
	return fmt.Sprintf("statuses and connections before %s (event %d) are no longer known; versions and deletes are", c.Time.Format(time.RFC3339), c.Horizon)
}

// Forgotten says what retention has removed of the events after a sequence number, if anything.
func (s *Store) Forgotten(ctx context.Context, after int64) ([]string, error) {
	c, err := read(ctx, s, view.compaction)
	if err != nil || after >= c.Horizon {
		return nil, err
	}
	return []string{c.describe()}, nil
}

// Compact removes the statuses, repeated sends and connections that were outdated before a time, and counts them.
// It goes on from the sequence number that its last call returned, or from 0, in short transactions.
func (s *Store) Compact(ctx context.Context, before time.Time, after int64) (removed int, next int64, _ error) {
	upTo, err := read(ctx, s, func(v view) (int64, error) {
		c, err := v.compaction()
		after = max(after, c.Horizon)
		// An earlier release kept everything, so its operator gets one whole period to decide otherwise.
		upgraded, upgradedErr := v.lastOfHub(HubUpgraded, &struct{}{})
		if err := errors.Join(err, upgradedErr); err != nil || upgraded.Time.After(before) {
			return 0, err
		}
		return v.seqAt(Point{Time: before})
	})
	for err == nil && after < upTo {
		var found outdated
		if found, err = read(ctx, s, func(v view) (outdated, error) { return v.outdated(after, upTo) }); err == nil && len(found.seqs) > 0 {
			err = s.Transact(ctx, Request{Actor: "hub:retention"}, func(tx *Tx) error { return tx.remove(found) })
		}
		if err == nil {
			removed, after = removed+len(found.seqs), found.through
		}
	}
	return removed, after, err
}

// outdated lists what some events have replaced.
type outdated struct {
	seqs []int64
	// blobs are those of the statuses among them.
	blobs []string
	// horizon is the last event that has replaced one, and through the last that was looked at.
	horizon eventlog.Event
	through int64
}

func (v view) outdated(after, upTo int64) (found outdated, _ error) {
	events, err := v.reader.Events(after, eventsPerRead)
	if err != nil {
		return found, err
	}
	found.through = upTo
	if events = slices.DeleteFunc(events, func(e eventlog.Event) bool { return e.Seq > upTo }); len(events) == eventsPerRead {
		found.through = events[len(events)-1].Seq
	}
	for _, e := range events {
		replaced, err := v.replacedBy(e)
		if err != nil {
			return found, err
		}
		for _, old := range replaced {
			found.seqs, found.horizon = append(found.seqs, old.Seq), e
			if whole, err := wholeOf(old); err != nil {
				return found, err
			} else if whole != "" {
				found.blobs = append(found.blobs, whole)
			}
		}
	}
	return found, nil
}

func (v view) replacedBy(e eventlog.Event) (old []eventlog.Event, _ error) {
	if !slices.Contains(compactable, e.Type) {
		return nil, nil
	}
	previous, err := v.reader.Latest(e.Stream, []string{e.Type}, e.Seq-1)
	if err != nil {
		return nil, err
	}
	between := eventlog.Selection{Streams: []string{e.Stream}, Types: []string{ClusterAgentChanged}, UpTo: e.Seq}
	if len(previous) > 0 {
		if replaced, err := replaces(e, previous[0]); err != nil || !replaced {
			return nil, err
		}
		old, between.After = previous, previous[0].Seq
	}
	if e.Type != ClusterDisconnected {
		return old, nil
	}
	// It also ends what an agent said of itself during that connection.
	for changed, err := range v.reader.Select(between) {
		if err != nil {
			return nil, err
		}
		old = append(old, changed)
	}
	return old, nil
}

// replaces keeps the last send of each version, and a status with the higher number, which a summary remembers.
func replaces(later, earlier eventlog.Event) (bool, error) {
	var a, b struct {
		Version  int32 `json:"version"`
		Sequence int64 `json:"sequence"`
	}
	if err := errors.Join(decode(earlier, &a), decode(later, &b)); err != nil {
		return false, err
	}
	return a.Sequence <= b.Sequence && (a.Version == b.Version || (a.Version < b.Version && later.Type == BundleReported)), nil
}

func (t *Tx) remove(found outdated) error {
	c, err := t.compaction()
	if err != nil {
		return err
	}
	seqs := found.seqs
	for e, err := range t.reader.Select(eventlog.Selection{Streams: []string{hubStream}, Types: []string{HubCompacted}, UpTo: found.horizon.Seq}) {
		if err != nil {
			return err
		}
		seqs = append(seqs, e.Seq)
	}
	// First, since it counts on from the stream's last event, which may be among those that go.
	if err := t.appendToHub(HubCompacted, compaction{found.horizon.Seq, found.horizon.Time, c.Removed + int64(len(seqs))}); err != nil {
		return err
	}
	for _, seq := range seqs {
		if err := t.log.Remove(seq); err != nil {
			return err
		}
	}
	for _, hash := range found.blobs {
		if err := t.log.RemoveBlob(hash); err != nil {
			return err
		}
	}
	return nil
}
