// Package quota bounds how many events and bytes each cluster may send.
package quota

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A site that comes back reports on all its bundles at once.
	burstSeconds = 20
	// minBurstBytes has room for the largest event, in chunks and unpacked.
	minBurstBytes = 64 << 20
)

// MaxRate keeps a burst within 32 bits.
const MaxRate = 100_000_000

// Rates are per cluster and second. Zero is no limit.
type Rates struct{ Events, Bytes int }

// Quotas has a quota for each name that it is asked about, so the caller must bound the names.
type Quotas struct {
	rates  Rates
	byName sync.Map
}

// Quota is one cluster's.
type Quota struct{ events, bytes *rate.Limiter }

// New returns quotas that are full at first.
func New(rates Rates) *Quotas { return &Quotas{rates: rates} }

// Of returns a cluster's quota.
func (q *Quotas) Of(name string) *Quota {
	known, found := q.byName.Load(name)
	if !found {
		known, _ = q.byName.LoadOrStore(name, &Quota{newLimiter(q.rates.Events, 0), newLimiter(q.rates.Bytes, minBurstBytes)})
	}
	return known.(*Quota)
}

func newLimiter(perSecond, minBurst int) *rate.Limiter {
	if perSecond == 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(perSecond), max(perSecond*burstSeconds, minBurst))
}

// Forget is for a cluster that is gone.
func (q *Quotas) Forget(name string) { q.byName.Delete(name) }

// Allow takes an event from the quota, if that has room for it.
func (q *Quota) Allow(now time.Time, bytes int) bool {
	return q.events.AllowN(now, 1) && q.bytes.AllowN(now, bytes)
}

// Charge takes bytes that have already cost their work, and may leave a debt.
func (q *Quota) Charge(now time.Time, bytes int) { q.bytes.ReserveN(now, max(bytes, 0)) }

// Wait is Allow for a sender that can be held up.
func (q *Quota) Wait(ctx context.Context, bytes int) error {
	return errors.Join(q.events.Wait(ctx), q.bytes.WaitN(ctx, bytes))
}
