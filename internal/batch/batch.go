// Package batch lets items that arrive during one slow step, such as a commit, share the next.
package batch

import (
	"context"
	"iter"
)

// From yields everything that is in the queue each time it has something, until
// ctx ends. It never waits for more. The queue must have no other reader.
func From[T any](ctx context.Context, queue <-chan T) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for {
			select {
			case <-ctx.Done():
				return
			case first := <-queue:
				items := []T{first}
				for range len(queue) {
					items = append(items, <-queue)
				}
				if !yield(items) {
					return
				}
			}
		}
	}
}
