package store

import (
	"crypto/sha256"
	"errors"
	"slices"

	"k8s.io/utils/lru"

	"github.com/spokewire/spokewire/internal/eventlog"
)

// So many bundles stay decoded, if their rows are no larger.
const decodedBundles, maxDecodedRow = 2048, 12 << 10

// decodedRows spares decoding a bundle a dozen times on its way through a rollout, delivery and ingest.
// An entry counts only for the very bytes that it was made from, so it is right in any snapshot and after any rollback.
type decodedRows struct{ byKey *lru.Cache }

type decodedRow struct {
	sum    [sha256.Size]byte
	bundle Bundle
}

func newDecodedRows() decodedRows { return decodedRows{lru.New(decodedBundles)} }

func (d decodedRows) get(row eventlog.Row) *Bundle {
	if entry, found := d.byKey.Get(row.Key); found && entry.(*decodedRow).sum == sha256.Sum256(row.Value) {
		return new(entry.(*decodedRow).bundle.forFolding())
	}
	return nil
}

func (d decodedRows) put(row eventlog.Row, b *Bundle) {
	if len(row.Value) <= maxDecodedRow {
		d.byKey.Add(row.Key, &decodedRow{sha256.Sum256(row.Value), b.forFolding()})
	}
}

// clusterKey keeps a cluster's entry apart from those of bundles.
type clusterKey string

type decodedCluster struct {
	sum     [sha256.Size]byte
	cluster *cluster
}

// sharedCluster is [view.cluster] for one who changes nothing of it.
func (v view) sharedCluster(name string) (*cluster, error) {
	row, err := v.reader.Get(clustersTable, name)
	if errors.Is(err, eventlog.ErrNotFound) {
		return &cluster{object: object{Name: name}}, nil
	} else if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(row)
	if entry, found := v.decoded.byKey.Get(clusterKey(name)); found && entry.(decodedCluster).sum == sum {
		return entry.(decodedCluster).cluster, nil
	}
	c, err := v.cluster(name)
	if err == nil && len(row) <= maxDecodedRow {
		v.decoded.byKey.Add(clusterKey(name), decodedCluster{sum, c})
	}
	return c, err
}

// forFolding copies all that a fold changes in place.
func (b *Bundle) forFolding() Bundle {
	own := *b
	own.Earlier = slices.Clone(b.Earlier)
	return own
}

// sharedBundle is [view.bundle] for the hub's own loops. Its maps and slices may be shared, so only a fold may change it.
func (v view) sharedBundle(cluster, name string) (_ *Bundle, err error) {
	row := eventlog.Row{Key: bundleKey(cluster, name)}
	b := &Bundle{object: object{Name: name}, Cluster: cluster, shared: true}
	if row.Value, err = v.reader.Get(bundlesTable, row.Key); errors.Is(err, eventlog.ErrNotFound) {
		return b, nil
	} else if err != nil {
		return b, err
	} else if known := v.decoded.get(row); known != nil {
		return known, nil
	}
	if err = decodeRow(bundlesTable, row, b); err == nil {
		b.Cluster, b.Name = cluster, name
		v.decoded.put(row, b)
	}
	return b, err
}
