// Package link is an agent's side of the protocol: it admits specs into durable state,
// publishes the newest status of each bundle, sends heartbeats and asks for what it lacks.
//
// It knows no cluster, so the agent and the simulation both run it.
package link

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/spokewire/spokewire/internal/agent/identity"
	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/envelope"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/transport"
)

// specQueueLength is also the most specs in one commit. When the queue is full, the transport waits.
const specQueueLength = 256

// Store is what a link keeps across restarts. A write is durable when it returns, and whole or not at all.
type Store interface {
	Load() (Saved, error)
	Entries(visit func(inbox.Entry)) error
	// ChangeEntries calls change for each key in turn. Nil stands for no entry, and for no change.
	ChangeEntries(keys []inbox.Key, change func(i int, held *inbox.Entry) *inbox.Entry) error
	SaveStatuses([]bundle.Status) error
	SaveSequence(reserved int64) error
	SaveHubs(sources []string) error
}

// Saved is what the Save methods of a [Store] were last given.
type Saved struct {
	Statuses []bundle.Status
	// Sequence is above every sequence ID that was used.
	Sequence int64
	// Hubs has the sources that are Spokewire's.
	Hubs []string
}

// Config is what a Link needs.
type Config struct {
	Cluster, ClientID string
	Transport         transport.Transport
	// Identity is nil for an agent without keys, which obeys whatever the broker brings.
	Identity *identity.Identity
	// Topics has the cluster filled in.
	Topics transport.Topics
	Store  Store
	About  heartbeat.About
	// OnAccepted is called with what is held once a new spec is durable.
	OnAccepted func(context.Context, bundle.Spec)
	// Observer may be nil.
	Observer Observer
	// Now is the wall clock, which may step. Timers do not go by it.
	Now func() time.Time
	// Jitter returns a number in [0, 1).
	Jitter  func() float64
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Link connects one cluster to its sources.
type Link struct {
	Config
	outbox       *outbox
	specs        chan *arrival
	specsSeen    *prometheus.CounterVec
	statusesSent prometheus.Counter

	// admitting keeps a change of an entry together with what the outbox is told of it.
	admitting sync.Mutex
	// heldIDs has a stored entry, of any source, for every resource ID. admitting guards it.
	heldIDs map[string]inbox.Key

	mu       sync.Mutex
	contacts contacts
	session  heartbeat.Session

	// floor is the highest sequence ID that a hub has said it has.
	floor atomic.Int64
	// Only the sender touches these. No ID above reserved has been used.
	sequence, reserved int64
}

// New reads the store. Call Run next.
func New(config Config) (*Link, error) {
	saved, err := config.Store.Load()
	if err != nil {
		return nil, err
	}
	if config.Observer == nil {
		config.Observer = unobserved{}
	}
	const runLength = 8
	l := &Link{
		Config: config, outbox: newOutbox(), specs: make(chan *arrival, specQueueLength), heldIDs: map[string]inbox.Key{},
		session: heartbeat.Session{Run: rand.String(runLength)}, sequence: saved.Sequence, reserved: saved.Sequence,
	}
	if l.Identity != nil {
		saved.Hubs = append(saved.Hubs, l.Identity.Grant().Source)
	}
	l.contacts = newContacts(transport.AddressOf(l.Topics.AgentEvents).Source, saved.Hubs, l.About.Interval(), l.Jitter)
	l.Transport = envelope.Wrap(config.Transport, func(topic string) bool { return l.isHub(transport.AddressOf(topic).Source) })
	if l.Identity != nil {
		l.Transport = l.Identity.Guard(l.Transport, l.Topics, l.Logger, l.Metrics)
	}
	l.registerMetrics()

	for _, s := range saved.Statuses {
		err = cmp.Or(err, l.outbox.restore(s))
	}
	entriesErr := l.Store.Entries(func(entry inbox.Entry) {
		if l.heldIDs[entry.Spec.ID] = inbox.KeyOf(entry.Spec.Header); entry.Lost {
			err = cmp.Or(err, l.outbox.restore(lostStatus(entry)))
		}
	})
	return l, errors.Join(err, entriesErr)
}

func (l *Link) registerMetrics() {
	metrics := promauto.With(l.Metrics)
	l.specsSeen = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "spokewire_agent_specs_total", Help: "Events from sources, by what the agent made of them.",
	}, []string{"verdict"})
	l.statusesSent = metrics.NewCounter(prometheus.CounterOpts{Name: "spokewire_agent_statuses_sent_total", Help: "Statuses that the broker took."})
	for _, v := range []inbox.Verdict{inbox.Accepted, inbox.Duplicate, inbox.Stale, inbox.AfterDelete, inbox.Diverged, inbox.Malformed} {
		l.specsSeen.WithLabelValues(string(v))
	}
}

