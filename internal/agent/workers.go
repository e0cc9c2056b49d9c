package agent

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// workers is how many bundles are worked on at once, slow ones aside.
	workers = 16
	// A bundle is slow, and gives up its place, after slowAfter, or if none has finished for stalledAfter.
	slowAfter    = 2 * time.Second
	stalledAfter = 100 * time.Millisecond
	// maxRunning includes the slow ones.
	maxRunning = 256
)

// work runs each job that next returns, until there is none. Jobs that hang, as on a
// webhook, hold up no others, while a server that goes on finishing jobs gets no more load.
func work(ctx context.Context, next func() (job func(), ok bool)) {
	var running errgroup.Group
	running.SetLimit(maxRunning)
	places := make(chan struct{}, workers)
	for job, ok := next(); ok && ctx.Err() == nil; job, ok = next() {
		select {
		case places <- struct{}{}:
		case <-time.After(stalledAfter):
			places = make(chan struct{}, workers)
			places <- struct{}{}
		}
		taken := places
		running.Go(func() error {
			leave := sync.OnceFunc(func() { <-taken })
			defer time.AfterFunc(slowAfter, leave).Stop()
			defer leave()
			job()
			return nil
		})
	}
	_ = running.Wait() // No job returns an error.
}

func (a *Agent) applyBundles(ctx context.Context) error {
	if !a.awaitSpoke(ctx) {
		return nil
	}
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { a.followVersion(ctx) })
	calm := time.NewTimer(calmFor)
	defer calm.Stop()
	following.Go(func() { a.shrinkAfterBursts(ctx, calm.C) })
	defer context.AfterFunc(ctx, a.queue.ShutDown)()
	work(ctx, func() (func(), bool) {
		k, stopped := a.queue.Get()
		return func() {
			defer a.queue.Done(k)
			a.sync(ctx, k)
			calm.Reset(calmFor)
		}, !stopped
	})
	return nil
}
