package hub

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"

	"github.com/spokewire/spokewire/internal/process"
)

// newMetrics returns the registry of the process, and a gatherer that adds the present term's.
func (h *hub) newMetrics() (*prometheus.Registry, prometheus.Gatherer) {
	registry := process.NewRegistry()
	indicate := func(name, help string, yes func() bool) {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return process.Indicator(yes()) })
	}
	indicate("spokewire_hub_broker_connected", "1 while the hub is subscribed at its broker.", h.isOnline)
	indicate("spokewire_hub_leader", "1 while this replica runs delivery, ingest and rollouts.", func() bool { return h.term.Load() != nil })
	if shared := h.data.shared; shared != nil {
		indicate("spokewire_hub_database_connected", "1 while this replica reaches PostgreSQL.", func() bool { return shared.Available() == nil })
	}
	return registry, prometheus.Gatherers{registry, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		if t := h.term.Load(); t != nil {
			return t.metrics.Gather()
		}
		return nil, nil
	})}
}
