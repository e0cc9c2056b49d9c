package hub

import (
	"context"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/recording"
)

// recordTraffic records the hub's topics at its broker until ctx ends, for one cluster or all.
// It writes nothing until it is subscribed, and a slow w costs only gaps in the recording.
func (h *hub) recordTraffic(ctx context.Context, w io.Writer, cluster string, showSecrets bool) error {
	capture := recording.Capture{NewClient: h.link.newExternalClient, Topics: h.link.credentials.Topics, Cluster: cluster, ShowSecrets: showSecrets}
	if h.link.credentials.External {
		return capture.Run(ctx, w)
	}
	t := h.term.Load()
	if t == nil {
		return apierrors.NewServiceUnavailable("the embedded broker runs in the replica that leads, and this is another; record at the one whose spokewire_hub_leader is 1")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	capture.NewClient = t.newClient
	return capture.Run(ctx, w)
}
