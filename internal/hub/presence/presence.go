// Package presence knows which clusters have an agent that can be reached.
//
// When each was last seen is soft state. Every other change becomes an event in the log.
package presence

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/hub/store"
)

const (
	retryAfter = 5 * time.Second
	// saveEvery bounds how far a crash sets back the times at which clusters were last seen.
	saveEvery = 10 * time.Minute
)

// Tracker follows every cluster of a hub.
type Tracker struct {
	store  *store.Store
	logger *slog.Logger
	wake   chan struct{}

	mu       sync.Mutex
	clusters map[string]*tracked
	// unrecorded has the clusters whose presence the log may lack.
	unrecorded map[string]bool
	token      int64
}

type tracked struct {
	*peer
	timer *time.Timer
}

// New starts from what the log has. Call Run next.
func New(ctx context.Context, s *store.Store, logger *slog.Logger, metrics prometheus.Registerer) (*Tracker, error) {
	recorded, err := s.Presences(ctx)
	if err != nil {
		return nil, err
	}
	t := &Tracker{store: s, logger: logger, wake: make(chan struct{}, 1), clusters: map[string]*tracked{}, unrecorded: map[string]bool{}}
	for name, p := range recorded {
		t.add(name, p)
	}
	s.OnCluster(t.forget, store.ClusterDeleted)
	s.OnCluster(t.revoked, store.ClusterRevoked, store.ClusterAwaited)
	for label, link := range map[string]store.Link{"online": store.Online, "offline": store.Offline, "no_heartbeat": store.NoHeartbeat} {
		promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "spokewire_hub_clusters", Help: "Clusters whose agent has been heard, by the state of the link.", ConstLabels: prometheus.Labels{"link": label},
		}, func() float64 { return t.count(link) })
	}
	return t, nil
}

func (t *Tracker) add(name string, recorded store.Presence) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.clusters[name] == nil {
		c := &tracked{peer: newPeer(recorded, time.Now())}
		c.timer = time.AfterFunc(time.Until(c.deadline), func() { t.change(name, func(*peer, time.Time, int64) Reaction { return Reaction{} }) })
		t.clusters[name] = c
	}
}

func (t *Tracker) forget(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.clusters[name]; c != nil {
		c.timer.Stop()
		delete(t.clusters, name)
	}
}

// revoked takes a cluster offline, since not even its goodbye is heard.
func (t *Tracker) revoked(name string) {
	t.change(name, func(p *peer, _ time.Time, _ int64) Reaction {
		if clear(p.runs); p.Link != store.NeverHeard {
			p.goOffline(store.CauseRevoked)
		}
		return Reaction{}
	})
}

// Heard takes a heartbeat, a goodbye or any other message from a cluster's agent, which is
// Spokewire's if ours is set. It reports false if the hub has no such cluster.
func (t *Tracker) Heard(ctx context.Context, cluster string, ours bool, message any) (_ Reaction, known bool) {
	if _, known := t.of(cluster); !known {
		if _, err := t.store.GetCluster(ctx, cluster); err != nil {
			if !apierrors.IsNotFound(err) && ctx.Err() == nil {
				t.logger.Error("cannot read a cluster", "cluster", cluster, "error", err)
			}
			return Reaction{}, false
		}
		t.add(cluster, store.Presence{})
	}
	return t.change(cluster, func(p *peer, now time.Time, token int64) Reaction {
		switch m := message.(type) {
		case heartbeat.Beat:
			return p.beat(m, now, token)
		case heartbeat.Goodbye:
			return p.goodbye(m, now, token)
		}
		return p.heard(ours, now, token)
	}), true
}

