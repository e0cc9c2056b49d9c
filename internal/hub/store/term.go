package store

import (
	"context"
	"strings"
)

// ForTerm returns the store as the leader of several replicas uses it for one term, on a log that
// fences its writes. Its listeners are its own, and hear of every replica's changes from now on while listen runs.
func (s *Store) ForTerm(ctx context.Context, log Log) (term *Store, listen func(context.Context) error, _ error) {
	term = new(*s)
	term.log, term.listeners, term.followsLog = log, map[string][]func(string){}, true
	head, err := term.Head(ctx)
	return term, func(ctx context.Context) error {
		err := followFrom(ctx, term, head, view.noticesSince, func(notices []func()) {
			for _, notify := range notices {
				notify()
			}
		})
		if ctx.Err() != nil {
			return nil
		}
		return err
	}, err
}

// noticesSince returns the calls that the next events ask for.
func (v view) noticesSince(after int64) (notices []func(), next int64, _ error) {
	next = after
	events, err := v.reader.Headlines(after, eventsPerRead)
	for _, e := range events {
		next = e.Seq
		for _, notify := range v.listeners[e.Type] {
			notices = append(notices, func() { notify(strings.TrimPrefix(e.Stream, clusterStream)) })
		}
	}
	return notices, next, err
}
