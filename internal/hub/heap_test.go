package hub

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyASmallHeapMayMoreThanDouble(t *testing.T) {
	for inUse, want := range map[uint64]int{0: 1200, 4 << 20: 1200, 16 << 20: 300, 48 << 20: 100, 8 << 30: 100} {
		assert.Equal(t, want, gcPercent(inUse), inUse)
	}
}
