package agent

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
)

func TestRepairsSlowDownInAFightAndRecoverAfterIt(t *testing.T) {
	drift := &apply.Drift{Fields: []string{".spec.replicas"}, Managers: []string{"scaler"}}
	var c contest
	var pauses []string
	now := fixture.Time
	for range 100 {
		c = c.after(drift, now)
		pauses, now = append(pauses, c.nextRepair().Sub(now).String()), c.nextRepair()
	}
	assert.Equal(t, []string{"0s", "0s", "0s", "0s", "100ms", "200ms", "400ms"}, pauses[:7])
	assert.Equal(t, "30s", pauses[99])
	assert.Contains(t, c.describe(now), `manager "scaler" keeps changing .spec.replicas`)
	assert.Empty(t, c.after(nil, now).describe(now), "a repair that fails has its own condition")

	now = now.Add(calmAfter)
	assert.Empty(t, c.describe(now))
	assert.Equal(t, now, c.after(drift, now).nextRepair())
}

func TestOccasionalDriftIsNoFight(t *testing.T) {
	var c contest
	for minute := range time.Duration(100) {
		now := fixture.Time.Add(minute * time.Minute)
		c = c.after(&apply.Drift{Deleted: true}, now)
		assert.Empty(t, c.describe(now))
	}
}
