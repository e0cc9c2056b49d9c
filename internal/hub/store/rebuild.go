package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spokewire/spokewire/internal/eventlog"
)

// Tables keyed by a cluster's name, and by that and more.
var (
	clusterTables = []string{clustersTable, summariesTable}
	bundleTables  = []string{bundlesTable, bundleIDsTable, dueTable}
)

// everySet takes the place of a cluster's name, for the rows of the sets.
const everySet = "(sets)"

type rowKey struct{ table, key string }

// mismatch is a row that is not what the events make of it. Nil stands for no row.
type mismatch struct {
	rowKey
	stored, folded []byte
}

// Rebuild makes every projection a fresh fold of the events, and returns the number of rows that were not.
// It holds up other writes only while it repairs a cluster.
func (s *Store) Rebuild(ctx context.Context, r Request) (int, error) {
	repaired, err := s.refold(ctx)
	if repaired > 0 {
		err = cmp.Or(err, s.Transact(context.WithoutCancel(ctx), r, func(tx *Tx) error { return tx.appendToHub(HubRebuilt, struct{}{}) }))
	}
	return repaired, err
}

// errDamaged means that a fold would know less than the projections do.
var errDamaged = errors.New("the log is damaged, so its projections are left as they are")

func (s *Store) refold(ctx context.Context) (repaired int, _ error) {
	clusters, err := read(ctx, s, func(v view) ([]string, error) {
		a := newAuditor(v)
		if err := a.checkEvents(); err != nil {
			return nil, err
		} else if a.Damage.Count > 0 {
			return nil, fmt.Errorf(`%w: %s; "hub log verify" lists all`, errDamaged, a.Damage.First[0])
		}
		names, err := v.clusterNames()
		return append(names, everySet), err
	})
	if err != nil {
		return 0, err
	}
	for _, name := range clusters {
		wrong, err := read(ctx, s, func(v view) ([]mismatch, error) { return v.mismatches(name) })
		if len(wrong) > 0 {
			wrong, err = write(ctx, s, Request{}, func(tx *Tx) ([]mismatch, error) { return tx.repair(name) })
		}
		if err != nil {
			return repaired, err
		}
		repaired += len(wrong)
	}
	return repaired, nil
}

func (t *Tx) repair(cluster string) ([]mismatch, error) {
	wrong, err := t.mismatches(cluster)
	for i := 0; err == nil && i < len(wrong); i++ {
		if m := wrong[i]; m.folded == nil {
			err = t.log.Delete(m.table, m.key)
		} else {
			err = t.log.Put(m.table, m.key, m.folded)
		}
	}
	return wrong, err
}

// clusterNames returns those that an event or a row has, in order.
func (v view) clusterNames() ([]string, error) {
	var names []string
	for _, prefix := range []string{clusterStream, bundleStream} {
		streams, err := v.reader.Streams(prefix)
		if err != nil {
			return nil, err
		}
		for _, stream := range streams {
			names = append(names, strings.TrimPrefix(stream, prefix))
		}
	}
	for _, table := range slices.Concat(clusterTables, bundleTables) {
		keys, err := v.reader.Keys(table)
		if err != nil {
			return nil, err
		}
		names = append(names, keys...)
	}
	for i, name := range names {
		names[i], _, _ = strings.Cut(name, "/")
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// mismatches compares the rows of one cluster with a fresh fold.
func (v view) mismatches(cluster string) (wrong []mismatch, _ error) {
	fold, rowsOf := v.foldCluster, v.rowsOf
	if cluster == everySet {
		fold, rowsOf = v.foldSets, v.rowsOfSets
	}
	folded, err := fold(cluster)
	if err != nil {
		return nil, err
	}
	stored, err := rowsOf(cluster)
	if err != nil {
		return nil, err
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(stored)), maps.Keys(folded))
	slices.SortFunc(keys, func(a, b rowKey) int { return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.key, b.key)) })
	for _, k := range slices.Compact(keys) {
		m := mismatch{rowKey: k, stored: stored[k]}
		if row, has := folded[k]; has {
			if m.folded, err = json.Marshal(row); err != nil {
				return nil, err
			}
		}
		if m.stored == nil || m.folded == nil || !bytes.Equal(m.stored, m.folded) {
			wrong = append(wrong, m)
		}
	}
	return wrong, nil
}

func (v view) rowsOf(cluster string) (map[rowKey][]byte, error) {
	stored := map[rowKey][]byte{}
	for _, table := range slices.Concat(clusterTables, bundleTables) {
		rows, err := v.reader.Scan(table, bundleKey(cluster, ""))
		if err != nil {
			return nil, err
		}
		if value, err := v.reader.Get(table, cluster); err == nil {
			rows = append(rows, eventlog.Row{Key: cluster, Value: value})
		} else if !errors.Is(err, eventlog.ErrNotFound) {
			return nil, err
		}
		for _, row := range rows {
			stored[rowKey{table, row.Key}] = append([]byte{}, row.Value...)
		}
	}
	return stored, nil
}

// foldCluster returns every row that a cluster's events make, as changeCluster and changeBundle do.
func (v view) foldCluster(name string) (map[rowKey]any, error) {
	rows := map[rowKey]any{}
	c := &cluster{object: object{Name: name}}
	if err := v.foldStream(clusterStream+name, objectTypes, c.fold); err != nil {
		return nil, err
	} else if c.Events > 0 {
		rows[rowKey{clustersTable, name}] = c
	}

	streams, err := v.reader.Streams(bundleStream + bundleKey(name, ""))
	var summary Summary
	namedAt := map[string]int64{} // By ID, which a stray may take to another name.
	for i := 0; err == nil && i < len(streams); i++ {
		key := strings.TrimPrefix(streams[i], bundleStream)
		b := Bundles.empty(key).(*Bundle)
		err = v.foldStream(streams[i], objectTypes, func(e eventlog.Event) error {
			before := b.summary()
			if err := b.fold(e); err != nil {
				return err
			}
			summary = summary.replace(before, b.summary())
			if givesID(e.Type) && e.Seq > namedAt[b.ID] {
				namedAt[b.ID], rows[rowKey{bundleIDsTable, bundleKey(name, b.ID)}] = e.Seq, b.Name
			}
			return nil
		})
		if rows[rowKey{bundlesTable, key}] = b; b.dueRow().Version != 0 {
			rows[rowKey{dueTable, key}] = b.dueRow()
		}
	}
	if len(streams) > 0 {
		rows[rowKey{summariesTable, name}] = summary
	}
	return rows, err
}

func (v view) rowsOfSets(string) (map[rowKey][]byte, error) {
	stored := map[rowKey][]byte{}
	rows, err := v.reader.Scan(setsTable, "")
	for _, row := range rows {
		stored[rowKey{setsTable, row.Key}] = append([]byte{}, row.Value...)
	}
	return stored, err
}

func (v view) foldSets(string) (map[rowKey]any, error) {
	rows := map[rowKey]any{}
	streams, err := v.reader.Streams(setStream)
	for i := 0; err == nil && i < len(streams); i++ {
		name := strings.TrimPrefix(streams[i], setStream)
		set := Sets.empty(name)
		rows[rowKey{setsTable, name}], err = set, v.foldStream(streams[i], setTypes, set.fold)
	}
	return rows, err
}

func givesID(eventType string) bool { return eventType == BundleCreated || eventType == BundleFound }

func (v view) foldStream(stream string, types []string, fold func(eventlog.Event) error) error {
	for e, err := range v.reader.Select(eventlog.Selection{Streams: []string{stream}, Types: types, UpTo: present}) {
		if err == nil {
			err = fold(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
