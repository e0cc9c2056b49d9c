package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/test/fixture"
)

func TestARollbackAppendsAVersion(t *testing.T) {
	s := storetest.New(t)
	rollBack := func(to, wantTo int32, wantVersion int64, wantValue string) {
		t.Helper()
		before := s.Events()
		result, err := s.Rollback(t.Context(), storetest.Admin, fixture.Cluster, "shop", to)
		require.NoError(t, err)
		assert.Equal(t, wantTo, result.To)
		assert.Equal(t, wantVersion, get(t, s).Generation)
		assert.Contains(t, string(get(t, s).Spec.Workload.Manifests[0].Raw), wantValue)
		assert.Equal(t, before, s.Events()[:len(before)])
		assert.Equal(t, result.Changed, len(s.Events()) > len(before))
	}
	refused := func(to int32, cause string) {
		t.Helper()
		_, err := s.Rollback(t.Context(), storetest.Admin, fixture.Cluster, "shop", to)
		require.ErrorContains(t, err, cause)
	}
	refused(0, "has never had a bundle")
	s.Put("shop", "", "one")
	refused(0, "no version before 1")
	s.Put("shop", fixture.Orphan, "two")
	s.Put("shop", "", "three")
	refused(9, "has no version 9")

	rollBack(0, 2, 4, "two")
	assert.NotNil(t, get(t, s).Spec.DeleteOption, "the options come back too")
	rollBack(0, 3, 5, "three")
	rollBack(3, 3, 5, "three")
	rollBack(1, 1, 6, "one")

	diverge(t, s, 8)
	_, err := s.Overrule(t.Context(), storetest.Admin, fixture.Cluster, "shop", store.Preconditions{})
	require.NoError(t, err)
	overruled := get(t, s).Generation
	rollBack(0, 5, overruled+1, "three") // Past the versions with the same content.

	s.Delete("shop")
	refused(0, "being deleted")
	asAgent(t, s, finishDelete)
	refused(int32(overruled)+2, "is a delete")
	rollBack(0, int32(overruled)+1, overruled+3, "three")
	refused(0, "before this content it was deleted")
}
