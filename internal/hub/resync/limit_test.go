package resync

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/spokewire/spokewire/internal/hub/store/storetest"
)

func TestRollCallsOfANewFleetHoldUpNoResync(t *testing.T) {
	s := storetest.New(t)
	synctest.Test(t, func(t *testing.T) {
		r, began := New(Config{Store: s.Store}), time.Now()
		defer r.tasks.ShutDown()
		for i := range 5 * perSecond {
			r.limited(task{fmt.Sprint("new-", i), callRoll})
		}
		r.limited(task{"edge", askSpecs})

		waited := map[taskKind]time.Duration{}
		for range 5*perSecond + 1 {
			next, _ := r.tasks.Get()
			waited[next.kind] = time.Since(began).Round(time.Second)
		}
		assert.Equal(t, map[taskKind]time.Duration{askSpecs: 0, callRoll: 4 * time.Second}, waited)
	})
}
