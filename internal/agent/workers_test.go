package agent

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// runJobs returns when the last job started, and the most that ran at once. The clock is synctest's.
func runJobs(t *testing.T, n int, duration func(i int) time.Duration) (lastStart time.Duration, most int) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		begin, running, i := time.Now(), 0, 0
		count := func(by int) {
			mu.Lock()
			defer mu.Unlock()
			if running += by; by > 0 {
				lastStart, most = time.Since(begin), max(most, running)
			}
		}
		work(t.Context(), func() (func(), bool) {
			i++
			takes := duration(i)
			return func() {
				count(1)
				<-time.After(takes)
				count(-1)
			}, i <= n
		})
	})
	return lastStart, most
}

func TestJobsThatHangHoldUpNoOthers(t *testing.T) {
	lastStart, _ := runJobs(t, 100, func(int) time.Duration { return time.Hour })
	assert.Less(t, lastStart, time.Second)
	_, most := runJobs(t, 2*maxRunning, func(int) time.Duration { return time.Hour })
	assert.Equal(t, maxRunning, most)
}

func TestABusyServerGetsNoMoreLoad(t *testing.T) {
	_, most := runJobs(t, 1000, func(i int) time.Duration { return time.Duration(20+i%50*4) * time.Millisecond })
	assert.Equal(t, workers, most)
}
