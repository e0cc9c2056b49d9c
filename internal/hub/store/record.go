package store

import (
	"context"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// This file records what becomes of a bundle on its way to its agent and there.

// RecordSent adds attempts to deliver a version, unless that has ceased to be due.
func (t *Tx) RecordSent(cluster, name string, version int32, times int) error {
	b, err := t.sharedBundle(cluster, name)
	if err != nil || b.dueRow().Version != version {
		return err
	}
	sent := Sending{Version: version, Times: times, First: t.now, Last: t.now}
	if b.Sent.Version == version {
		sent.Times, sent.First = b.Sent.Times+times, b.Sent.First
	}
	return t.changeBundle(b, BundleSent, sent)
}

// RecordReceived records that the agent holds a version, which ends its delivery.
func (t *Tx) RecordReceived(b *Bundle, version int32) error {
	return t.changeBundle(b, BundleReceived, receipt{version})
}

// RecordMissing records that the agent has lost the current version, which starts its delivery again.
func (t *Tx) RecordMissing(b *Bundle) error {
	return t.changeBundle(b, BundleLost, receipt{b.Current.Version})
}

// RecordStatus records a new status.
func (t *Tx) RecordStatus(b *Bundle, r Report) error { return t.recordReport(b, BundleReported, r) }

// RecordDeleted records the status that ends a delete, which leaves a tombstone.
func (t *Tx) RecordDeleted(b *Bundle, r Report) error {
	if err := t.recordReport(b, BundleDeleted, r); err != nil {
		return err
	}
	return t.finishRemoval(b.Cluster)
}

// RecordLingering records that the agent holds a version of a deleted bundle, which starts its delete again.
// If that takes a version which is erased, the bundle is listed as a stray, for a person to decide.
func (t *Tx) RecordLingering(b *Bundle, held int32) error {
	if c, err := t.cluster(b.Cluster); err != nil || !c.Exists {
		return err
	}
	var l lingering
	if b.LastLive != nil && held < b.Current.Version-1 {
		last := *b.LastLive
		spec, erasedBy, err := t.shownSpec(b, last)
		if err != nil {
			return err
		}
		if last.Version = b.Current.Version - 1; !bundle.CanSkip(spec, bundle.Spec{DeletedAt: t.now}) {
			l.Earlier = []Revision{last}
		}
		if len(l.Earlier) > 0 && erasedBy != 0 { // Without that version, the delete could take what was meant to stay.
			_, err := t.RecordFound(spec.Header, Holding{Version: held})
			return err
		}
	}
	return t.changeBundle(b, BundleLingering, l)
}

// RecordObstacle records why a version that is due does not arrive, unless that is known.
func (s *Store) RecordObstacle(ctx context.Context, r Request, cluster, name string, version int32, message string) error {
	return s.Transact(ctx, r, func(tx *Tx) error {
		b, err := tx.bundle(cluster, name)
		if err != nil || b.dueRow().Version != version || (b.Obstacle.Version == version && b.Obstacle.Current == b.Current.Version) {
			return err
		}
		return tx.changeBundle(b, BundleUndeliverable, Obstacle{version, b.Current.Version, message})
	})
}
