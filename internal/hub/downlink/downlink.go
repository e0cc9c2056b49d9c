// Package downlink publishes to clusters, for the parts of a hub that have something to say to one.
package downlink

import (
	"context"
	"sync"

	"github.com/cloudevents/sdk-go/v2/event"
	"k8s.io/client-go/util/workqueue"

	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

// senders keep a broker with a long round trip busy.
const senders = 16

// Downlink is a hub's way to each cluster.
type Downlink struct {
	Transport transport.Transport
	Topics    transport.Topics
	Source    string
}

// Send publishes one of OCM's messages.
func (d Downlink) Send(ctx context.Context, cluster string, message codec.Message) error {
	e, err := codec.Encode(message)
	if err != nil {
		return err
	}
	return d.publish(ctx, cluster, e)
}

// Probe publishes a probe.
func (d Downlink) Probe(ctx context.Context, cluster string, probe heartbeat.Probe) error {
	return d.publish(ctx, cluster, heartbeat.Encode(d.Source, probe))
}

func (d Downlink) publish(ctx context.Context, cluster string, e event.Event) error {
	topic, err := transport.TopicFor(d.Topics.SourceEvents, transport.Address{Source: d.Source, Cluster: cluster})
	if err != nil {
		return err
	}
	return d.Transport.Publish(ctx, topic, e)
}

// Queue holds each task once, however often it is added.
type Queue[T comparable] struct {
	workqueue.TypedDelayingInterface[T]
}

// NewQueue returns a queue on which Work must be called.
func NewQueue[T comparable]() *Queue[T] { return &Queue[T]{workqueue.NewTypedDelayingQueue[T]()} }

// Work runs tasks, several at once but never two equal ones, until ctx ends.
func (q *Queue[T]) Work(ctx context.Context, run func(T)) {
	var working sync.WaitGroup
	for range senders {
		working.Go(func() {
			for task, stopped := q.Get(); !stopped && ctx.Err() == nil; task, stopped = q.Get() {
				run(task)
				q.Done(task)
			}
		})
	}
	<-ctx.Done()
	q.ShutDown()
	working.Wait()
}
