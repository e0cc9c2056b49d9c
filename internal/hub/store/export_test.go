package store

import (
	"strings"

	"github.com/spokewire/spokewire/internal/eventlog"
)

// Fold rebuilds one bundle from nothing but events.
func Fold(events []eventlog.Event, cluster, name string) (*Bundle, error) {
	b := &Bundle{object: object{Name: name}, Cluster: cluster}
	for _, e := range events {
		if strings.TrimPrefix(e.Stream, bundleStream) == bundleKey(cluster, name) {
			if err := b.fold(e); err != nil {
				return nil, err
			}
		}
	}
	return b, nil
}

// SummaryOf returns the summary of a cluster with one bundle.
func SummaryOf(b *Bundle) Summary { return b.summary() }
