package eventlog

import (
	"iter"
	"slices"
)

const (
	// A selection finds numbers in an index, ever more at once since each search visits every stream.
	firstSearch, longestSearch = 256, 1 << 16
	// eventsPerFetch bounds the memory, since one event may have megabytes.
	eventsPerFetch = 32
)

// Selection names the events of some streams and types with After < Seq <= UpTo.
type Selection struct {
	Streams, Types []string
	After, UpTo    int64
	NewestFirst    bool
}

func (r reader) Select(s Selection) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for limit := firstSearch; ; limit = min(4*limit, longestSearch) {
			found, err := r.search(s, limit)
			if err != nil {
				yield(Event{}, err)
				return
			}
			if !r.yieldEvents(found, s.order(), yield) || len(found) < limit {
				return
			}
			if last := found[len(found)-1]; s.NewestFirst {
				s.UpTo = last - 1
			} else {
				s.After = last
			}
		}
	}
}

func (s Selection) order() string {
	if s.NewestFirst {
		return `ORDER BY seq DESC`
	}
	return `ORDER BY seq`
}

// yieldEvents reports whether to go on.
func (r reader) yieldEvents(seqs []int64, order string, yield func(Event, error) bool) bool {
	for some := range slices.Chunk(seqs, eventsPerFetch) {
		var events []Event
		err := r.fetch(some, order, appendTo(&events, scanEvent))
		for _, e := range events {
			if !yield(e, nil) {
				return false
			}
		}
		if err != nil {
			yield(Event{}, err)
			return false
		}
	}
	return true
}

func (r reader) Streams(prefix string) ([]string, error) {
	return collect(r, scanOne[string], `WITH RECURSIVE streams (name) AS (
			SELECT (SELECT stream FROM events WHERE stream >= $1 AND stream < $2 ORDER BY stream LIMIT 1)
			UNION ALL
			SELECT (SELECT stream FROM events WHERE stream > name AND stream < $2 ORDER BY stream LIMIT 1) FROM streams WHERE name IS NOT NULL
		) SELECT name FROM streams WHERE name IS NOT NULL`, prefix, prefix+afterAnyRune)
}
