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
	return follow(ctx, s, s.allDue, s.dueSince, take)
}

// FollowExpiries is the same for the TTLs that are running.
func (s *Store) FollowExpiries(ctx context.Context, take func([]Expiry)) error {
	return follow(ctx, s, s.allExpiries, s.expiriesSince, take)
}

func follow[T any](
	ctx context.Context, s *Store,
	all func(context.Context) ([]T, int64, error), since func(context.Context, int64) ([]T, int64, error), take func([]T),
) error {
	rows, cursor, err := all(ctx)
	for err == nil {
		take(rows)
		changed, before := s.Changed(), cursor
		if rows, cursor, err = since(ctx, cursor); errors.Is(err, errRebuilt) {
			rows, cursor, err = all(ctx)
		}
		if err != nil || cursor != before {
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}
