// Package delivery sends specs to clusters until their agents acknowledge them.
//
// It is level-triggered: the store says which version of each bundle is due, and
// only timers live here, so a restart loses nothing. Work is keyed by cluster,
// and no cluster waits for another.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/spokewire/spokewire/internal/hub/downlink"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/transport"
)

// Config is what a Delivery needs.
type Config struct {
	Store    *store.Store
	Downlink downlink.Downlink
	// LinkOf says what is known of a cluster's agent. One that is offline is sent nothing until Restart.
	LinkOf func(cluster string) store.Link
	// OnSend is called before a publish, so that the log has it before its answer. Times includes those for which it was not called.
	OnSend func(ctx context.Context, spec bundle.Header, times int)
	// OnRepeat is called when a spec is sent again to an agent that may not answer that, as OCM's does not.
	OnRepeat func(cluster, id string)
	// Probe asks an agent with heartbeats for one, which leads to Echoed.
	Probe func(cluster string)
	// HoldsDelete reports whether a delete must wait, since such an agent obeys one at any version.
	HoldsDelete func(cluster, id string) bool
	// Jitter returns a number in [0, 1).
	Jitter  func() float64
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Delivery is the path from the store to agents.
type Delivery struct {
	Config
	specsSent *prometheus.CounterVec
	// clusters has those that may have something to send.
	clusters *downlink.Queue[string]

	mu        sync.Mutex
	schedules map[string]*schedule // Only for clusters with something due.
	lag       lag
}

// New returns a Delivery that sends nothing until Run, which must follow.
func New(config Config) *Delivery {
	d := &Delivery{Config: config, clusters: downlink.NewQueue[string](), schedules: map[string]*schedule{}}
	metrics := promauto.With(config.Metrics)
	d.specsSent = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "spokewire_hub_specs_sent_total", Help: "Attempts to send a spec, by result.",
	}, []string{"result"})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "spokewire_hub_bundles_undelivered", Help: "Bundles with a version that is not yet received, or a delete that is not yet finished.",
	}, d.undelivered)
	return d
}

// Restart is for a cluster whose agent has just connected: what is due goes out at once.
func (d *Delivery) Restart(cluster string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.schedules[cluster]; s != nil {
		s.restart(time.Now())
		d.clusters.Add(cluster)
	}
}

// Answered is for any status of a bundle.
func (d *Delivery) Answered(cluster, name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.schedules[cluster]; s != nil && s.answered(name, time.Now()) {
		d.clusters.Add(cluster)
	}
}

// Echoed is for a heartbeat that echoes a probe, which was sent at the given time.
func (d *Delivery) Echoed(cluster string, sent time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.schedules[cluster]; s != nil && s.echoed(sent, time.Now()) {
		d.clusters.Add(cluster)
	}
}

// Run delivers until ctx ends. It fails only if the store cannot be read.
func (d *Delivery) Run(ctx context.Context) error {
	followCtx, stop := context.WithCancel(ctx)
	var sending sync.WaitGroup
	defer sending.Wait()
	defer stop()
	sending.Go(func() {
		d.clusters.Work(followCtx, func(cluster string) {
			// While the hub is offline nothing is scheduled; its next connect starts everything again.
			if err := d.sendNext(followCtx, cluster); err != nil && followCtx.Err() == nil && !errors.Is(err, transport.ErrOffline) {
				d.Logger.Error("cannot send to a cluster", "cluster", cluster, "error", err)
			}
		})
	})
	if err := d.Store.FollowDue(ctx, d.plan); ctx.Err() == nil {
		return fmt.Errorf("delivery: %w", err)
	}
	return nil
}

func (d *Delivery) plan(due []store.Due) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, row := range due {
		s := d.schedules[row.Cluster]
		if s == nil {
			s = newSchedule()
			d.schedules[row.Cluster] = s
		}
		if e := s.entries[row.Name]; e != nil && row.Version == 0 && e.sends == 1 && !e.leftAt.IsZero() {
			d.lag.acknowledged(e.leftAt, time.Now())
		}
		if s.want(row.Name, row.Version, time.Now()); len(s.entries) == 0 {
			delete(d.schedules, row.Cluster)
		} else {
			d.clusters.Add(row.Cluster)
		}
	}
}

func (d *Delivery) undelivered() float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	count := 0
	for _, s := range d.schedules {
		count += len(s.entries)
	}
	return float64(count)
}
