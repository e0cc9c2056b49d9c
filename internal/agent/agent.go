// Package agent joins the parts that run in a spoke. Specs pass from the transport
// through the inbox into durable state; workers apply them and watch the result;
// the outbox publishes the newest status of each bundle.
//
// The three stages share only the state and a work queue, so the agent goes on
// applying without a broker and goes on receiving without an API server.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/pkg/statussync"
	"github.com/spokewire/spokewire/pkg/transport"
)

// specQueueLength is also the most specs in one commit. When the queue is full, the transport waits.
const specQueueLength = 256

// retryBackoff paces whatever failed on the spoke: 0.1 s at first, 30 to 45 s at most.
var retryBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 30 * time.Second, Steps: math.MaxInt32}

// Config is what an Agent needs.
type Config struct {
	Cluster  string
	ClientID string
	StateDir string
	Spoke    *kube.Client
	// Hub is the broker's host:port. Records are named after the first that the state has seen.
	Hub string
	// HubIdentity, if set, takes the place of Hub.
	HubIdentity     string
	Transport       transport.Transport
	Topics          transport.Topics
	AllowSecretData bool
	WatchScope      kube.Scope
	Logger          *slog.Logger
	Metrics         prometheus.Registerer
}

// Agent keeps one cluster in step with its sources.
type Agent struct {
	Config
	state   *state
	engine  *apply.Engine
	watcher *statussync.Watcher[key]
	outbox  *outbox
	metrics metrics
	specs   chan bundle.Spec
	queue   workqueue.TypedDelayingInterface[key]
	// spokeErr is nil once the spoke has been reached and has the CRD.
	spokeErr atomic.Pointer[error]

	mu      sync.Mutex
	bundles map[key]*tracker
}

// Open reads the state directory. Call Run next, which closes it.
func Open(config Config) (*Agent, error) {
	var err error
	if config.Topics, err = config.Topics.For(transport.Address{Cluster: config.Cluster}); err != nil {
		return nil, fmt.Errorf("--spoke-cluster-name does not fit the transport's topics: %w", err)
	}
	config.Logger = config.Logger.With("cluster", config.Cluster)
	a := &Agent{Config: config, specs: make(chan bundle.Spec, specQueueLength), bundles: map[key]*tracker{}}
	a.spokeErr.Store(&errNotReached)

	var firstHub string
	if a.state, firstHub, err = openState(config.StateDir, config.Cluster, cmp.Or(config.HubIdentity, config.Hub)); err != nil {
		return nil, err
	}
	if firstHub != cmp.Or(config.HubIdentity, firstHub) {
		err := fmt.Errorf("--hub-identity is %q, but the records of the bundles in %s are named after %q; give that, or leave the flag out",
			config.HubIdentity, config.StateDir, firstHub)
		return nil, errors.Join(err, a.state.db.Close())
	}
	a.engine = apply.New(apply.Config{Client: config.Spoke, Hub: firstHub})
	a.watcher = statussync.NewWatcher(config.Spoke, kube.WatchOptions{Scope: config.WatchScope, Logger: config.Logger}, func(k key) { a.queue.Add(k) })
	a.metrics = newMetrics(a)
	if a.outbox, err = newOutbox(a); err != nil {
		return nil, errors.Join(err, a.state.db.Close())
	}
	return a, nil
}

// Ready says why the agent cannot take a new spec and apply it.
func (a *Agent) Ready() error {
	if err := a.spokeErr.Load(); err != nil {
		return fmt.Errorf("spoke: %w", *err)
	}
	if !a.Transport.Connected() {
		return transport.ErrOffline
	}
	return nil
}

// Run works until ctx ends. Stopping at any point is safe: every stored bundle gets a
// pass at the next start, and a status that was not published then differs from the stored one.
func (a *Agent) Run(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, a.state.db.Close()) }()
	a.queue = workqueue.NewTypedDelayingQueue[key]()
	defer a.queue.ShutDown()
	if err := a.resume(); err != nil {
		return err
	}

	filters := slices.DeleteFunc([]string{a.Topics.SourceEvents, a.Topics.SourceBroadcast}, func(filter string) bool { return filter == "" })
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		return a.Transport.Run(ctx, transport.Subscription{Filters: filters, OnMessage: a.receive, OnConnect: a.outbox.connected})
	})
	g.Go(func() error { return a.admitSpecs(ctx) })
	g.Go(func() error { return a.applyBundles(ctx) })
	g.Go(func() error { return a.watcher.Run(ctx) })
	g.Go(func() error { return a.outbox.run(ctx) })
	return g.Wait()
}

// resume tells the engine what each stored bundle has applied, and schedules a pass for it.
func (a *Agent) resume() error {
	var open []bundle.Header
	err := each(a.state, inboxBucket, func(entry inbox.Entry) {
		if !isOver(entry, a.outbox.current(headerKey(entry.Spec.Header))) {
			open = append(open, entry.Spec.Header)
		}
	})
	for _, h := range open {
		var memory apply.Memory
		t := &tracker{}
		err = cmp.Or(err, a.state.view(func(tx *stateTx) error {
			_, _ = tx.get(memoryBucket, headerKey(h), &memory) // The bundle's pass reports an error.
			_, err := tx.get(finishedBucket, headerKey(h), &t.finished)
			return err
		}))
		a.mu.Lock()
		a.bundles[headerKey(h)] = t
		a.mu.Unlock()
		a.engine.Recall(h, memory)
		a.schedule(headerKey(h))
	}
	return err
}

// isOver reports whether a bundle is deleted, and its source has been told of this very delete.
func isOver(entry inbox.Entry, reported bundle.Status) bool {
	return entry.IsTombstone() && reported.IsDeleted() && reported.Version == entry.Spec.Version
}
