package presence

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/spokewire/spokewire/internal/hub/store"
)

// shareEvery grows with the fleet, since all the times are one row.
func shareEvery(clusters int) time.Duration {
	return max(5*time.Second, time.Duration(clusters)*4*time.Millisecond)
}

// Share keeps the stored last-seen times fresh for other replicas, until ctx ends.
func (t *Tracker) Share(ctx context.Context) error {
	for {
		t.mu.Lock()
		clusters := len(t.clusters)
		t.mu.Unlock()
		select {
		case <-time.After(shareEvery(clusters)):
			t.saveLastSeen(ctx)
		case <-ctx.Done():
			return nil
		}
	}
}

// Mirror has the last-seen times that the leader has shared.
type Mirror struct {
	seen atomic.Pointer[map[string]time.Time]
}

// LastSeen returns when a connected cluster's agent was last heard, or zero.
func (m *Mirror) LastSeen(cluster string) time.Time {
	if seen := m.seen.Load(); seen != nil {
		return (*seen)[cluster]
	}
	return time.Time{}
}

// Run reads them until ctx ends. After a read that failed it has none, and the log's own times show.
func (m *Mirror) Run(ctx context.Context, s *store.Store) error {
	for {
		seen, _ := s.SavedLastSeen(ctx)
		m.seen.Store(&seen)
		select {
		case <-time.After(shareEvery(len(seen)) / 4):
		case <-ctx.Done():
			return nil
		}
	}
}
