package store

import (
	"context"
	"errors"
)

// errRebuilt has a follower start again, since the rows that it began with may have been wrong.
var errRebuilt = errors.New("the projections were rebuilt")

// FollowDue passes everything that is to be sent, and then what each event changes of that.
// It returns only with an error: that of ctx, or of a read.
func (s *Store) FollowDue(ctx context.Context, take func([]Due)) error {
	return follow(ctx, s, view.allDue, view.dueSince, take)
}

// FollowExpiries is the same for the TTLs that are running.
func (s *Store) FollowExpiries(ctx context.Context, take func([]Expiry)) error {
	return follow(ctx, s, view.allExpiries, view.expiriesSince, take)
}

// sinceFunc returns what follows from the next events, and the sequence number to go on from. That is after itself if there are no more.
type sinceFunc[T any] func(v view, after int64) (_ []T, next int64, _ error)

func follow[T any](ctx context.Context, s *Store, all func(view) ([]T, error), since sinceFunc[T], take func([]T)) error {
	for {
		var head int64
		rows, err := read(ctx, s, func(v view) (_ []T, err error) {
			if head, err = v.reader.Head(); err != nil {
				return nil, err
			}
			return all(v)
		})
		if err != nil {
			return err
		}
		take(rows)
		if err := followFrom(ctx, s, head, since, take); !errors.Is(err, errRebuilt) {
			return err
		}
	}
}

func followFrom[T any](ctx context.Context, s *Store, cursor int64, since sinceFunc[T], take func([]T)) error {
	for {
		changed, after := s.Changed(), cursor
		rows, err := read(ctx, s, func(v view) (rows []T, err error) {
			rows, cursor, err = since(v, after)
			return rows, err
		})
		if err != nil {
			return err
		} else if cursor != after {
			take(rows)
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
