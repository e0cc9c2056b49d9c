package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/spokewire/spokewire/test/testenv"
)

// BenchmarkIdleLink counts the bytes that a site with 100 bundles sends and receives at its socket, TLS
// included, over a whole number of heartbeats. It scales them to a day.
func BenchmarkIdleLink(b *testing.B) {
	s := newSite(b).startHub("")
	proxy := s.behindProxy("")
	s.startAgent().configMapBundles(100)
	s.awaitQuiet()
	before := proxy.Bytes()
	idle(b, 3*time.Minute)
	b.ReportMetric(float64(proxy.Bytes()-before)/1e6*24/b.Elapsed().Hours(), "MB/day")
}

// BenchmarkCatchUp makes an edit during an outage, and times it from the end of that until it is applied.
// Each kind of outage has a site of its own, and they run side by side.
func BenchmarkCatchUp(b *testing.B) {
	const outage = 55 * time.Second
	stalled := newSite(b).startHub("")
	proxy := stalled.behindProxy("")
	killed := newSite(b)
	killed.startHub(killed.startMosquitto())
	sites := map[string]*site{"black-hole-s": stalled.startAgent(), "broker-down-s": killed.startAgent()}
	for _, s := range sites {
		s.applyAndWait(s.ConfigMap("a", "1"))
	}

	proxy.Stall()
	proxy.Strand()
	killed.mosquitto.Kill()
	for _, s := range sites {
		s.apply("", s.ConfigMap("a", "2"))
	}
	idle(b, outage)
	proxy.Resume()
	killed.start(killed.mosquitto.Process)
	ended := time.Now()
	testenv.Eventually(b, func(c *assert.CollectT) {
		for unit, s := range sites {
			if s.metric(s.agent, passesOK) > 1 {
				b.ReportMetric(time.Since(ended).Seconds(), unit)
				delete(sites, unit)
			}
		}
		assert.Empty(c, sites)
	})
}
