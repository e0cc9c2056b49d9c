package history

import (
	"context"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

// Around is Read for about q.Limit entries on both sides of a sequence number. They include its neighbours,
// if it has any. More reports whether later ones may have been left out.
func Around(ctx context.Context, s *store.Store, q Query, seq int64) (_ v1alpha1.History, more bool, _ error) {
	q.Since, q.Until = &store.Point{Seq: seq}, nil
	t, err := q.timeline(ctx, s)
	if err != nil {
		return v1alpha1.History{}, false, err
	}
	t.SkipStatuses = !q.wants(statusTypes...)
	var later []v1alpha1.Entry
	collect := q.collector(s, &later)
	enough := func() bool { return len(later) > q.Limit/2 && later[len(later)-1].Sequence > seq }
	for !t.Done() && !enough() {
		if err := t.Next(ctx, func(step store.Step) error {
			if err := collect(step); err != nil || !enough() {
				return err
			}
			return store.ErrEndPage
		}); err != nil {
			return v1alpha1.History{}, false, err
		}
	}

	q.Since, q.Until, q.Limit = nil, &store.Point{Seq: max(seq-1, 0)}, max(q.Limit-len(later), q.Limit/4, 1)
	h, err := Read(ctx, s, q)
	h.Items, h.Sequence = append(h.Items, later...), t.After
	return h, !t.Done(), err
}
