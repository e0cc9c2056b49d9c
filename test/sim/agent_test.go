package sim

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/agent/link"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/transport"
)

// process is a hub or an agent that can be killed.
type process struct {
	client *client
	stop   func()
}

func (p *process) start(run func(context.Context) error, w *world) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			w.violate("a process has failed: %v", err)
		}
	})
	p.stop = func() {
		cancel()
		running.Wait()
	}
	synctest.Wait()
}

func (p *process) isRunning() bool { return p.stop != nil }

func (p *process) kill(withWill bool) {
	if p.isRunning() {
		p.client.disconnect(withWill)
		p.stop()
		p.stop = nil
	}
}

// worker is either kind of agent.
type worker interface {
	proc() *process
	start()
	// work takes one step, and reports whether there was one.
	work() bool
	// observe says that a bundle's health has changed.
	observe(h bundle.Header)
}

// agent is the real link, with workers that follow the real agent's order of steps.
type agent struct {
	process
	site *site
	disk *agentDisk
	link *link.Link
	// skew is how far off the agent's clock is.
	skew      time.Duration
	recovered bool

	mu      sync.Mutex
	pending map[inbox.Key]bool
}

func (a *agent) proc() *process { return &a.process }

func (a *agent) start() {
	w, skew := a.site.world, a.skew
	topics, err := transport.DefaultTopics().For(transport.Address{Source: a.site.source, Cluster: a.site.name})
	require.NoError(w.t, err)
	a.client, a.recovered, a.pending = w.broker.newClient(), false, map[inbox.Key]bool{}
	a.link, err = link.New(link.Config{
		Cluster: a.site.name, ClientID: a.site.name, Transport: a.client, Topics: topics, Store: a.disk,
		About:      heartbeat.About{Name: a.site.name, IntervalMillis: w.interval.Milliseconds()},
		OnAccepted: func(_ context.Context, spec bundle.Spec) { a.observe(spec.Header) },
		Now:        func() time.Time { return time.Now().Add(skew) }, Jitter: w.jitter, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(w.t, err)
	require.NoError(w.t, a.disk.Entries(func(entry inbox.Entry) { a.observe(entry.Spec.Header) }))
	a.process.start(a.link.Run, w)
}

func (a *agent) observe(h bundle.Header) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pending[inbox.KeyOf(h)] = true
}

func (a *agent) work() bool {
	defer synctest.Wait()
	if !a.recovered {
		var recorded []bundle.Header
		for _, name := range slices.Sorted(maps.Keys(a.site.spoke.records)) {
			recorded = append(recorded, a.site.spoke.records[name].header)
		}
		a.recovered = a.link.Recover(recorded) == nil
		return a.recovered
	}
	a.mu.Lock()
	keys := slices.Sorted(maps.Keys(a.pending))
	a.mu.Unlock()
	if len(keys) == 0 {
		return false
	}
	k := keys[a.site.world.random.IntN(len(keys))]
	done, err := a.step(k, a.disk.entry(k))
	if done && err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.pending, k)
	}
	return err == nil
}

func (a *agent) step(k inbox.Key, entry inbox.Entry) (done bool, _ error) {
	spoke, spec := a.site.spoke, entry.Spec
	store := func() error { return a.disk.write(func() { a.disk.entries[k] = entry }) }
	switch {
	case entry.Lost:
	case len(entry.Earlier) > 0:
		if entry.Earlier[0].IsDelete() {
			spoke.delete(entry.Earlier[0])
		} else {
			spoke.disown(entry.Earlier[0])
		}
		entry.Earlier = entry.Earlier[1:]
		return false, store()
	case spec.IsDelete():
		if !entry.Settled {
			spoke.delete(spec)
			entry.Settled = true
			return false, store()
		}
		a.link.Offer(deletedStatus(spec.Header))
	default:
		spoke.apply(spec)
		a.link.Offer(bundle.Status{Header: spec.Header, Work: spoke.records[spec.Name].status()})
		entry.Settled = true
		return true, store()
	}
	return true, nil
}
