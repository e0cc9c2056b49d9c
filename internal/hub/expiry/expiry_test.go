package expiry_test

import (
	"context"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/hub/expiry"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// hub runs on a bubble's clock, and has the bundle "shop".
type hub struct {
	storetest.Store
	t    *testing.T
	stop func()
}

func ttl(seconds int64) string {
	return fmt.Sprintf("deleteOption: {ttlSecondsAfterFinished: %d}", seconds)
}

func (h *hub) start() {
	h.stop = testenv.Background(h.t, func(ctx context.Context) error { return expiry.Run(ctx, h.Store.Store, testenv.Logger(h.t)) })
}

func (h *hub) report(complete metav1.ConditionStatus, version int32, at time.Time, others ...metav1.Condition) {
	h.t.Helper()
	require.NoError(h.t, h.Transact(h.t.Context(), store.Request{}, func(tx *store.Tx) error {
		b, err := tx.BundleByID(fixture.Cluster, bundle.ResourceID(fixture.Source, fixture.Cluster, "shop"))
		require.NoError(h.t, err)
		return tx.RecordStatus(b, store.Report{Version: version, Status: workv1.ManifestWorkStatus{Conditions: append(others,
			metav1.Condition{Type: workv1.WorkComplete, Status: complete, ObservedGeneration: int64(version), LastTransitionTime: metav1.NewTime(at)},
		)}})
	}))
}

func (h *hub) completeNow() { h.report(metav1.ConditionTrue, 1, time.Now()) }

func (h *hub) deletedAfter(d time.Duration) bool {
	h.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	work, err := h.GetBundle(h.t.Context(), fixture.Cluster, "shop")
	require.NoError(h.t, err)
	return work.DeletionTimestamp != nil
}

func TestABundleGoesWhenItsTTLIsOver(t *testing.T) {
	const never = -1
	for name, tc := range map[string]struct {
		options string
		story   func(*hub)
		after   time.Duration
	}{
		"at once":                  {ttl(0), (*hub).completeNow, 0},
		"after the TTL":            {ttl(60), (*hub).completeNow, time.Minute},
		"never without one":        {"", (*hub).completeNow, never},
		"never with an endless":    {ttl(math.MaxInt64), (*hub).completeNow, never},
		"never while it runs":      {ttl(0), func(h *hub) { h.report(metav1.ConditionFalse, 1, time.Now()) }, never},
		"not before it was made":   {ttl(60), func(h *hub) { h.report(metav1.ConditionTrue, 1, time.Unix(1, 0)) }, time.Minute},
		"never once Complete goes": {ttl(60), func(h *hub) { h.completeNow(); h.deletedAfter(0); h.report(metav1.ConditionFalse, 1, time.Now()) }, never},
		"never on an old version":  {ttl(60), func(h *hub) { h.completeNow(); h.Put("shop", ttl(60), "2") }, never},
		"across a restart":         {ttl(60), func(h *hub) { h.completeNow(); h.stop(); time.Sleep(20 * time.Second); h.start() }, 40 * time.Second},
		"not before its version was": {ttl(60), func(h *hub) {
			finished := time.Now()
			time.Sleep(time.Hour)
			h.Put("shop", ttl(60), "2")
			h.report(metav1.ConditionTrue, 2, finished)
		}, time.Minute},
		"never while a change is held back": {ttl(0), func(h *hub) {
			h.report(metav1.ConditionTrue, 1, time.Now(), metav1.Condition{Type: bundle.ConditionHeldBack, Status: metav1.ConditionTrue})
		}, never},
		"never unless it is applied": {ttl(0), func(h *hub) {
			h.report(metav1.ConditionTrue, 1, time.Now(), metav1.Condition{Type: workv1.WorkApplied, Status: metav1.ConditionFalse})
		}, never},
		"after a TTL that was raised": {ttl(60), func(h *hub) {
			h.completeNow()
			h.deletedAfter(0)
			h.Put("shop", ttl(120), "1")
			h.report(metav1.ConditionTrue, 2, time.Now())
		}, 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := &hub{Store: storetest.New(t), t: t}
				h.Put("shop", tc.options, "1")
				h.start()
				if tc.story(h); tc.after == never {
					assert.False(t, h.deletedAfter(24*time.Hour))
					return
				}
				if tc.after > 0 {
					assert.False(t, h.deletedAfter(tc.after-time.Second))
				}
				assert.True(t, h.deletedAfter(min(tc.after, time.Second)))
				events := h.Events()
				assert.Equal(t, "hub:ttl", events[len(events)-1].Actor)
			})
		})
	}
}
