package web

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const rowsPerPage = 100

// row is a cluster, a bundle or a set in a list.
type row interface {
	identity() named
	// urgency is below urgencies. The lowest comes first.
	urgency() int
}

const urgencies = 4

func (n named) identity() named { return n }

// filter is one value of the parameter "show".
type filter[T row] struct {
	name, label string
	tone        tone
	keeps       func(T) bool
}

// tile is a filter with the number of rows that it would leave.
type tile struct {
	ID, Label, Link string
	Tone            tone
	Count, Percent  int
	Chosen          bool
}

// listing is one page of the rows that the search and the filter have left.
type listing[T row] struct {
	Here  address
	Tiles []tile
	Rows  []T
	Pager pager
	// Unfiltered counts every row.
	Unfiltered int
}

// list takes rows in the order of their names, and keeps that order among the equally urgent.
func list[T row](rows []T, filters []filter[T], here address) (listing[T], error) {
	l := listing[T]{Here: here, Unfiltered: len(rows), Tiles: make([]tile, len(filters))}
	chosen := slices.IndexFunc(filters, func(f filter[T]) bool { return f.name == here.Get("show") })
	if chosen < 0 {
		return l, apierrors.NewBadRequest(fmt.Sprintf("this page has no filter %.40q", here.Get("show")))
	}
	var byUrgency [urgencies][]T
	found, wanted := 0, parseSearch(here.Get("q"))
	for _, r := range rows {
		if !wanted.finds(r.identity()) {
			continue
		}
		found++
		for i, f := range filters {
			if !f.keeps(r) {
				continue
			}
			if l.Tiles[i].Count++; i == chosen {
				byUrgency[r.urgency()] = append(byUrgency[r.urgency()], r)
			}
		}
	}
	for i, f := range filters {
		n := l.Tiles[i].Count
		l.Tiles[i] = tile{
			ID: "show-" + f.name, Label: f.label, Link: here.With("show", f.name), Tone: f.tone, Chosen: i == chosen,
			Count: n, Percent: (100*n + max(found-1, 0)) / max(found, 1), // Rounded up, so that one in thousands shows.
		}
	}
	l.Rows, l.Pager = paginate(slices.Concat(byUrgency[:]...), rowsPerPage, here)
	return l, nil
}
