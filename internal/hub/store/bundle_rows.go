package store

import (
	"context"
	"slices"

	"github.com/spokewire/spokewire/internal/eventlog"
)

// changeBundle appends an event, and brings b and every table up to date with it.
func (t *Tx) changeBundle(b *Bundle, eventType string, payload any) error {
	key := bundleKey(b.Cluster, b.Name)
	e, err := t.append(bundleStream+key, b.Events+1, eventType, payload)
	if err != nil {
		return err
	}
	before, summary := b.dueRow(), b.summary()
	if err := b.foldOwn(e, payload); err != nil {
		return err
	}
	if err := t.updateSummary(b.Cluster, summary, b.summary()); err != nil {
		return err
	}
	if givesID(eventType) {
		if err := t.save(bundleIDsTable, bundleKey(b.Cluster, b.ID), b.Name); err != nil {
			return err
		}
	}
	if err := t.saveBundle(key, b); err != nil {
		return err
	}
	switch due := b.dueRow(); {
	case due == before:
		return nil
	case due.Version == 0:
		return t.log.Delete(dueTable, key)
	default:
		return t.save(dueTable, key, due)
	}
}

func (t *Tx) saveBundle(key string, b *Bundle) error {
	data, err := marshalAround(b, &b.Report)
	if err != nil {
		return err
	} else if b.shared {
		t.decoded.put(eventlog.Row{Key: key, Value: data}, b)
	}
	return t.log.Put(bundlesTable, key, data)
}

func bundleKey(cluster, name string) string { return cluster + "/" + name }

func (v view) bundle(cluster, name string) (*Bundle, error) {
	b, err := load[Bundle](v, bundlesTable, bundleKey(cluster, name))
	b.Cluster, b.Name = cluster, name
	return &b, err
}

// shownBundle also returns the bundle's metadata as the API shows it.
func (v view) shownBundle(cluster, name string) (*Bundle, object, error) {
	b, err := v.bundle(cluster, name)
	if err != nil {
		return nil, object{}, err
	}
	c, err := v.cluster(cluster)
	return b, b.shownIn(c), err
}

func (v view) existingBundle(cluster, name string, p Preconditions) (*Bundle, error) {
	b, shown, err := v.shownBundle(cluster, name)
	if err != nil {
		return nil, err
	}
	return b, shown.check(bundleResource, p)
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
