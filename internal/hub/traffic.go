package hub

import (
	"context"
	"io"

	"github.com/spokewire/spokewire/internal/recording"
)

// recordTraffic records the hub's topics at its broker until ctx ends, for one cluster or all.
// It writes nothing until it is subscribed, and a slow w costs only gaps in the recording.
func (h *hub) recordTraffic(ctx context.Context, w io.Writer, cluster string, showSecrets bool) error {
	return recording.Capture{NewClient: h.link.newClient, Topics: h.link.topics, Cluster: cluster, ShowSecrets: showSecrets}.Run(ctx, w)
}
