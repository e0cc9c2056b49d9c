package store

import (
	"context"
	"errors"
	"slices"
	"time"
)

const lastSeenKey = "lastSeen"

// Presences returns what is recorded of the agent of each cluster.
func (s *Store) Presences(ctx context.Context) (map[string]Presence, error) {
	return read(ctx, s, func(v view) (map[string]Presence, error) {
		seen, err := load[map[string]time.Time](v, metaTable, lastSeenKey)
		if err != nil && !errors.Is(err, errUnreadable) { // No rebuild would bring it back, and the next save replaces it.
			return nil, err
		}
		clusters, err := loadAll[cluster](v, clustersTable, "")
		all := make(map[string]Presence, len(clusters))
		for _, c := range clusters {
			if c.Presence.Link != NeverHeard && seen[c.Name].After(c.Presence.LastSeen) {
				c.Presence.LastSeen = seen[c.Name]
			}
			if c.Exists {
				all[c.Name] = c.Presence
			}
		}
		return all, err
	})
}

// SaveLastSeen keeps soft state for the next start. It is the one row that no event stands behind.
func (s *Store) SaveLastSeen(ctx context.Context, seen map[string]time.Time) error {
	return s.Transact(ctx, Request{}, func(tx *Tx) error { return tx.save(metaTable, lastSeenKey, seen) })
}

// Differs leaves out the time, which is soft state.
func (p Presence) Differs(other Presence) bool {
	return p.Link != other.Link || p.Agent != other.Agent || !slices.Equal(p.Duplicates, other.Duplicates)
}

// RecordPresence records a change, if there is one and the cluster exists.
func (t *Tx) RecordPresence(name string, p Presence) error {
	c, err := t.cluster(name)
	switch before := c.Presence.Link; {
	case err != nil || !c.Exists || !p.Differs(c.Presence) || (p.Link == Offline && before == Offline):
		return err
	case p.Link == Offline:
		return t.changeCluster(c, ClusterDisconnected, p)
	case before == Offline || before == NeverHeard:
		return t.changeCluster(c, ClusterConnected, p)
	}
	return t.changeCluster(c, ClusterAgentChanged, p)
}
