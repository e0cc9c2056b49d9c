package sim

import (
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/exchange"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/test/fixture"
)

const source = "hub"

var admin = store.Request{Actor: "admin"}

// world is one hub and its sites. Make it inside a synctest bubble.
type world struct {
	t        *testing.T
	random   *rand.Rand
	broker   *broker
	interval time.Duration
	began    time.Time
	// jitterBits changes only between steps, so it does not matter which goroutine asks first.
	jitterBits atomic.Uint64

	hub   process
	disk  *hubDisk
	store *store.Store
	sites []*site
	// restores counts those of the hub.
	restores int

	mu         sync.Mutex
	trace      []string
	violations []string
}

// site is a cluster, its agent and what the operator has asked of it.
type site struct {
	world *world
	name  string
	// source is empty for an agent that serves any.
	source string
	agent  worker
	spoke  *spoke
	*ledger
}

func newWorld(t *testing.T, seed uint64) *world {
	time.Sleep(time.Until(fixture.Time)) // A bubble's clock starts before the epoch of sequence IDs.
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), interval: time.Minute, began: time.Now(), disk: newHubDisk()}
	w.broker = &broker{seed: seed}
	t.Cleanup(func() {
		w.hub.kill(false)
		for _, s := range w.sites {
			s.agent.proc().kill(false)
		}
	})
	w.startHub()
	return w
}

func (w *world) jitter() float64 { return math.Float64frombits(w.jitterBits.Load()) }

func (w *world) startHub() {
	time.Sleep(time.Millisecond)
	var err error
	w.store, err = store.Open(w.t.Context(), w.disk, []byte("key"), source)
	require.NoError(w.t, err)
	topics, err := transport.DefaultTopics().For(transport.Address{Source: source})
	require.NoError(w.t, err)
	w.hub.client = w.broker.newClient()
	x, err := exchange.New(w.t.Context(), exchange.Config{
		Store: w.store, Transport: w.hub.client, Topics: topics, Jitter: w.jitter, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(w.t, err)
	w.hub.start(x.Run, w)
	w.hub.client.connect()
}

// addSite registers a cluster and makes its agent, which is not started.
func (w *world) addSite(stock bool, s sabotage) *site {
	site := &site{world: w, name: fmt.Sprint("edge", len(w.sites)+1), source: source}
	site.ledger = newLedger(site, !stock)
	site.spoke = &spoke{records: map[string]*record{}, witness: site.ledger}
	if site.agent = (&agent{site: site, disk: newAgentDisk(s)}); stock {
		site.agent = &stockAgent{site: site}
	}
	_, err := w.store.CreateCluster(w.t.Context(), admin, &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: site.name}})
	require.NoError(w.t, err)
	w.sites = append(w.sites, site)
	return site
}

// up starts and connects whatever of a site's agent is not.
func (s *site) up() *site {
	p := s.agent.proc()
	if !p.isRunning() {
		s.agent.start()
	}
	if !p.client.isUp() {
		p.client.connect()
	}
	return s
}

// pass lets time go by, with every agent that runs at work.
func (w *world) pass(d time.Duration) {
	for end := time.Now().Add(d); ; {
		for busy := true; busy; {
			busy = false
			w.broker.deliver()
			for _, s := range w.sites {
				busy = (s.agent.proc().isRunning() && s.agent.work()) || busy
			}
		}
		if !time.Now().Before(end) {
			return
		}
		time.Sleep(min(time.Until(end), time.Second))
	}
}

func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trace = append(w.trace, fmt.Sprintf("%7.1fs ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) violate(format string, args ...any) {
	w.note("VIOLATION: "+format, args...)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
}
