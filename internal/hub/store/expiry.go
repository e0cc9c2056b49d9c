package store

import (
	"bytes"
	"context"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// longestTTL keeps a deadline from overflowing into the past.
const longestTTL = 100 * 365 * 24 * time.Hour

// Expiry says when a bundle's ttlSecondsAfterFinished is over. At is zero if it is not running.
type Expiry struct {
	Cluster, Name string
	At            time.Time
}

func (b *Bundle) expiry() Expiry {
	e := Expiry{Cluster: b.Cluster, Name: b.Name}
	conditions := b.Report.Status.Conditions
	option, complete := b.Current.Options.DeleteOption, meta.FindStatusCondition(conditions, workv1.WorkComplete)
	switch {
	case !b.Exists, b.Current.Delete, b.Diverged != nil:
	case option == nil, option.TTLSecondsAfterFinished == nil, *option.TTLSecondsAfterFinished < 0:
	case complete == nil, complete.Status != metav1.ConditionTrue, complete.ObservedGeneration != int64(b.Current.Version):
	case meta.IsStatusConditionFalse(conditions, workv1.WorkApplied), meta.IsStatusConditionTrue(conditions, bundle.ConditionHeldBack):
		// What has finished is not this version.
	default:
		since := complete.LastTransitionTime.Time
		if since.Before(b.Current.Time) {
			since = b.Current.Time
		}
		e.At = since.Add(time.Duration(min(*option.TTLSecondsAfterFinished, int64(longestTTL/time.Second))) * time.Second)
	}
	return e
}

func appendRunning(running []Expiry, b *Bundle) []Expiry {
	if e := b.expiry(); !e.At.IsZero() {
		return append(running, e)
	}
	return running
}

func (v view) allExpiries() (running []Expiry, _ error) {
	clusters, err := loadAll[cluster](v, clustersTable, "")
	if err != nil {
		return nil, err
	}
	for _, c := range clusters { // One at a time, to bound the memory.
		bundles, err := v.Bundles(c.Name)
		if err != nil {
			return nil, err
		}
		for _, b := range bundles {
			running = appendRunning(running, b)
		}
	}
	return running, nil
}

// expiriesSince returns the TTLs that the next events may have started.
func (v view) expiriesSince(after int64) (running []Expiry, next int64, _ error) {
	events, err := v.reader.Events(after, eventsPerRead)
	if next = after; err != nil {
		return nil, 0, err
	}
	complete := []byte(strconv.Quote(workv1.WorkComplete))
	for _, e := range events {
		if e.Type == HubRebuilt {
			return nil, 0, errRebuilt
		}
		// Only a status starts a TTL, and few are worth decoding.
		if next = e.Seq; e.Type != BundleReported || !bytes.Contains(e.Data, complete) {
			continue
		}
		b, err := v.bundle(splitKey(strings.TrimPrefix(e.Stream, bundleStream)))
		if err != nil {
			return nil, 0, err
		}
		running = appendRunning(running, b)
	}
	return running, next, nil
}

// Expire starts a bundle's delete if its TTL is over. Otherwise it returns when that will be, or zero.
func (s *Store) Expire(ctx context.Context, r Request, cluster, name string) (expired bool, at time.Time, _ error) {
	err := s.Transact(ctx, r, func(tx *Tx) error {
		b, err := tx.bundle(cluster, name)
		if at = b.expiry().At; err != nil || at.IsZero() || at.After(tx.now) {
			return err
		}
		err = tx.startDelete(b)
		expired, at = true, time.Time{}
		return err
	})
	return expired && err == nil, at, err
}
