package hub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spokewire/spokewire/internal/eventlog"
)

// leaderBrokerKey has the kind of broker that the last leader used.
const leaderBrokerKey = "broker"

// A leader without its broker lets another try. If the broker is down for all, each has a second
// term that is long enough to find the clusters offline.
const firstBrokerPatience, laterBrokerPatience = 10 * time.Second, 45 * time.Second

var errNoBroker = errors.New("it cannot reach the broker, and lets another replica try")

func (h *hub) brokerKind() string {
	if h.link.credentials.External {
		return "an external broker"
	}
	return "the embedded broker"
}

// checkBrokerKind keeps out a replica that would lead where no agent is listening.
func (h *hub) checkBrokerKind(ctx context.Context) error {
	if !h.data.shared.LeaderOnline() {
		return nil
	}
	return h.data.log.View(ctx, func(r eventlog.Reader) error {
		kind, err := r.Get(replicasTable, leaderBrokerKey)
		if err == nil && string(kind) != h.brokerKind() {
			return fmt.Errorf("the replica that leads uses %s, and this one %s; give all the same --broker-config, or stop the others to change it", kind, h.brokerKind())
		}
		return err
	})
}

// beginTerm checks the keys again, since another hub may have been restored into the database during an outage.
func (h *hub) beginTerm(ctx context.Context, log *eventlog.Term) error {
	return log.Update(ctx, func(tx eventlog.Tx) error {
		if err := h.data.checkFingerprints(tx); err != nil {
			return err
		}
		return tx.Put(replicasTable, leaderBrokerKey, []byte(h.brokerKind()))
	})
}

// brokerWatch ends a term that has been without its broker for too long. It lasts across terms.
type brokerWatch struct {
	isSubscribed func() bool
	hasGivenUp   bool
}

func (w *brokerWatch) run(ctx context.Context) error {
	for ticks, lastSeen := time.Tick(time.Second), time.Now(); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
		switch away := time.Since(lastSeen); {
		case w.isSubscribed():
			lastSeen, w.hasGivenUp = time.Now(), false
		case away >= laterBrokerPatience, away >= firstBrokerPatience && !w.hasGivenUp:
			w.hasGivenUp = true
			return errNoBroker
		}
	}
}
