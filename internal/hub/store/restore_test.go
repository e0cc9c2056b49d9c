package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/hub/store"
)

func TestARestoreGoesOnFarAheadWhateverTheClockSays(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	next, err := store.SequenceAfterRestore(42, now)
	require.NoError(t, err)
	assert.Equal(t, now.UnixMicro(), next)

	head := now.UnixMicro() + 42
	for _, clock := range []time.Time{now, time.Unix(0, 0), now.AddDate(500, 0, 0)} {
		first, err := store.SequenceAfterRestore(head, clock)
		require.NoError(t, err)
		second, err := store.SequenceAfterRestore(head, clock)
		require.NoError(t, err)
		assert.NotEqual(t, first, second)
		assert.GreaterOrEqual(t, first, head+1<<32)
		assert.Less(t, first, int64(1<<52))
	}

	_, err = store.SequenceAfterRestore(1<<53-1, now)
	assert.ErrorContains(t, err, "too high")
}
