package store

import (
	"context"
	"fmt"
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

func (v view) allDue() ([]Due, error) { return loadAll[Due](v, dueTable, "") }

// dueSince returns what is due now for the bundles that the next events touch.
func (v view) dueSince(after int64) (due []Due, next int64, _ error) {
	events, err := v.reader.Headlines(after, eventsPerRead)
	if next = after; err != nil {
		return nil, 0, err
	}
	for _, e := range events {
		next = e.Seq
		key, isBundle := strings.CutPrefix(e.Stream, bundleStream)
		if e.Type == HubRebuilt {
			return nil, 0, errRebuilt
		} else if !isBundle || e.Type == BundleReported || e.Type == BundleSent {
			continue
		}
		row, err := load[Due](v, dueTable, key)
		if err != nil {
			return nil, 0, err
		}
		row.Cluster, row.Name = splitKey(key)
		due = append(due, row)
	}
	return due, next, nil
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
