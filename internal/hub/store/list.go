package store

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/eventlog"
)

const rowsPerRead = 512

// Cursor is a place in a list. Its zero value is the start of the newest state.
type Cursor struct {
	// Seq is the state that every page shows.
	Seq int64 `json:"seq"`
	// After is the key of the last object that was listed.
	After string `json:"after"`
}

// Page is a part of a list.
type Page struct {
	Objects []metav1.Object
	// Next has no After if this is the last page.
	Next Cursor
}

// List returns the selected objects, in key order, as of the returned sequence number.
func (s *Store) List(ctx context.Context, q Query) (objects []metav1.Object, head int64, err error) {
	page, err := s.ListPage(ctx, q, Cursor{}, 0)
	return page.Objects, page.Next.Seq, err
}

// ListPage returns at most limit objects, or all if that is 0. It fails with 410 if the cursor's state is no longer known.
func (s *Store) ListPage(ctx context.Context, q Query, from Cursor, limit int64) (Page, error) {
	return read(ctx, s, func(v view) (_ Page, err error) {
		if from.Seq == 0 {
			from.Seq, err = v.reader.Head()
		} else {
			err = v.checkResumable(from.Seq)
		}
		if err != nil {
			return Page{}, err
		}
		return v.page(q, from, limit)
	})
}

// list returns the objects as of a sequence number.
func (v view) list(q Query, seq int64) ([]metav1.Object, error) {
	page, err := v.page(q, Cursor{Seq: seq}, 0)
	return page.Objects, err
}

// page finds every object of the past too, since tombstones keep each key in its table.
func (v view) page(q Query, from Cursor, limit int64) (Page, error) {
	page := Page{Objects: []metav1.Object{}, Next: Cursor{Seq: from.Seq}}
	for after := from.After; ; {
		rows, err := v.reader.ScanAfter(q.Kind.table, q.prefix(), after, rowsPerRead)
		if err != nil {
			return Page{}, err
		}
		for _, row := range rows {
			p, err := v.selected(q, row, from.Seq)
			if err != nil {
				return Page{}, err
			}
			if p != nil && limit > 0 && int64(len(page.Objects)) == limit {
				page.Next.After = after
				return page, nil
			}
			if after = row.Key; p == nil {
				continue
			}
			rendered, err := p.render(v, from.Seq, q.Brief)
			if err != nil {
				return Page{}, err
			}
			page.Objects = append(page.Objects, rendered)
		}
		if len(rows) < rowsPerRead {
			return page, nil
		}
	}
}

// selected returns a row's object as of a sequence number, or nil if the query does not select it then.
func (v view) selected(q Query, row eventlog.Row, seq int64) (projection, error) {
	if !q.selectsKey(row.Key) {
		return nil, nil
	}
	p := q.Kind.empty(row.Key)
	err := decodeRow(q.Kind.table, row, p)
	if err == nil && p.base().Seq > seq {
		p, err = v.asOf(q.Kind, row.Key, seq)
	}
	if err != nil || !q.selects(p) {
		return nil, err
	}
	return p, nil
}
