// Package agent joins the parts that run in a spoke. The link puts specs into durable
// state; workers apply them and watch the result; the link publishes the newest status
// of each bundle.
//
// The two share only the state and a work queue, so the agent goes on
// applying without a broker and goes on receiving without an API server.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/spokewire/spokewire/internal/agent/identity"
	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/agent/journal"
	"github.com/spokewire/spokewire/internal/agent/link"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/pkg/statussync"
	"github.com/spokewire/spokewire/pkg/transport"
)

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
	HubIdentity string
	Transport   transport.Transport
	Topics      transport.Topics
	// Identity is nil for an agent without keys.
	Identity          *identity.Identity
	HeartbeatInterval time.Duration
	AllowSecretData   bool
	WatchScope        kube.Scope
	// JournalBytes is 0 for no journal.
	JournalBytes   int64
	JournalSecrets bool
	Logger         *slog.Logger
	Metrics        prometheus.Registerer
}

// Agent keeps one cluster in step with its sources.
type Agent struct {
	Config
	state   *state
	engine  *apply.Engine
	watcher *statussync.Watcher[key]
	link    *link.Link
	journal *journal.Journal
	metrics metrics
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
	a := &Agent{Config: config, bundles: map[key]*tracker{}}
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
	a.engine = apply.NewWith(apply.Config{Client: config.Spoke, Hub: firstHub}, apply.Options{Expect: a.expect, ReturnEarly: true})
	a.watcher = statussync.NewWatcher(config.Spoke, kube.WatchOptions{Scope: config.WatchScope, Logger: config.Logger}, a.noticed)
	a.metrics = newMetrics(a)
	if a.state.setAside != nil {
		a.Logger.Error("the agent's state is damaged; nothing is deleted, and its sources are asked for their bundles again", "error", a.state.setAside)
	}
	a.journal = journal.New(journal.Config{
		StateDir: a.StateDir, MaxBytes: a.JournalBytes, KeepSecrets: a.JournalSecrets,
		Cluster: a.Cluster, ClientID: a.ClientID, Held: a.held, Logger: a.Logger,
	})
	a.link, err = link.New(link.Config{
		Cluster: a.Cluster, ClientID: a.ClientID, Transport: a.Transport, Identity: a.Identity, Topics: a.Topics, Store: linkStore{a.state},
		About: about(config), OnAccepted: a.accepted, Observer: a.journal, Now: time.Now, Jitter: rand.Float64, Logger: a.Logger, Metrics: a.Metrics,
	})
	if err != nil {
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
	// The journal stops after the loops that feed it, and before the state that it reads is closed.
	var journaling sync.WaitGroup
	journalCtx, stopJournal := context.WithCancel(context.WithoutCancel(ctx))
	journaling.Go(func() { a.journal.Run(journalCtx) })
	defer func() {
		a.journal.Stopped()
		stopJournal()
		journaling.Wait()
	}()

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return a.link.Run(ctx) })
	g.Go(func() error { return a.applyBundles(ctx) })
	g.Go(func() error { return a.watcher.Run(ctx) })
	g.Go(func() error {
		select {
		case <-a.state.damaged:
			return fmt.Errorf("%w; the next start sets it aside", a.state.knownDamage())
		case <-ctx.Done():
			return nil
		}
	})
	return g.Wait()
}

func about(config Config) heartbeat.About {
	host, _ := os.Hostname() // It only helps to tell two agents apart.
	return heartbeat.About{
		Name: heartbeat.Fit(fmt.Sprintf("%s on %s", config.ClientID, cmp.Or(host, "an unnamed host"))), Version: heartbeat.Fit(process.Version()),
		IntervalMillis: config.HeartbeatInterval.Milliseconds(),
	}
}

func (a *Agent) accepted(ctx context.Context, spec bundle.Spec) {
	a.reportNoSpoke(ctx, spec)
	a.schedule(inbox.KeyOf(spec.Header))
}

// held returns nil also if the state cannot be read, which a pass reports.
func (a *Agent) held(k key) (entry *inbox.Entry) {
	_ = a.state.view(func(tx *stateTx) error {
		_, err := tx.get(inboxBucket, k, &entry)
		return err
	})
	return entry
}

// resume tells the engine what each stored bundle has applied, and schedules a pass for it.
func (a *Agent) resume() error {
	var open []bundle.Header
	stored := 0
	err := each(a.state, inboxBucket, func(entry inbox.Entry) {
		if stored++; !entry.Lost && !isOver(entry, a.link.Current(inbox.KeyOf(entry.Spec.Header))) {
			open = append(open, entry.Spec.Header)
		}
	})
	a.journal.Started(process.Version(), stored)
	for _, h := range open {
		var memory apply.Memory
		t := &tracker{}
		err = cmp.Or(err, a.state.view(func(tx *stateTx) error {
			_, _ = tx.get(memoryBucket, inbox.KeyOf(h), &memory) // The bundle's pass reports an error.
			_, finishedErr := tx.get(finishedBucket, inbox.KeyOf(h), &t.finished)
			_, repairsErr := tx.get(repairsBucket, inbox.KeyOf(h), &t.repairs)
			return errors.Join(finishedErr, repairsErr)
		}))
		a.mu.Lock()
		a.bundles[inbox.KeyOf(h)] = t
		a.mu.Unlock()
		a.engine.Recall(h, memory)
		a.schedule(inbox.KeyOf(h))
	}
	return err
}

// isOver reports whether a bundle is deleted, and its source has been told of this very delete.
func isOver(entry inbox.Entry, reported bundle.Status) bool {
	return entry.IsTombstone() && reported.IsDeleted() && reported.Version == entry.Spec.Version
}
