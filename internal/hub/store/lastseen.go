package store

import (
	"context"
	"time"
)

// SavedLastSeen returns what [Store.SaveLastSeen] has last kept.
func (s *Store) SavedLastSeen(ctx context.Context) (map[string]time.Time, error) {
	return read(ctx, s, func(v view) (map[string]time.Time, error) {
		return load[map[string]time.Time](v, metaTable, lastSeenKey)
	})
}
