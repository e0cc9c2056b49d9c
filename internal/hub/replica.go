package hub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/pkg/transport"
)

// After a term has ended, a replica gives the others the first chance.
const pauseAfterOutage, pauseAfterFailure = 250 * time.Millisecond, 3 * time.Second

// campaign leads whenever no other replica does, until ctx ends. No failure of a term ends the
// hub: another replica may do better, and the API is the way to repair the log.
func (h *hub) campaign(ctx context.Context) error {
	// reported keeps a state that lasts, or a failure that repeats, to one line in the log.
	var reported string
	isNews := func(state string) bool {
		before := reported
		reported = state
		return state != before
	}
	watch := brokerWatch{isSubscribed: h.isSubscribed}
	candidate := eventlog.Candidate{
		Online: h.isSubscribed,
		Waiting: func() {
			h.cannotLead.Store(false)
			if h.settle(); isNews("following") {
				h.Logger.Info("another replica leads")
			}
		},
		Work: func(ctx context.Context, log *eventlog.Term) error {
			if err := h.beginTerm(ctx, log); err != nil {
				return err
			}
			s, listen, err := h.data.store.ForTerm(ctx, log)
			if err != nil {
				return err
			}
			return h.lead(ctx, s, listen, watch.run, func(context.Context) error {
				isNews("leading")
				h.Logger.Info("this replica leads", "term", log.Number)
				return nil
			})
		},
	}
	for {
		err := h.data.shared.Lead(ctx, candidate)
		if ctx.Err() != nil {
			return nil
		}
		h.cannotLead.Store(true)
		h.settle()
		pause := pauseAfterFailure
		if isOutage := errors.Is(err, eventlog.ErrUnavailable) || errors.Is(err, eventlog.ErrDeposed); isOutage || errors.Is(err, errNoBroker) {
			if reported == "leading" {
				h.Logger.Warn("this replica no longer leads", "cause", err)
			}
			if reported = ""; isOutage {
				pause = pauseAfterOutage
			}
		} else if isNews(fmt.Sprint(err)) {
			h.Logger.Error("this replica cannot lead; trying again", "error", err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// isSubscribed reports whether this replica leads and has its broker.
func (h *hub) isSubscribed() bool {
	t := h.term.Load()
	return t != nil && t.client.Connected()
}

// isOnline reports whether the leader, whichever replica that is, has its broker.
func (h *hub) isOnline() bool {
	if h.data.shared == nil || h.term.Load() != nil {
		return h.isSubscribed()
	}
	return h.data.shared.LeaderOnline()
}

// ready does not ask that a follower has a leader. If it did, a takeover would take every replica out of its balancer.
func (h *hub) ready() error {
	if h.data.shared != nil {
		if err := h.data.shared.Available(); err != nil {
			return eventlog.ErrUnavailable // Anyone may ask, so the cause stays in the log.
		}
		if h.term.Load() == nil {
			if h.cannotLead.Load() {
				return errors.New("this replica cannot lead, and knows of no other that does; its log says why")
			}
			return nil
		}
	}
	if !h.isSubscribed() {
		return transport.ErrOffline
	}
	return nil
}

func (h *hub) lastSeen(cluster string) time.Time {
	if t := h.term.Load(); t != nil {
		return t.presence.LastSeen(cluster)
	}
	return h.mirror.LastSeen(cluster)
}
