package fleet

import (
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spokewire/spokewire/internal/agent/identity"
	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/agent/link"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/statussync"
	"github.com/spokewire/spokewire/pkg/transport"
)

// Cluster is a simulated spoke with its agent.
type Cluster struct {
	Name string

	fleet     *Fleet
	logger    *slog.Logger
	topics    transport.Topics
	transport transport.Transport
	identity  *identity.Identity
	disk      *disk
	conn      atomic.Pointer[net.Conn]

	// switching keeps a start from passing a stop. It guards stop, which is nil while the agent is stopped.
	switching sync.Mutex
	stop      func()

	mu sync.Mutex
	// link is nil while the agent is stopped.
	link     *link.Link
	releases map[inbox.Key]*release
	applied  []bundle.Spec
}

func newCluster(f *Fleet, name string, topics transport.Topics) *Cluster {
	return &Cluster{Name: name, fleet: f, logger: f.config.Logger.With("cluster", name), topics: topics, disk: newDisk(), releases: map[inbox.Key]*release{}}
}

func (c *Cluster) agentID() string { return c.Name + "-agent" }

// Start starts the agent on the state that it had, unless it is running.
func (c *Cluster) Start() {
	c.switching.Lock()
	defer c.switching.Unlock()
	if c.stop != nil {
		return
	}
	l, err := link.New(link.Config{
		Cluster: c.Name, ClientID: c.agentID(), Transport: c.transport, Identity: c.identity, Topics: c.topics, Store: c.disk,
		About: heartbeat.About{
			Name: heartbeat.Fit(c.agentID() + " in a simulated fleet"), Version: heartbeat.Fit(process.Version()),
			KubernetesVersion: "simulated", IntervalMillis: c.fleet.config.HeartbeatInterval.Milliseconds(),
		},
		OnAccepted: c.act, Now: time.Now, Jitter: rand.Float64, Logger: c.logger,
	})
	if err != nil {
		panic(err) // The disk cannot fail, and holds only statuses that were sent.
	}
	c.setLink(l)
	c.reviewAll()

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := l.Run(ctx); err != nil {
			c.logger.Error("the agent has failed", "error", err)
		}
	})
	c.stop = func() {
		cancel()
		running.Wait()
		c.setLink(nil)
	}
}

// Stop stops the agent, which says goodbye to the hub. Its state and the cluster stay as they are.
func (c *Cluster) Stop() {
	c.switching.Lock()
	defer c.switching.Unlock()
	if c.stop != nil {
		c.stop()
		c.stop = nil
	}
}

func (c *Cluster) setLink(l *link.Link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.link = l
}

func (c *Cluster) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, network, address)
	if err == nil {
		c.conn.Store(&conn)
	}
	return conn, err
}

// DropConnection cuts the agent's connection without a goodbye.
func (c *Cluster) DropConnection() {
	if conn := c.conn.Swap(nil); conn != nil {
		_ = (*conn).Close()
	}
}

// Connected reports whether the agent is subscribed at the broker.
func (c *Cluster) Connected() bool { return c.transport.Connected() }

// Holds returns the version of a bundle that is on the cluster now, whatever its outcome.
func (c *Cluster) Holds(name string) (_ bundle.Spec, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.releases {
		if r.spec.Name == name && !r.spec.IsDelete() {
			return r.spec, true
		}
	}
	return bundle.Spec{}, false
}

// Applied returns every spec that the agent has acted on, oldest first, deletes and failures included.
func (c *Cluster) Applied() []bundle.Spec {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.applied)
}

// act applies every spec that the inbox accepts, even one that a busy agent might skip for the next.
func (c *Cluster) act(_ context.Context, spec bundle.Spec) {
	k := inbox.KeyOf(spec.Header)
	c.mu.Lock()
	r := newRelease(spec, c.releases[k])
	c.applied, c.releases[k] = append(c.applied, spec), r
	if spec.IsDelete() {
		deleting := statussync.Deleting(c.link.Current(k).Work, spec.Version, "The bundle's objects are being removed", time.Now())
		c.link.Offer(bundle.Status{Header: spec.Header, Work: deleting})
	}
	c.mu.Unlock()
	c.review(r, 0)
}

func (c *Cluster) reviewAll() {
	c.mu.Lock()
	releases := slices.Collect(maps.Values(c.releases))
	c.mu.Unlock()
	for _, r := range releases {
		c.review(r, 0)
	}
}

// review takes a release some steps further, and reports on it. Pods also start while the agent is stopped.
func (c *Cluster) review(r *release, steps phase) {
	r.reviewing.Lock()
	defer r.reviewing.Unlock()
	outcome := Healthy
	if !r.spec.IsDelete() {
		outcome = c.fleet.outcomeOf(c.Name, r.spec) // Without the cluster's lock, so that the hook may read the cluster.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	k := inbox.KeyOf(r.spec.Header)
	if c.releases[k] != r {
		return
	}
	if r.advance(outcome, steps) {
		time.AfterFunc(c.fleet.config.PodStartup/time.Duration(ready), func() { c.review(r, 1) })
	}
	if c.link != nil {
		c.link.Offer(bundle.Status{Header: r.spec.Header, Work: r.status(c.link.Current(k).Work)})
	}
}
