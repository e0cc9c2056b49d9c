package hub

import (
	"context"
	"time"

	"github.com/spokewire/spokewire/internal/hub/store"
)

// compactLog applies the status retention until ctx ends. A status may outlive it by a tenth, or an hour.
func (h *hub) compactLog(ctx context.Context, s *store.Store) error {
	if h.StatusRetention == 0 {
		return nil
	}
	var cursor int64
	for due := time.Tick(min(max(h.StatusRetention/10, 100*time.Millisecond), time.Hour)); ; {
		removed, next, err := s.Compact(ctx, time.Now().Add(-h.StatusRetention), cursor)
		if cursor = next; err != nil && ctx.Err() == nil {
			h.Logger.Error("cannot compact the log; trying again later", "error", err)
		} else if removed > 0 {
			h.Logger.Info("log compacted", "removed", removed)
		}
		select {
		case <-due:
		case <-ctx.Done():
			return nil
		}
	}
}
