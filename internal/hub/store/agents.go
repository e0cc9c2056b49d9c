package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// Due says which version of a bundle is to be sent. Version 0 means none.
type Due struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	Version int32  `json:"version"`
}

func (b *Bundle) dueRow() Due {
	row := Due{Cluster: b.Cluster, Name: b.Name}
	if r, ok := b.due(); ok {
		row.Version = r.Version
	}
	return row
}

// allDue returns everything that is to be sent, as of the returned sequence number.
func (s *Store) allDue(ctx context.Context) (due []Due, head int64, err error) {
	due, err = read(ctx, s, func(v view) ([]Due, error) {
		if head, err = v.reader.Head(); err != nil {
			return nil, err
		}
		return loadAll[Due](v, dueTable, "")
	})
	return due, head, err
}

// dueSince returns what is due now for the bundles that the next events touch,
// and the sequence number to go on from. That is after itself if there are no more.
func (s *Store) dueSince(ctx context.Context, after int64) (due []Due, next int64, err error) {
	next = after
	due, err = read(ctx, s, func(v view) (due []Due, _ error) {
		events, err := v.reader.Headlines(after, eventsPerRead)
		if err != nil {
			return nil, err
		}
		for _, e := range events {
			next = e.Seq
			key, isBundle := strings.CutPrefix(e.Stream, bundleStream)
			if e.Type == HubRebuilt {
				return nil, errRebuilt
			} else if !isBundle || e.Type == BundleReported || e.Type == BundleSent {
				continue
			}
			row, err := load[Due](v, dueTable, key)
			if err != nil {
				return nil, err
			}
			row.Cluster, row.Name = splitKey(key)
			due = append(due, row)
		}
		return due, nil
	})
	return due, next, err
}

// DueSpec returns the spec that is to be sent for a bundle, or nil, and whether it is the bundle's first.
func (s *Store) DueSpec(ctx context.Context, cluster, name string) (spec *bundle.Spec, first bool, err error) {
	spec, err = read(ctx, s, func(v view) (*bundle.Spec, error) {
		b, err := v.sharedBundle(cluster, name)
		if err != nil {
			return nil, err
		}
		r, ok := b.due()
		if withdrawn, err := v.isWithdrawn(b); !ok || withdrawn || err != nil {
			return nil, err
		}
		first = r.Version == b.FirstVersion
		due, err := v.spec(b, r)
		return &due, err
	})
	return spec, first, err
}

// AnySpec returns a version that a cluster should have and that is no delete, or nil.
func (s *Store) AnySpec(ctx context.Context, cluster string) (*bundle.Spec, error) {
	return read(ctx, s, func(v view) (*bundle.Spec, error) {
		bundles, err := v.Bundles(cluster)
		for _, b := range bundles {
			if withdrawn, err := v.isWithdrawn(b); err != nil {
				return nil, err
			} else if r, _ := b.due(); b.Diverged == nil && !r.Delete && !withdrawn {
				spec, err := v.spec(b, r)
				return &spec, err
			}
		}
		return nil, err
	})
}

// spec fails for a version that is erased, so that no mark ever reaches a cluster.
func (v view) spec(b *Bundle, r Revision) (bundle.Spec, error) {
	spec, erasedBy, err := v.shownSpec(b, r)
	if err == nil && erasedBy != 0 {
		return bundle.Spec{}, fmt.Errorf("bundle %s/%s: %w", b.Cluster, b.Name, errErased("version", r.Version, erasedBy))
	}
	return spec, err
}

func (v view) shownSpec(b *Bundle, r Revision) (spec bundle.Spec, erasedBy int64, err error) {
	spec = bundle.Spec{Time: r.Time, Header: bundle.Header{
		Source: v.source, Cluster: b.Cluster, ID: b.ID, Version: r.Version,
		Name: b.Name, Labels: r.Labels, Annotations: map[string]string{bundle.DigestAnnotation: r.Digest},
	}}
	if r.Delete {
		spec.DeletedAt = b.deletedAt(r)
		if !bundle.CanSkip(bundle.Spec{Work: r.Options}, spec) { // The agent may have lost the version before it.
			spec.Work = r.Options
		}
		return spec, 0, nil
	}
	spec.Work, erasedBy, err = v.join(r)
	return spec, erasedBy, err
}

// ClusterBundles returns the bundles of a cluster.
func (s *Store) ClusterBundles(ctx context.Context, cluster string) ([]*Bundle, error) {
	return read(ctx, s, func(v view) ([]*Bundle, error) { return v.Bundles(cluster) })
}

// Bundles returns the bundles of a cluster, by name.
func (v view) Bundles(cluster string) ([]*Bundle, error) {
	all, err := loadAll[*Bundle](v, bundlesTable, bundleKey(cluster, ""))
	return slices.DeleteFunc(all, func(b *Bundle) bool { return !b.Exists }), err
}

// BundleByID returns a bundle or its tombstone, or nil if the cluster never had that ID.
func (v view) BundleByID(cluster, id string) (*Bundle, error) {
	name, err := load[string](v, bundleIDsTable, bundleKey(cluster, id))
	if err != nil || name == "" {
		return nil, err
	}
	b, err := v.sharedBundle(cluster, name)
	if err != nil || b.ID != id { // A stray has given up its name.
		return nil, err
	}
	return b, nil
}

// As names the actor of the events that follow.
func (t *Tx) As(actor string) { t.actor = actor }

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
