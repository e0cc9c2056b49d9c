package store_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/test/fixture"
)

// reportConditions takes them as "TYPE=STATUS TYPE=STATUS".
func reportConditions(t *testing.T, s storetest.Store, conditions string) {
	t.Helper()
	asAgent(t, s, func(tx *store.Tx, b *store.Bundle) error {
		r := store.Report{Version: b.Current.Version, Sequence: b.Report.Sequence + 1, Hash: "hash"}
		for text := range strings.FieldsSeq(conditions) {
			kind, status, _ := strings.Cut(text, "=")
			r.Status.Conditions = append(r.Status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionStatus(status), ObservedGeneration: int64(r.Version)})
		}
		return errors.Join(tx.RecordReceived(b, r.Version), tx.RecordStatus(b, r))
	})
}

func bundleCounts(t *testing.T, s *store.Store) v1alpha1.BundleCounts {
	t.Helper()
	cluster, err := s.GetCluster(t.Context(), fixture.Cluster)
	require.NoError(t, err)
	return cluster.Status.Bundles
}

func TestABundleIsUnhealthyByTheStatusOfItsNewestVersion(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", "", "1")
	for conditions, unhealthy := range map[string]int{
		"Applied=True Available=True Healthy=True": 0,
		"Applied=True":                              0,
		"Applied=True Available=True":               0,
		"Applied=True Available=False":              1,
		"Applied=True Available=True Healthy=False": 1,
		"Applied=True Healthy=Unknown":              1,
		"Applied=True Healthy=True Contested=True":  1,
		"Applied=False Healthy=True":                1,
	} {
		reportConditions(t, s, conditions)
		assert.Equal(t, v1alpha1.BundleCounts{Total: 1, Unhealthy: unhealthy}, bundleCounts(t, s.Store), conditions)
	}

	reportConditions(t, s, "Applied=False")
	requireRebuilds(t, s)
	s.Put("shop", "", "2")
	assert.Equal(t, v1alpha1.BundleCounts{Total: 1, Behind: 1}, bundleCounts(t, s.Store), "the failure is of an earlier version")
}

// uncounted returns a log with one unhealthy bundle, whose projections are as an earlier release left them.
func uncounted(t *testing.T, version string) storetest.Store {
	t.Helper()
	s := storetest.New(t)
	s.Put("shop", "", "1")
	reportConditions(t, s, "Applied=False")
	tamper(t, s, func(tx eventlog.Tx) error {
		row, err := tx.Get("summaries", fixture.Cluster)
		require.Contains(t, string(row), `"unhealthy":1,`)
		return errors.Join(err, tx.Put("summaries", fixture.Cluster, bytes.Replace(row, []byte(`"unhealthy":1,`), nil, 1)), tx.Put("meta", "projections", []byte(version)))
	})
	return s
}

func reopen(t *testing.T, s storetest.Store) *store.Store {
	t.Helper()
	upgraded, err := store.Open(t.Context(), s.Log, storetest.Key, "")
	require.NoError(t, err)
	return upgraded
}

func TestAnUpgradeCountsUnhealthyBundlesAndLeavesRetentionInForce(t *testing.T) {
	s := uncounted(t, "3")
	events := s.Events()
	assert.Equal(t, 1, bundleCounts(t, reopen(t, s)).Unhealthy)
	assert.Equal(t, events, s.Events())
	requireRebuilds(t, s)
}

func TestAnUpgradeCountsUnhealthyBundlesInADamagedLog(t *testing.T) {
	for _, version := range []string{"2", "3"} {
		s := uncounted(t, version)
		tamper(t, s, func(tx eventlog.Tx) error { return tx.Remove(3) })
		assert.Equal(t, 1, bundleCounts(t, reopen(t, s)).Unhealthy, version)
	}
}

func TestAnUpgradeLeavesAnUnreadableRowToARebuild(t *testing.T) {
	s := uncounted(t, "3")
	tamper(t, s, func(tx eventlog.Tx) error { return tx.Put("bundles", "edge1/shop", []byte("{broken")) })
	upgraded := reopen(t, s)
	_, err := upgraded.Rebuild(t.Context(), storetest.Admin)
	require.NoError(t, err)
	assert.Equal(t, 1, bundleCounts(t, upgraded).Unhealthy)
}
