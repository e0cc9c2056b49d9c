package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

// stockLimitBytes is the size of manifests past which OCM's agent drops a spec, and says nothing.
const stockLimitBytes = 500 << 10

// sendNext sends one spec and queues the cluster again, so that clusters take turns.
func (d *Delivery) sendNext(ctx context.Context, cluster string) error {
	link := d.LinkOf(cluster)
	if !d.Downlink.Transport.Connected() || link == store.Offline {
		return transport.ErrOffline
	}
	d.mu.Lock()
	s := d.schedules[cluster]
	if s == nil {
		d.mu.Unlock()
		return nil
	}
	name, version, askAgain := s.next(time.Now())
	var waits, probe bool
	if name != "" {
		waits = s.awaitsBacklog(name, d.lag, time.Now())
	}
	if name != "" && !waits && link == store.Online {
		waits, probe = s.awaitsProbe(name, time.Now())
	}
	d.mu.Unlock()
	if name == "" {
		d.clusters.AddAfter(cluster, time.Until(askAgain))
		return nil
	}
	defer d.clusters.Add(cluster)
	if probe {
		d.Probe(cluster)
	}
	if waits {
		return nil
	}

	spec, size, err := d.dueSpec(ctx, cluster, name)
	// Recorded before the publish, so that a restart during it is not forgotten.
	d.mu.Lock()
	repeat := s.sent(name, version, size, time.Now(), d.Jitter())
	d.mu.Unlock()
	if err == nil && spec != nil {
		err = d.send(ctx, s, *spec, size, link, repeat)
		d.mu.Lock()
		s.left(name, time.Now())
		d.mu.Unlock()
	}
	if err != nil {
		return fmt.Errorf("bundle %s v%d: %w", name, version, err)
	}
	return nil
}

// dueSpec returns nil if the bundle has been acknowledged meanwhile.
func (d *Delivery) dueSpec(ctx context.Context, cluster, name string) (_ *codec.Spec, size int, _ error) {
	spec, first, err := d.Store.DueSpec(ctx, cluster, name)
	if err != nil || spec == nil {
		return nil, 0, err
	}
	for _, m := range spec.Work.Workload.Manifests {
		size += len(m.Raw)
	}
	if first {
		return &codec.Spec{Spec: *spec, Action: codec.Create}, size, nil
	}
	return &codec.Spec{Spec: *spec}, size, nil
}

func (d *Delivery) send(ctx context.Context, s *schedule, spec codec.Spec, size int, link store.Link, repeat bool) error {
	if spec.IsDelete() && !link.HasHeartbeat() && d.HoldsDelete(spec.Cluster, spec.ID) {
		d.OnRepeat(spec.Cluster, spec.ID)
		return nil
	}
	d.mu.Lock()
	times := s.toLog(spec.Name, spec.Version)
	d.mu.Unlock()
	if times > 0 {
		d.OnSend(ctx, spec.Header, times)
	}
	err := d.Downlink.Send(ctx, spec.Cluster, spec)
	d.specsSent.WithLabelValues(result(err)).Inc()
	unanswered := err == nil && repeat && !link.HasHeartbeat()
	if unanswered {
		d.OnRepeat(spec.Cluster, spec.ID)
	}
	var obstacle string
	switch {
	case errors.Is(err, transport.ErrTooLarge) && link.HasHeartbeat():
		obstacle = fmt.Sprintf("%s; raise the broker's limit", err)
	case errors.Is(err, transport.ErrTooLarge):
		obstacle = fmt.Sprintf("%s; split the bundle, raise the broker's limit or connect Spokewire's agent, which takes it in parts", err)
	case unanswered && link == store.NoHeartbeat && size > stockLimitBytes:
		obstacle = fmt.Sprintf("it has %d bytes of manifests, and OCM's agent ignores more than %d; split the bundle", size, stockLimitBytes)
	default:
		return err
	}
	d.Answered(spec.Cluster, spec.Name)
	d.Logger.Warn("bundle does not reach its cluster", "cluster", spec.Cluster, "bundle", spec.Name, "version", spec.Version, "cause", obstacle)
	return d.Store.RecordObstacle(ctx, store.Request{Actor: "hub"}, spec.Cluster, spec.Name, spec.Version,
		fmt.Sprintf("version %d does not reach the cluster: %s", spec.Version, obstacle))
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