// Run works until ctx ends. Stopping at any point is safe.
func (l *Link) Run(ctx context.Context) error {
	filters := slices.DeleteFunc([]string{l.Topics.SourceEvents, l.Topics.SourceBroadcast}, func(filter string) bool { return filter == "" })
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		return l.Transport.Run(ctx, transport.Subscription{
			Filters: filters, OnMessage: l.receive, Will: l.will, OnDisconnect: l.Observer.Disconnected,
			OnConnect: func() {
				l.Observer.Connected()
				l.contact((*contacts).connected)
			},
		})
	})
	g.Go(func() error { return l.admitSpecs(ctx) })
	g.Go(func() error { return l.send(ctx) })
	return g.Wait()
}

// Current returns the newest status of a bundle, or the zero value.
func (l *Link) Current(k inbox.Key) bundle.Status { return l.outbox.current(k) }

// Offer sends a status if it says something new.
func (l *Link) Offer(s bundle.Status) {
	if l.outbox.offer(s) {
		l.Observer.Reported(s)
	}
}

// SetKubernetesVersion tells the hubs if the version is new.
func (l *Link) SetKubernetesVersion(version string) {
	l.contact(func(c *contacts, now time.Time) {
		if version = heartbeat.Fit(version); version != l.About.KubernetesVersion {
			l.About.KubernetesVersion = version
			c.announce(now)
		}
	})
}

// Recover takes the versions that the cluster records, and asks for the specs of those that the state lacks.
func (l *Link) Recover(recorded []bundle.Header) error {
	if only := transport.AddressOf(l.Topics.SourceEvents).Source; only != "" {
		recorded = slices.DeleteFunc(slices.Clone(recorded), func(h bundle.Header) bool { return h.Source != only })
	}
	keys := make([]inbox.Key, len(recorded))
	for i, h := range recorded {
		keys[i] = inbox.KeyOf(h)
	}
	l.admitting.Lock()
	defer l.admitting.Unlock()
	var lost, overtaken []inbox.Entry
	err := l.Store.ChangeEntries(keys, func(i int, held *inbox.Entry) *inbox.Entry {
		entry := inbox.Recover(held, recorded[i])
		if entry != nil && entry.Lost {
			if lost = append(lost, *entry); held != nil {
				overtaken = append(overtaken, *entry)
			}
		}
		return entry
	})
	if err != nil || len(lost) == 0 {
		return err
	}
	l.Logger.Warn("the state lacks bundles that are on the cluster; they keep running, and their sources are asked for them", "bundles", len(lost))
	for _, entry := range lost {
		l.heldIDs[entry.Spec.ID] = inbox.KeyOf(entry.Spec.Header)
		l.Observer.Recovered(entry.Spec.Header)
		err = cmp.Or(err, l.outbox.restore(lostStatus(entry)))
	}
	for _, entry := range overtaken { // The older version may just have been reported as received.
		l.outbox.answer(entry)
	}
	l.contact((*contacts).connected)
	return err
}

// contact changes what is due to the sources, and wakes the sender.
func (l *Link) contact(change func(*contacts, time.Time)) {
	l.mu.Lock()
	change(&l.contacts, time.Now())
	l.mu.Unlock()
	l.outbox.edit(func() {})
}

func (l *Link) isHub(source string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.contacts.hubs[source] != nil
}
