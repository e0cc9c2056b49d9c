package ingest

import (
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/codec"
)

type bundleID struct{ cluster, id string }

// take records what follows from an event, and notes in it what is left to do.
func (in *Ingest) take(tx *store.Tx, e *Event) (verdict, error) {
	tx.As("cluster:" + e.Cluster)
	switch message := e.Message.(type) {
	case codec.Status:
		return in.takeStatus(tx, e, message)
	case sent:
		tx.As("hub")
		return "", tx.RecordSent(e.Cluster, message.name, message.version, message.times)
	case codec.SpecResync:
		return resync, takeHeldVersions(tx, e, message)
	}
	return presence, nil
}

func (in *Ingest) takeStatus(tx *store.Tx, e *Event, status codec.Status) (verdict, error) {
	b, err := tx.BundleByID(status.Cluster, status.ID)
	if err != nil {
		return unknown, err
	}
	id := bundleID{status.Cluster, status.ID}
	doubted, asked := in.doubted[id]
	c := claim{
		Status: status.Status, hash: e.report.Hash, ours: e.Ours, seen: in.seen[id],
		confirmed: asked && status.Action == codec.ResyncResponse && status.Sequence > doubted,
	}
	v := judge(b, c)
	if c.confirmed || v == stored || v == deleted {
		delete(in.doubted, id)
	}
	switch {
	case v == stored || v == deleted:
		delete(in.seen, id)
	case v == repeated && c.at().after(c.seen):
		in.seen[id] = c.at()
	case v == stale && warrantsDoubt(b, c):
		in.doubted[id], e.Unsure = status.Sequence, []string{status.ID}
	}
	if e.Old = v == stale || (v == repeated && c.Sequence <= b.LastWord().Sequence); b != nil {
		e.Bundle = b.Name
	}
	return record(tx, b, c, e.report, v)
}

// record returns the verdict, unless it could not be carried out.
func record(tx *store.Tx, b *store.Bundle, c claim, report store.Report, v verdict) (verdict, error) {
	switch {
	case v == unknown:
		return v, nil
	case v == diverged && (b == nil || !b.Exists):
		if listed, err := tx.RecordFound(c.Header, c.holding()); !listed {
			return unknown, err
		}
		return v, nil
	case v == diverged:
		return v, tx.RecordDiverged(b, c.holding())
	case v == lingering:
		return v, tx.RecordLingering(b, c.Version)
	case v == missing && b.Received:
		return v, tx.RecordMissing(b)
	case v == missing && len(b.Earlier) > 0 && b.Earlier[0].Version < c.Version:
		return v, tx.RecordReceived(b, c.Version-1) // The cluster is past those, and would refuse them for ever.
	case v == stored && b.Diverged != nil:
		if err := tx.RecordResolved(b); err != nil {
			return v, err
		}
	}

	if acknowledges(b, c) {
		if err := tx.RecordReceived(b, c.Version); err != nil {
			return v, err
		}
	}
	switch v {
	case stored:
		return v, tx.RecordStatus(b, report)
	case deleted:
		return v, tx.RecordDeleted(b, report)
	default:
		return v, nil
	}
}

// takeHeldVersions delivers again what an agent had and has lost. The list may be late and
// has no digests, so of whatever else it gets wrong the hub only becomes unsure.
func takeHeldVersions(tx *store.Tx, e *Event, request codec.SpecResync) error {
	held := make(map[string]int64, len(request.Held))
	for _, h := range request.Held {
		held[h.ID] = h.Version
	}
	bundles, err := tx.Bundles(request.Cluster)
	if err != nil {
		return err
	}
	known := make(map[string]int64, len(bundles))
	for _, b := range bundles {
		known[b.ID] = int64(b.LastWord().Version)
		if b.Received && held[b.ID] < int64(b.Current.Version) {
			if err := tx.RecordMissing(b); err != nil {
				return err
			}
		}
	}
	for _, h := range request.Held {
		if version, isKnown := known[h.ID]; !isKnown || version != h.Version {
			e.Unsure = append(e.Unsure, h.ID)
		}
	}
	return nil
}