func (t *Tracker) change(name string, decide func(p *peer, now time.Time, token int64) Reaction) Reaction {
	t.mu.Lock()
	defer t.mu.Unlock()
	c, now := t.clusters[name], time.Now().UTC()
	if c == nil {
		return Reaction{}
	}
	before := c.Presence
	reaction := decide(c.peer, now, t.nextToken())
	if next := c.tick(now); !next.IsZero() {
		c.timer.Reset(next.Sub(now))
	}
	if c.Differs(before) {
		t.log(name, before, c.Presence)
		t.unrecorded[name] = true
		select {
		case t.wake <- struct{}{}:
		default:
		}
	}
	return reaction
}

func (t *Tracker) log(name string, before, after store.Presence) {
	switch {
	case len(after.Duplicates) > len(before.Duplicates):
		t.logger.Warn("several agents run under one cluster name; stop all but one", "cluster", name, "agents", after.Duplicates)
	case after.Link == before.Link:
	case after.Link == store.Offline:
		t.logger.Warn("cluster is offline", "cluster", name, "cause", after.Cause)
	default:
		t.logger.Info("cluster is connected", "cluster", name, "heartbeats", after.Link.HasHeartbeat())
	}
}

// Token returns the token for a probe that is about to be sent.
func (t *Tracker) Token() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.nextToken()
}

// TimeOf returns when a token was issued.
func TimeOf(token int64) time.Time { return time.UnixMicro(token) }

// nextToken goes by the clock, so that tokens also rise across restarts.
func (t *Tracker) nextToken() int64 {
	t.token = max(t.token+1, time.Now().UnixMicro())
	return t.token
}

// of returns what is known of a cluster's agent now. It may report false for a cluster that was never heard.
func (t *Tracker) of(cluster string) (store.Presence, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.clusters[cluster]; c != nil {
		return c.Presence, true
	}
	return store.Presence{}, false
}

// LastSeen returns when a cluster's agent was last heard, or zero.
func (t *Tracker) LastSeen(cluster string) time.Time {
	p, _ := t.of(cluster)
	return p.LastSeen
}

// LinkOf returns the state of the link to a cluster.
func (t *Tracker) LinkOf(cluster string) store.Link {
	p, _ := t.of(cluster)
	return p.Link
}

func (t *Tracker) count(link store.Link) (count float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.clusters {
		if c.Link == link {
			count++
		}
	}
	return count
}

// Run records changes until ctx ends. Those that come during one commit share the next.
func (t *Tracker) Run(ctx context.Context) error {
	defer t.stopTimers()
	var retry <-chan time.Time
	for save := time.Tick(saveEvery); ; {
		select {
		case <-t.wake:
		case <-retry:
		case <-save:
			t.saveLastSeen(ctx)
		case <-ctx.Done():
			t.saveLastSeen(context.WithoutCancel(ctx))
			return nil
		}
		if err := t.record(ctx); err != nil && ctx.Err() == nil {
			t.logger.Error("cannot store which clusters are connected; trying again", "error", err)
			retry = time.After(retryAfter)
		}
	}
}

func (t *Tracker) record(ctx context.Context) error {
	t.mu.Lock()
	changed := t.unrecorded
	t.unrecorded = map[string]bool{}
	t.mu.Unlock()
	err := t.store.Transact(ctx, store.Request{Actor: "hub:presence"}, func(tx *store.Tx) error {
		for _, name := range slices.Sorted(maps.Keys(changed)) {
			if p, known := t.of(name); known {
				if err := tx.RecordPresence(name, p); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		maps.Copy(t.unrecorded, changed)
	}
	return err
}

func (t *Tracker) saveLastSeen(ctx context.Context) {
	seen := map[string]time.Time{}
	t.mu.Lock()
	for name, c := range t.clusters {
		if c.Link == store.Online || c.Link == store.NoHeartbeat {
			seen[name] = c.LastSeen
		}
	}
	t.mu.Unlock()
	if err := t.store.SaveLastSeen(ctx, seen); err != nil {
		t.logger.Warn("cannot store when clusters were last seen", "error", err)
	}
}

func (t *Tracker) stopTimers() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.clusters {
		c.timer.Stop()
	}
}
