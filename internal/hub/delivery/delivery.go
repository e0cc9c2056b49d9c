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
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/workqueue"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/transport"
)

const senders = 16

// Config is what a Delivery needs.
type Config struct {
	Store     *store.Store
	Transport transport.Transport
	Topics    transport.Topics
	Logger    *slog.Logger
	Metrics   prometheus.Registerer
}

// Delivery is the path from the store to agents.
type Delivery struct {
	Config
	specsSent *prometheus.CounterVec
	// wake has an item when there is something in toResync or reconnected.
	wake chan struct{}

	mu          sync.Mutex
	schedules   map[string]*schedule // Only for clusters with something due.
	toResync    map[string]bool
	reconnected bool
}

// task is work for one cluster: its due specs, or a request for its statuses.
type task struct {
	cluster   string
	askStatus bool
}

type taskQueue = workqueue.TypedDelayingInterface[task]

// New returns a Delivery that sends nothing until Run.
func New(config Config) *Delivery {
	d := &Delivery{Config: config, wake: make(chan struct{}, 1), schedules: map[string]*schedule{}, toResync: map[string]bool{}}
	metrics := promauto.With(config.Metrics)
	d.specsSent = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "spokewire_hub_specs_sent_total", Help: "Attempts to send a spec, by result.",
	}, []string{"result"})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "spokewire_hub_bundles_undelivered", Help: "Bundles with a version that is not yet received, or a delete that is not yet finished.",
	}, d.undelivered)
	return d
}

// Resync is for a cluster whose agent has just connected: what is due goes out at
// once, and the agent is asked for the statuses that the hub has missed.
func (d *Delivery) Resync(cluster string) { d.signal(func() { d.toResync[cluster] = true }) }

// ResyncAll is for when the hub itself has just connected.
func (d *Delivery) ResyncAll() { d.signal(func() { d.reconnected = true }) }

func (d *Delivery) signal(note func()) {
	d.mu.Lock()
	note()
	d.mu.Unlock()
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// Run delivers until ctx ends. It fails only if the store cannot be read.
func (d *Delivery) Run(ctx context.Context) error {
	tasks := workqueue.NewTypedDelayingQueue[task]()
	g, groupCtx := errgroup.WithContext(ctx)
	g.Go(func() error {
		defer tasks.ShutDown()
		return d.follow(groupCtx, tasks)
	})
	for range senders {
		g.Go(func() error {
			for d.runTask(groupCtx, tasks) {
			}
			return nil
		})
	}
	if err := g.Wait(); ctx.Err() == nil {
		return fmt.Errorf("delivery: %w", err)
	}
	return nil
}

// follow keeps the schedules in step with the log.
func (d *Delivery) follow(ctx context.Context, tasks taskQueue) error {
	due, cursor, err := d.Store.AllDue(ctx)
	if err != nil {
		return err
	}
	d.plan(due, tasks)
	for {
		changed := d.Store.Changed()
		due, next, err := d.Store.DueSince(ctx, cursor)
		if err != nil {
			return err
		}
		d.plan(due, tasks)
		if err := d.planResyncs(ctx, tasks); err != nil {
			return err
		}
		if next != cursor {
			cursor = next
			continue
		}
		select {
		case <-changed:
		case <-d.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (d *Delivery) plan(due []store.Due, tasks taskQueue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, row := range due {
		s := d.schedules[row.Cluster]
		if s == nil {
			s = newSchedule()
			d.schedules[row.Cluster] = s
		}
		if s.want(row.Name, row.Version, time.Now()); len(s.entries) == 0 {
			delete(d.schedules, row.Cluster)
		} else {
			tasks.Add(task{cluster: row.Cluster})
		}
	}
}

func (d *Delivery) planResyncs(ctx context.Context, tasks taskQueue) error {
	d.mu.Lock()
	clusters, all := d.toResync, d.reconnected
	d.toResync, d.reconnected = map[string]bool{}, false
	d.mu.Unlock()
	if all {
		known, _, err := d.Store.List(ctx, store.Query{Kind: store.Clusters})
		if err != nil {
			return err
		}
		for _, cluster := range known {
			clusters[cluster.GetName()] = true
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	for cluster := range clusters {
		if s := d.schedules[cluster]; s != nil {
			s.restart(time.Now())
			tasks.Add(task{cluster: cluster})
		}
		tasks.Add(task{cluster: cluster, askStatus: true})
	}
	return nil
}

func (d *Delivery) runTask(ctx context.Context, tasks taskQueue) (more bool) {
	t, stopped := tasks.Get()
	if stopped || ctx.Err() != nil {
		return false
	}
	defer tasks.Done(t)

	var err error
	if t.askStatus {
		err = d.askForStatuses(ctx, t.cluster)
	} else {
		err = d.sendNext(ctx, t, tasks)
	}
	// While the hub is offline nothing is scheduled; ResyncAll starts everything again.
	if err != nil && ctx.Err() == nil && !errors.Is(err, transport.ErrOffline) {
		d.Logger.Error("cannot send to a cluster", "cluster", t.cluster, "error", err)
	}
	return true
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
