package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
)

// DefaultSource is the source ID of a new hub that is given none.
const DefaultSource = "hub"

// ErrWrongKey means that the log was written with another key.
var ErrWrongKey = errors.New("the key does not belong to this event log")

// Open takes charge of a log. The first event fixes the hub's key and source ID,
// since every digest and resource ID derives from them. An empty source means
// the one that the log has.
func Open(ctx context.Context, log Log, key []byte, source string) (*Store, error) {
	s := &Store{log: log, key: key, listeners: map[string][]func(string){}}
	identity, err := write(ctx, s, Request{Actor: "hub"}, func(tx *Tx) (hubIdentity, error) {
		identity := hubIdentity{Source: cmp.Or(source, DefaultSource), KeyID: s.key.id()}
		events, err := tx.reader.Latest(hubStream, []string{hubInitialized}, math.MaxInt64)
		if err != nil {
			return identity, err
		}
		if len(events) == 0 {
			_, err = tx.append(hubStream, 1, hubInitialized, identity)
		} else {
			err = json.Unmarshal(events[0].Data, &identity)
		}
		return identity, err
	})
	switch {
	case err != nil:
		return nil, err
	case identity.KeyID != s.key.id():
		return nil, ErrWrongKey
	case source != "" && source != identity.Source:
		return nil, fmt.Errorf("this hub's source ID is %q and cannot become %q: its agents know their bundles by it", identity.Source, source)
	}
	s.source = identity.Source
	return s, s.Transact(ctx, Request{}, (*Tx).upgradeProjections)
}

// The projections of a format 1 log have no version.
const (
	projectionsKey     = "projections"
	projectionsVersion = 2
)

// upgradeProjections adds what an earlier release did not keep: summaries, and the time of each status.
func (t *Tx) upgradeProjections() error {
	if version, err := load[int](t.view, metaTable, projectionsKey); err != nil || version == projectionsVersion {
		return err
	}
	clusters, err := loadAll[cluster](t.view, clustersTable, "")
	for i := 0; err == nil && i < len(clusters); i++ {
		err = t.upgradeBundles(clusters[i].Name)
	}
	if err != nil {
		return fmt.Errorf("upgrade the event log: %w", err)
	}
	return t.save(metaTable, projectionsKey, projectionsVersion)
}

func (t *Tx) upgradeBundles(cluster string) error {
	bundles, err := loadAll[*Bundle](t.view, bundlesTable, bundleKey(cluster, ""))
	if err != nil {
		return err
	}
	var summary Summary
	for _, b := range bundles {
		key := bundleKey(cluster, b.Name)
		reports, err := t.reader.Latest(bundleStream+key, []string{bundleReported, bundleDeleted}, math.MaxInt64)
		if err != nil {
			return err
		}
		if len(reports) > 0 && b.Report.Hash != "" {
			b.ReportedAt = reports[len(reports)-1].Time
		}
		if err := t.save(bundlesTable, key, b); err != nil {
			return err
		}
		summary = summary.replace(Summary{}, b.summary())
	}
	return t.save(summariesTable, cluster, summary)
}
