package store_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/internal/quickjson"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/test/fixture"
)

func TestAReportThatIsEncodedOnceIsStoredLikeAnyOther(t *testing.T) {
	s := storetest.New(t)
	for _, text := range []string{
		`{}`,
		`{"conditions": [], "resourceStatus": {"manifests": []}}`,
		`{"conditions": [{"type": "Applied", "message": "\"status\":{\"resourceStatus\":{}} <\ud800` + "\xff" + `>", "lastTransitionTime": "0001-01-01T00:00:00.5Z"}]}`,
		`{"resourceStatus": {"manifests": [{"conditions": [{"lastTransitionTime": "2026-03-01T12:00:00.9+02:00"}]}, {"conditions": []}, {}]}}`,
	} {
		var status bundle.Status
		require.NoError(t, quickjson.Unmarshal([]byte(text), &status.Work))
		report, err := store.NewReport(status)
		require.NoError(t, err)
		hash, err := codec.StatusHash(status.Work)
		require.NoError(t, err)
		assert.Equal(t, hash, report.Hash)

		s.Put("shop", `manifestConfigs: [{resourceIdentifier: {resource: configmaps, name: '"status":{"resourceStatus":{}}'}}]`, hash+string(rune('a'+len(text)%26)))
		asAgent(t, s, func(tx *store.Tx, b *store.Bundle) error { return tx.RecordStatus(b, report) })
		asAgent(t, s, receive)
		audit, err := s.Verify(t.Context())
		require.NoError(t, err)
		assert.Empty(t, slices.Concat(audit.Damage.First, audit.Mismatches.First), text)
	}
}

func TestADecodedBundleKeepsNothingOfATransactionThatFailed(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", "deleteOption: {propagationPolicy: Orphan}", "1")
	s.Put("shop", "", "2")
	require.EqualValues(t, 1, s.Due("shop"))

	errLate := errors.New("a later event has failed")
	require.ErrorIs(t, s.Transact(t.Context(), store.Request{}, func(tx *store.Tx) error {
		b, err := tx.BundleByID(fixture.Cluster, bundle.ResourceID(fixture.Source, fixture.Cluster, "shop"))
		require.NoError(t, err)
		return errors.Join(receive(tx, b), errLate)
	}), errLate)
	assert.EqualValues(t, 1, s.Due("shop"))

	// Nor does it keep what one reader has made of its copy.
	asAgent(t, s, func(_ *store.Tx, b *store.Bundle) error {
		b.Earlier[0].Version, b.Report.Status = 7, workv1.ManifestWorkStatus{}
		return nil
	})
	assert.EqualValues(t, 1, s.Due("shop"))
	asAgent(t, s, receive)
	assert.EqualValues(t, 2, s.Due("shop"))
}
