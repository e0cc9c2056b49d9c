package gate

import (
	"context"
	"errors"
	"sync"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/spokewire/spokewire/internal/hub/downlink"
	"github.com/spokewire/spokewire/internal/trust"
	"github.com/spokewire/spokewire/pkg/transport"
)

// renewals publishes for the transport's handler, which may not. An agent repeats what gets lost.
type renewals struct {
	gate   *Gate
	topics transport.Topics
	queue  *downlink.Queue[string]
	// requests has each cluster's newest. One that is queued without is prompted.
	requests sync.Map
}

// start returns the loop that works the queue off.
func (r *renewals) start(ctx context.Context) func() error {
	r.queue = downlink.NewQueue[string]()
	return func() error {
		r.queue.Work(ctx, func(cluster string) {
			if err := r.send(ctx, cluster); err != nil && ctx.Err() == nil && !errors.Is(err, transport.ErrOffline) {
				r.gate.Logger.Warn("credentials not renewed", "cluster", cluster, "error", err)
			}
		})
		return nil
	}
}

func (r *renewals) prompt(cluster string) { r.queue.Add(cluster) }

func (r *renewals) answer(cluster string, signed event.Event) {
	r.requests.Store(cluster, signed)
	r.queue.Add(cluster)
}

func (r *renewals) send(ctx context.Context, cluster string) error {
	g, source := r.gate, r.gate.Store.Source()
	topic, err := transport.TopicFor(r.topics.SourceEvents, transport.Address{Source: source, Cluster: cluster})
	if err != nil {
		return err
	}
	if request, asked := r.requests.LoadAndDelete(cluster); asked {
		signed, err := g.Office.Renew(ctx, cluster, request.(event.Event))
		if err != nil {
			return err
		}
		return g.Transport.Publish(ctx, topic, signed)
	}
	prompt, err := trust.NewEvent(trust.PromptType, source, struct{}{})
	if err != nil {
		return err
	}
	return g.Publish(ctx, topic, prompt)
}
