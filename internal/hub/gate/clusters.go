package gate

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/hub/store"
)

// clusters spares each event a read of the store.
type clusters struct {
	ctx   context.Context
	store *store.Store

	mu    sync.Mutex
	known map[string]store.Registration
	// stale has the registered clusters that must be read again.
	stale map[string]bool
	// changes keeps a read that a change has overtaken from being kept.
	changes uint64
}

func newClusters(ctx context.Context, s *store.Store) (*clusters, error) {
	c := &clusters{ctx: ctx, store: s, known: map[string]store.Registration{}, stale: map[string]bool{}}
	s.OnCluster(c.outdate, store.ClusterCreated, store.ClusterDeleted, store.ClusterAwaited, store.ClusterEnrolled, store.ClusterRenewed, store.ClusterRevoked)
	all, err := s.Registrations(ctx)
	for _, r := range all {
		c.known[r.Cluster] = r
	}
	return c, err
}

func (c *clusters) outdate(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.known, name) // Nothing may ever ask again about one that is gone.
	c.stale[name] = true
	c.changes++
}

// get returns the zero value for a cluster that is not registered.
func (c *clusters) get(name string) (store.Registration, error) {
	c.mu.Lock()
	r, isStale := c.known[name], c.stale[name]
	c.mu.Unlock()
	if isStale {
		return c.read(name)
	}
	return r, nil
}

func (c *clusters) read(name string) (store.Registration, error) {
	c.mu.Lock()
	before := c.changes
	c.mu.Unlock()
	r, err := c.store.Registration(c.ctx, name)
	if err != nil && !apierrors.IsNotFound(err) {
		return r, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changes == before && c.stale[name] {
		delete(c.stale, name)
		if r.ID != "" {
			c.known[name] = r
		}
	}
	return r, nil
}

// expiring counts those that have used half of the time that they had for a renewal.
func (c *clusters) expiring() (count float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.known {
		if v := r.Current(); !v.Expires.IsZero() && time.Until(v.Expires) < v.Expires.Sub(v.RenewAt)/2 {
			count++
		}
	}
	return count
}
