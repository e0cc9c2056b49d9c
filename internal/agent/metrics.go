package agent

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/spokewire/spokewire/internal/process"
)

type metrics struct {
	passes  *prometheus.CounterVec
	repairs prometheus.Counter
}

func newMetrics(a *Agent) metrics {
	factory := promauto.With(a.Metrics)
	gauge := func(name, help string, value func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	gauge("spokewire_agent_broker_connected", "1 while the agent is subscribed at its broker.", func() float64 {
		return process.Indicator(a.Transport.Connected())
	})
	gauge("spokewire_agent_bundles", "Bundles that the agent holds.", func() float64 {
		a.mu.Lock()
		defer a.mu.Unlock()
		return float64(len(a.bundles))
	})

	return metrics{
		passes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "spokewire_agent_passes_total", Help: "Attempts to apply or delete a bundle, by result.",
		}, []string{"result"}),
		repairs: factory.NewCounter(prometheus.CounterOpts{
			Name: "spokewire_agent_drift_repairs_total", Help: "Objects that were put back after a change on the cluster.",
		}),
	}
}
