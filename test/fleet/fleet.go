// Package fleet runs thousands of simulated clusters in one process.
//
// Each has a real connection to the broker, with its own credentials from the hub, and runs the
// agent's real link and inbox. Its statuses come from the agent's own builder. The agent's disk and
// the cluster are models in memory, so nothing here measures what a real spoke takes to apply a bundle.
package fleet

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// requestsAtOnce lets registrations share the hub's commits.
const requestsAtOnce = 32

// Outcome is what becomes of a spec on a cluster.
type Outcome int

// The outcomes.
const (
	// Healthy is applied, and healthy once its Pods have started.
	Healthy Outcome = iota
	// ApplyFailed has its workloads, or else its last manifest, refused by the API server.
	ApplyFailed
	// Unhealthy is applied, and stays InProgress, as with an image that cannot be pulled.
	Unhealthy
)

// OutcomeFunc decides the outcome of a spec that is no delete. Many clusters call it at once, and
// one may call it several times for a spec.
type OutcomeFunc func(cluster string, spec bundle.Spec) Outcome

// Config is what a Fleet needs. Only Hub is required.
type Config struct {
	Hub *rest.Config
	// Outcome is nil for [Healthy] everywhere.
	Outcome OutcomeFunc
	// PodStartup is the time from a change of a workload until it is healthy. It defaults to 400 ms.
	PodStartup time.Duration
	// HeartbeatInterval defaults to a minute, as the agent's does.
	HeartbeatInterval time.Duration
	// Logger gets what the agents log.
	Logger *slog.Logger
}

// Site describes a cluster to add.
type Site struct {
	Name   string
	Labels map[string]string
	Values v1alpha1.Values
}

// Fleet is a group of simulated clusters of one hub.
type Fleet struct {
	config  Config
	api     *rest.RESTClient
	outcome atomic.Pointer[OutcomeFunc]

	mu       sync.Mutex
	clusters []*Cluster
	byName   map[string]*Cluster
}

// New returns a fleet without clusters. Call Stop when done with it.
func New(config Config) (*Fleet, error) {
	config.PodStartup = cmp.Or(config.PodStartup, 400*time.Millisecond)
	config.HeartbeatInterval = cmp.Or(config.HeartbeatInterval, time.Minute)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	hub := dynamic.ConfigFor(config.Hub)
	hub.QPS, hub.UserAgent = -1, "spokewire-fleet"
	api, err := rest.UnversionedRESTClientFor(hub)
	if err != nil {
		return nil, err
	}
	f := &Fleet{config: config, api: api, byName: map[string]*Cluster{}}
	f.outcome.Store(&config.Outcome)
	return f, nil
}

// Add registers clusters at the hub and starts their agents, which then connect. It takes over
// a cluster that an earlier fleet has left, but never a real one.
func (f *Fleet) Add(ctx context.Context, sites ...Site) error {
	named := map[string]bool{}
	for _, site := range sites {
		if named[site.Name] || f.Cluster(site.Name) != nil {
			return fmt.Errorf("cluster %s would be in the fleet twice; give each its own name", site.Name)
		}
		named[site.Name] = true
	}
	added := make([]*Cluster, len(sites))
	err := forEach(ctx, len(sites), func(ctx context.Context, i int) (err error) {
		if added[i], err = f.enrol(ctx, sites[i]); err != nil {
			return fmt.Errorf("cluster %s: %w", sites[i].Name, err)
		}
		added[i].Start()
		return nil
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range added { // Also after a failure, so that Stop finds them.
		if c != nil {
			f.clusters, f.byName[c.Name] = append(f.clusters, c), c
		}
	}
	return err
}

func forEach(ctx context.Context, count int, request func(context.Context, int) error) error {
	g, requestCtx := errgroup.WithContext(ctx)
	g.SetLimit(requestsAtOnce)
	for i := 0; i < count && requestCtx.Err() == nil; i++ {
		g.Go(func() error { return request(requestCtx, i) })
	}
	return cmp.Or(g.Wait(), ctx.Err())
}

// Clusters returns all, in the order in which they were added.
func (f *Fleet) Clusters() []*Cluster {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.clusters)
}

// Cluster returns one, or nil.
func (f *Fleet) Cluster(name string) *Cluster {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.byName[name]
}

// Connected counts the agents that are subscribed at the broker. The hub learns of each a moment later.
func (f *Fleet) Connected() (count int) {
	for _, c := range f.Clusters() {
		if c.Connected() {
			count++
		}
	}
	return count
}

// SetOutcome replaces the hook, and has every cluster judge what it holds again.
func (f *Fleet) SetOutcome(outcome OutcomeFunc) {
	f.outcome.Store(&outcome)
	for _, c := range f.Clusters() {
		c.reviewAll()
	}
}

func (f *Fleet) outcomeOf(cluster string, spec bundle.Spec) Outcome {
	if decide := *f.outcome.Load(); decide != nil {
		return decide(cluster, spec)
	}
	return Healthy
}

// Start starts every agent that is stopped, all at once.
func (f *Fleet) Start() {
	for _, c := range f.Clusters() {
		c.Start()
	}
}

// Stop stops every agent, and waits for them.
func (f *Fleet) Stop() {
	var stopping sync.WaitGroup
	for _, c := range f.Clusters() {
		stopping.Go(c.Stop)
	}
	stopping.Wait()
}

// DropConnections cuts every connection without a goodbye. The agents then reconnect as real ones do.
func (f *Fleet) DropConnections() {
	for _, c := range f.Clusters() {
		c.DropConnection()
	}
}
