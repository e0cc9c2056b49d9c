package store

import (
	"context"
	"errors"

	"github.com/spokewire/spokewire/internal/heartbeat"
)

// Summary sums up a cluster's bundles, so that neither a heartbeat nor a list of clusters reads them.
type Summary struct {
	Bundles  int `json:"bundles"`
	Behind   int `json:"behind"`
	Diverged int `json:"diverged"`
	// Unhealthy is left out at zero, so that most rows of earlier releases are still a fold of the events.
	Unhealthy int `json:"unhealthy,omitempty"`
	// Digest equals the agent's if the hub has every status that the agent has sent.
	Digest heartbeat.Digest `json:"digest"`
	// Sequence is the highest sequence ID that was ever stored.
	Sequence int64 `json:"sequence"`
}

// LastWord returns the last that the agent has said of a bundle. Its hash is empty if there is nothing.
func (b *Bundle) LastWord() Holding {
	if b.Diverged != nil {
		return *b.Diverged
	}
	return Holding{Version: b.Report.Version, Sequence: b.Report.Sequence, Hash: b.Report.Hash, Deleted: !b.Exists}
}

// summary returns the bundle's share of its cluster's.
func (b *Bundle) summary() Summary {
	last := b.LastWord()
	s := Summary{Sequence: last.Sequence}
	if !b.Exists {
		return s
	}
	if s.Bundles = 1; b.Diverged != nil {
		s.Diverged = 1
	} else if b.Current.Delete || !b.actedOn() {
		s.Behind = 1
	} else if b.ails() {
		s.Unhealthy = 1
	}
	if last.Hash != "" && !last.Deleted {
		s.Digest = heartbeat.Term(b.ID, last.Version, last.Hash)
	}
	return s
}

// replace returns the summary with one bundle's share exchanged.
func (s Summary) replace(before, after Summary) Summary {
	return Summary{
		Bundles: s.Bundles - before.Bundles + after.Bundles, Behind: s.Behind - before.Behind + after.Behind,
		Diverged: s.Diverged - before.Diverged + after.Diverged, Unhealthy: s.Unhealthy - before.Unhealthy + after.Unhealthy,
		Digest: s.Digest.Toggle(before.Digest).Toggle(after.Digest), Sequence: max(s.Sequence, after.Sequence),
	}
}

func (t *Tx) updateSummary(cluster string, before, after Summary) error {
	if before == after {
		return nil
	}
	s, err := t.summary(cluster)
	if err != nil {
		return err
	}
	return t.save(summariesTable, cluster, s.replace(before, after))
}

// countUnhealthy fills in the count that the summaries of earlier releases lack. It leaves a cluster with an unreadable row to a rebuild.
func (t *Tx) countUnhealthy() error {
	clusters, err := t.reader.Keys(summariesTable)
	for i := 0; err == nil && i < len(clusters); i++ {
		if err = t.countUnhealthyIn(clusters[i]); errors.Is(err, errUnreadable) {
			err = nil
		}
	}
	return err
}

func (t *Tx) countUnhealthyIn(cluster string) error {
	stored, err := t.summary(cluster)
	if err != nil {
		return err
	}
	bundles, err := t.Bundles(cluster)
	if err != nil {
		return err
	}
	var counted Summary
	for _, b := range bundles {
		counted.Unhealthy += b.summary().Unhealthy
	}
	return t.updateSummary(cluster, Summary{Unhealthy: stored.Unhealthy}, counted)
}

func (v view) summary(cluster string) (Summary, error) {
	return load[Summary](v, summariesTable, cluster)
}

// Summary returns the summary of a cluster.
func (s *Store) Summary(ctx context.Context, cluster string) (Summary, error) {
	return read(ctx, s, func(v view) (Summary, error) { return v.summary(cluster) })
}
