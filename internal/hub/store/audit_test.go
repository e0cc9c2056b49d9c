package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func report(t *testing.T, s storetest.Store, times int) {
	t.Helper()
	asAgent(t, s, func(tx *store.Tx, b *store.Bundle) (err error) {
		for i := 0; err == nil && i < times; i++ {
			next := b.Report.Sequence + 1
			err = tx.RecordStatus(b, store.Report{Version: b.Current.Version, Sequence: next, Hash: "hash", Status: fixture.Status("Applied", "status "+strconv.FormatInt(next, 10))})
		}
		return err
	})
}

func tamper(t *testing.T, s storetest.Store, change func(eventlog.Tx) error) {
	t.Helper()
	require.NoError(t, s.Log.Update(t.Context(), change))
}

// withBytes returns a copy of a store in whose file one text has become another.
func withBytes(t *testing.T, s storetest.Store, old, altered string) *store.Store {
	t.Helper()
	path := filepath.Join(t.TempDir(), "hub.db")
	_, err := s.Log.Backup(t.Context(), path)
	require.NoError(t, err)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(content), old)
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte(old), []byte(altered)), 0o600))
	return storetest.Open(t, path).Store
}

func TestVerifyNamesWhatIsDamagedAndRebuildRefusesIt(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", "", "first value") // Event 3.
	report(t, s, 12)
	s.Put("shop", "", "other value")

	damaged := map[string]*store.Store{
		"[event 4 fails its checksum event 13 fails its checksum event 14 fails its checksum event 15 fails its checksum]": withBytes(t, s, "status 1", "status 9"),
		"a manifest of event 3 (bundles/edge1/shop): blob":                                                                 withBytes(t, s, "first value", "wrong value"),
		"[event 5 is missing events 15 to 16 are missing]":                                                                 s.Store,
	}
	for _, seq := range []int64{5, 15, 16} {
		tamper(t, s, func(tx eventlog.Tx) error { return tx.Remove(seq) })
	}
	for want, s := range damaged {
		audit, err := s.Verify(t.Context())
		require.NoError(t, err)
		assert.Contains(t, fmt.Sprint(audit.Damage.First), want)
		_, err = s.Rebuild(t.Context(), storetest.Admin)
		require.ErrorContains(t, err, "left as they are")
	}
}

func TestRebuildRepairsEachKindOfMismatchAndWakesDelivery(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", "", "1")
	before := get(t, s)
	tamper(t, s, func(tx eventlog.Tx) error {
		return errors.Join(tx.Put("bundles", "edge1/shop", []byte("{broken")), tx.Delete("due", "edge1/shop"), tx.Put("clusters", "ghost", []byte("{}")))
	})
	_, err := s.GetBundle(t.Context(), fixture.Cluster, "shop")
	require.ErrorContains(t, err, "hub log rebuild")
	audit, err := s.Verify(t.Context())
	require.NoError(t, err)
	assert.Zero(t, audit.Damage.Count)
	assert.Equal(t, []string{
		"projection bundles: edge1/shop differs from a fresh fold", "projection due lacks edge1/shop", "projection clusters has ghost, which no event accounts for",
	}, audit.Mismatches.First)

	due := make(chan []store.Due, 8)
	testenv.Background(t, func(ctx context.Context) error { return s.FollowDue(ctx, func(rows []store.Due) { due <- rows }) })
	require.Empty(t, testenv.Receive(t, due))
	repaired, err := s.Rebuild(t.Context(), storetest.Admin)
	require.NoError(t, err)
	assert.Equal(t, 3, repaired)
	assert.Equal(t, before, get(t, s))
	var rows []store.Due
	for len(rows) == 0 {
		rows = testenv.Receive(t, due)
	}
	assert.Equal(t, []store.Due{{Cluster: fixture.Cluster, Name: "shop", Version: 1}}, rows)
}

func TestRetentionBoundsTheLogAndKeepsEveryVersion(t *testing.T) {
	s := storetest.New(t)
	var cursor int64
	for round := range 3 {
		s.Put("shop", "", strconv.Itoa(round))
		asAgent(t, s, receive)
		report(t, s, 300)
		now := get(t, s)
		removed, next, err := s.Compact(t.Context(), time.Now(), cursor)
		require.NoError(t, err)
		assert.Equal(t, 299+min(round, 1), removed)
		assert.Equal(t, now, get(t, s))
		// Besides these: two events of the start, one status, and the notes of the last compaction.
		assert.LessOrEqual(t, len(s.Events()), 2*(round+1)+5)
		cursor = next
	}
	events := s.Events()
	_, _, err := s.Compact(t.Context(), time.Now(), cursor)
	require.NoError(t, err)
	assert.Equal(t, events, s.Events(), "with nothing to remove, nothing is written")
	for version := range int32(3) {
		_, err := s.GetVersion(t.Context(), fixture.Cluster, "shop", version+1, false)
		require.NoError(t, err)
	}

	assert.True(t, apierrors.IsResourceExpired(s.CheckResumable(t.Context(), 3)))
	_, _, err = s.Changes(t.Context(), fleet, 3)
	assert.True(t, apierrors.IsResourceExpired(err), "a watch that has fallen behind would miss statuses")
	require.NoError(t, s.CheckResumable(t.Context(), events[len(events)-1].Seq))
	requireRebuilds(t, s)

	tamper(t, s, func(tx eventlog.Tx) error { return tx.Remove(4) })
	audit, err := s.Verify(t.Context())
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(audit.Damage.First), "and retention has removed", "a loss hides not even among what was compacted")
}

func TestAnUpgradedLogKeepsItsStatusesForOneWholePeriod(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", "", "1")
	report(t, s, 5)
	tamper(t, s, func(tx eventlog.Tx) error { return tx.Put("meta", "projections", []byte("2")) })
	beforeUpgrade := time.Now()
	upgraded, err := store.Open(t.Context(), s.Log, storetest.Key, "")
	require.NoError(t, err)

	removed, _, err := upgraded.Compact(t.Context(), beforeUpgrade, 0)
	require.NoError(t, err)
	assert.Zero(t, removed)
	removed, _, err = upgraded.Compact(t.Context(), time.Now(), 0)
	require.NoError(t, err)
	assert.Equal(t, 4, removed)
}

func TestAnAgentThatKeepsRestartingLeavesFewEvents(t *testing.T) {
	s := storetest.New(t)
	for range 20 {
		for _, link := range []store.Link{store.Online, store.NoHeartbeat, store.Online, store.Offline} {
			setLink(t, s, link)
		}
	}
	_, _, err := s.Compact(t.Context(), time.Now(), 0)
	require.NoError(t, err)
	assert.Len(t, s.Events(), 5, "the hub, the cluster, a connect, a disconnect and the compaction")
	requireRebuilds(t, s)
}

func TestALogWithoutItsFirstEventCanBeInspectedAndNotOpened(t *testing.T) {
	s := storetest.New(t)
	_, err := store.Inspect(t.Context(), s.Log, []byte("another"))
	require.ErrorIs(t, err, store.ErrWrongKey)
	tamper(t, s, func(tx eventlog.Tx) error { return tx.Remove(1) })
	_, err = store.Open(t.Context(), s.Log, storetest.Key, "")
	require.ErrorContains(t, err, "the first event is missing")
	inspected, err := store.Inspect(t.Context(), s.Log, storetest.Key)
	require.NoError(t, err)
	audit, err := inspected.Verify(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"event 1 is missing"}, audit.Damage.First)
}
