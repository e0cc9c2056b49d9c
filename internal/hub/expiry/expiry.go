// Package expiry deletes bundles that have been Complete for their ttlSecondsAfterFinished.
//
// Only timers live here. The store decides in the transaction that deletes, so a
// restart loses nothing and a timer that is out of date does nothing.
package expiry

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/spokewire/spokewire/internal/hub/store"
)

const (
	// actor is who the log names for such a delete.
	actor      = "hub:ttl"
	retryAfter = 5 * time.Second
)

type bundleName struct{ cluster, name string }

type timers = workqueue.TypedDelayingInterface[bundleName]

// Run works until ctx ends. It fails only if the store cannot be read.
func Run(ctx context.Context, s *store.Store, logger *slog.Logger) error {
	var deleting sync.WaitGroup
	defer deleting.Wait()
	due := workqueue.NewTypedDelayingQueue[bundleName]()
	defer due.ShutDown()
	deleting.Go(func() { expire(ctx, s, due, logger) })
	err := s.FollowExpiries(ctx, func(running []store.Expiry) {
		for _, e := range running {
			due.AddAfter(bundleName{e.Cluster, e.Name}, time.Until(e.At))
		}
	})
	if ctx.Err() == nil {
		return fmt.Errorf("expiry: %w", err)
	}
	return nil
}

func expire(ctx context.Context, s *store.Store, due timers, logger *slog.Logger) {
	for b, stopped := due.Get(); !stopped && ctx.Err() == nil; b, stopped = due.Get() {
		log := logger.With("cluster", b.cluster, "bundle", b.name)
		switch expired, at, err := s.Expire(ctx, store.Request{Actor: actor}, b.cluster, b.name); {
		case expired:
			log.Info("bundle is being deleted: its ttlSecondsAfterFinished is over")
		case err != nil && ctx.Err() == nil:
			log.Error("cannot delete a finished bundle; trying again", "error", err)
			due.AddAfter(b, retryAfter)
		case !at.IsZero():
			due.AddAfter(b, time.Until(at))
		}
		due.Done(b)
	}
}
