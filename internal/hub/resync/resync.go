// Package resync finds and closes the gaps between what the hub believes of a cluster and what its agent has.
//
// Spokewire's agent sends a digest with each heartbeat, and lists are exchanged only if that differs
// from the hub's. OCM's agent sends nothing unasked, so it gets a roll call now and then.
// Lists cost in proportion to a cluster's bundles, and only so many are asked for each second.
package resync

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/hub/downlink"
	"github.com/spokewire/spokewire/internal/hub/presence"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/transport"
)

const (
	// perSecond is how many clusters may start a resync, and how many a roll call. It is also the burst.
	perSecond = 100
	// maxSkipped is the most heartbeats that pass between two tries at a difference that does not go away.
	maxSkipped = 30
)

// Config is what a Resync needs.
type Config struct {
	Store    *store.Store
	Downlink downlink.Downlink
	Presence *presence.Tracker
	Logger   *slog.Logger
	Metrics  prometheus.Registerer
}

// Resync asks agents for what the hub lacks.
type Resync struct {
	Config
	tasks *downlink.Queue[task]
	// Each new or offline cluster gets a roll call, and thousands of those must not hold up a resync.
	resyncs, rollCalls *rate.Limiter
	started            prometheus.Counter

	mu       sync.Mutex
	clusters map[string]*cluster
}

type task struct {
	cluster string
	kind    taskKind
}

type taskKind int

const (
	probe taskKind = iota
	askSpecs
	askStatuses
	queueRollCall
	callRoll
	closeRoll
)

// cluster is what is pending for one.
type cluster struct {
	// reply is for the next probe.
	reply bool
	// sequence is the highest ID that was heard. The store lacks those of repeats.
	sequence int64
	// waiting has the tasks that have their turn at the limiter.
	waiting map[taskKind]bool
	// The next status request lists every bundle if askAll is set, and forces an answer for those in unsure.
	askAll bool
	unsure map[string]bool
	// unanswered has the bundles that a roll call still waits for, by ID.
	unanswered map[string]bool
	// onRoll means that a roll call is planned, and rolled that one has ended since the hub started.
	onRoll, rolled bool
	// vetted has the bundles that the agent has reported on (true), or listed at a version that the hub did not expect (false).
	vetted     map[string]bool
	difference difference
}

// difference follows one way in which two digests differ. Statuses that do arrive leave it as it is.
type difference struct {
	xor          heartbeat.Digest
	tries, skips int
}

// warrantsResync takes the XOR of the two digests at each heartbeat.
func (d *difference) warrantsResync(xor heartbeat.Digest, hello bool) bool {
	if xor != d.xor || hello {
		*d = difference{xor: xor}
	}
	if d.skips > 0 || xor == (heartbeat.Digest{}) {
		d.skips = max(d.skips-1, 0)
		return false
	}
	d.tries++
	d.skips = min(d.tries*d.tries/4, maxSkipped)
	return true
}

// New returns a Resync that sends nothing until Run, which must follow.
func New(config Config) *Resync {
	r := &Resync{
		Config: config, tasks: downlink.NewQueue[task](), clusters: map[string]*cluster{},
		resyncs: rate.NewLimiter(perSecond, perSecond), rollCalls: rate.NewLimiter(perSecond, perSecond),
	}
	r.started = promauto.With(config.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "spokewire_hub_resyncs_total", Help: "Resyncs that a difference of digests has started.",
	})
	config.Store.OnCluster(r.forget, store.ClusterDeleted)
	return r
}

func (r *Resync) forget(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.clusters, name)
}

// with runs change on what is pending for a cluster.
func (r *Resync) with(name string, change func(*cluster)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.clusters[name] == nil {
		r.clusters[name] = &cluster{waiting: map[taskKind]bool{}, unsure: map[string]bool{}, vetted: map[string]bool{}}
	}
	change(r.clusters[name])
}

// limited queues a task for its turn.
func (r *Resync) limited(t task) {
	limiter := r.resyncs
	if t.kind == callRoll {
		limiter = r.rollCalls
	}
	r.with(t.cluster, func(c *cluster) {
		if !c.waiting[t.kind] {
			c.waiting[t.kind] = true
			r.tasks.AddAfter(t, limiter.Reserve().Delay())
		}
	})
}

// Probe sends a probe, which the agent answers with a heartbeat if reply is set.
func (r *Resync) Probe(name string, reply bool) {
	r.with(name, func(c *cluster) { c.reply = c.reply || reply })
	r.tasks.Add(task{name, probe})
}

// Compare starts a resync if a heartbeat's digest is not the hub's. The store must have had every earlier event.
func (r *Resync) Compare(ctx context.Context, name string, beat heartbeat.Beat) {
	summary, err := r.Store.Summary(ctx, name)
	if err != nil {
		r.logFailure(ctx, name, err)
		return
	}
	var differs bool
	r.with(name, func(c *cluster) {
		differs = c.difference.warrantsResync(summary.Digest.Toggle(beat.Digest), beat.Hello)
	})
	if differs {
		r.limited(task{name, askSpecs})
	}
}

// Greet is for when the hub may have missed anything: it has just connected, or the cluster is new.
func (r *Resync) Greet(name string) {
	link := r.Presence.LinkOf(name)
	if link.HasHeartbeat() {
		r.Probe(name, true)
	}
	if link == store.Online {
		r.keepOnRoll(name)
	} else {
		r.limited(task{name, callRoll})
	}
}

// Run works until ctx ends.
func (r *Resync) Run(ctx context.Context) error {
	r.tasks.Work(ctx, func(t task) {
		r.with(t.cluster, func(c *cluster) { delete(c.waiting, t.kind) })
		r.logFailure(ctx, t.cluster, r.run(ctx, t))
	})
	return nil
}

func (r *Resync) run(ctx context.Context, t task) error {
	switch t.kind {
	case probe, askSpecs:
		return r.sendProbe(ctx, t)
	case askStatuses:
		return r.askForStatuses(ctx, t.cluster)
	case queueRollCall:
		if r.Presence.LinkOf(t.cluster) == store.Online { // It costs nothing, so it needs no turn.
			return r.callRoll(ctx, t.cluster)
		}
		r.limited(task{t.cluster, callRoll})
	case callRoll:
		return r.callRoll(ctx, t.cluster)
	case closeRoll:
		return r.closeRoll(ctx, t.cluster)
	}
	return nil
}

func (r *Resync) sendProbe(ctx context.Context, t task) error {
	summary, err := r.Store.Summary(ctx, t.cluster)
	if err != nil {
		return err
	}
	p := heartbeat.Probe{Resync: t.kind == askSpecs}
	r.with(t.cluster, func(c *cluster) { p.Sequence, p.Reply, c.reply = max(summary.Sequence, c.sequence), c.reply, false })
	if p.Resync {
		r.started.Inc()
	}
	p.Token = r.Presence.Token()
	return r.Downlink.Probe(ctx, t.cluster, p)
}

// logFailure tries nothing again: the next heartbeat, roll call or connect does.
func (r *Resync) logFailure(ctx context.Context, cluster string, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, transport.ErrOffline) {
		r.Logger.Error("cannot resync a cluster", "cluster", cluster, "error", err)
	}
}
