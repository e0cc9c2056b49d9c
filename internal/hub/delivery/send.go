package delivery

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

// hashesPerRequest keeps a status resync request below 128 KB, the smallest packet limit among cloud brokers.
const hashesPerRequest = 800

// sendNext sends one spec and queues the cluster again, so that clusters take turns.
func (d *Delivery) sendNext(ctx context.Context, t task, tasks taskQueue) error {
	if !d.Transport.Connected() {
		return transport.ErrOffline
	}
	d.mu.Lock()
	s := d.schedules[t.cluster]
	if s == nil {
		d.mu.Unlock()
		return nil
	}
	name, version, askAgain := s.next(time.Now())
	d.mu.Unlock()
	if name == "" {
		tasks.AddAfter(t, time.Until(askAgain))
		return nil
	}
	defer tasks.Add(t)

	message, size, err := d.dueMessage(ctx, t.cluster, name)
	// Recorded before the publish, so that a resync during it is not forgotten.
	d.mu.Lock()
	s.sent(name, version, size, time.Now(), rand.Float64())
	d.mu.Unlock()
	if err == nil && message != nil {
		err = d.publish(ctx, t.cluster, message)
		d.specsSent.WithLabelValues(result(err)).Inc()
	}
	if err != nil {
		return fmt.Errorf("bundle %s v%d: %w", name, version, err)
	}
	return nil
}

// dueMessage returns nil if the bundle has been acknowledged meanwhile.
func (d *Delivery) dueMessage(ctx context.Context, cluster, name string) (message codec.Message, size int, err error) {
	spec, first, err := d.Store.DueSpec(ctx, cluster, name)
	if err != nil || spec == nil {
		return nil, 0, err
	}
	for _, m := range spec.Work.Workload.Manifests {
		size += len(m.Raw)
	}
	if first {
		return codec.Spec{Spec: *spec, Action: codec.Create}, size, nil
	}
	return codec.Spec{Spec: *spec}, size, nil
}

func result(err error) string {
	switch {
	case err == nil:
		return "sent"
	case errors.Is(err, transport.ErrTooLarge):
		return "too_large"
	}
	return "failed"
}

// askForStatuses tells an agent which statuses the hub has. It answers where its own differ.
func (d *Delivery) askForStatuses(ctx context.Context, cluster string) error {
	bundles, err := d.Store.ClusterBundles(ctx, cluster)
	if err != nil {
		return err
	}
	known := make([]codec.KnownStatus, len(bundles))
	for i, b := range bundles {
		known[i] = codec.KnownStatus{ID: b.ID, Hash: b.Report.Hash}
	}
	for part := range slices.Chunk(known, hashesPerRequest) {
		if err := d.publish(ctx, cluster, codec.StatusResync{Source: d.Store.Source(), Cluster: cluster, Time: time.Now(), Known: part}); err != nil {
			return fmt.Errorf("status resync: %w", err)
		}
	}
	return nil
}

func (d *Delivery) publish(ctx context.Context, cluster string, message codec.Message) error {
	topic, err := transport.TopicFor(d.Topics.SourceEvents, transport.Address{Source: d.Store.Source(), Cluster: cluster})
	if err != nil {
		return err
	}
	e, err := codec.Encode(message)
	if err != nil {
		return err
	}
	return d.Transport.Publish(ctx, topic, e)
}
