package recording

import (
	"context"
	"sync/atomic"
)

const (
	maxQueuedItems = 8192
	maxQueuedBytes = 64 << 20
)

// Queue stands between what is recorded and a disk or a reader that may be slow.
// When it is full it drops what comes, and counts it.
type Queue[T any] struct {
	items          chan *queued[T]
	bytes, dropped atomic.Int64
}

type queued[T any] struct {
	item           T
	bytes, dropped int64
}

// NewQueue returns an empty one.
func NewQueue[T any]() *Queue[T] { return &Queue[T]{items: make(chan *queued[T], maxQueuedItems)} }

// Put never blocks.
func (q *Queue[T]) Put(item T, bytes int) {
	next := &queued[T]{item, int64(bytes), q.dropped.Swap(0)}
	if q.bytes.Add(next.bytes) <= maxQueuedBytes {
		select {
		case q.items <- next:
			return
		default:
		}
	}
	q.bytes.Add(-next.bytes)
	q.dropped.Add(next.dropped + 1)
}

// Drain hands on each item, and at its place the number of those that were dropped. It
// returns at the first error, or once ctx has ended and the queue is empty.
func (q *Queue[T]) Drain(ctx context.Context, take func(T) error, missed func(count int64) error) (err error) {
	for err == nil {
		if len(q.items) == 0 {
			if dropped := q.dropped.Swap(0); dropped > 0 {
				err = missed(dropped)
				continue
			}
		}
		select {
		case next := <-q.items:
			if q.bytes.Add(-next.bytes); next.dropped > 0 {
				err = missed(next.dropped)
			}
			if err == nil {
				err = take(next.item)
			}
		case <-ctx.Done():
			if len(q.items) == 0 && q.dropped.Load() == 0 {
				return nil
			}
		}
	}
	return err
}
