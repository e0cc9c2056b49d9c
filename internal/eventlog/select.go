package eventlog

import (
	"database/sql"
	"encoding/json"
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

func (r *sqlReader) Select(s Selection) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for limit := firstSearch; ; limit = min(4*limit, longestSearch) {
			found, err := r.search(s, limit)
			if err != nil {
				yield(Event{}, err)
				return
			}
			if !r.fetch(found, s.order(), yield) || len(found) < limit {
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

// search reads no more than limit entries of each stream and type.
func (r *sqlReader) search(s Selection, limit int) ([]int64, error) {
	return collect(r, scanOne[int64], `SELECT seq FROM events INDEXED BY events_by_type
		WHERE stream IN (SELECT value FROM json_each($1)) AND type IN (SELECT value FROM json_each($2)) AND seq > $3 AND seq <= $4 `+s.order()+` LIMIT $5`,
		jsonList(s.Streams), jsonList(s.Types), s.After, s.UpTo, limit)
}

// fetch reports whether to go on.
func (r *sqlReader) fetch(seqs []int64, order string, yield func(Event, error) bool) bool {
	for some := range slices.Chunk(seqs, eventsPerFetch) {
		events, err := collect(r, scanEvent, `SELECT `+eventColumns+` FROM events WHERE seq IN (SELECT value FROM json_each($1)) `+order, jsonList(some))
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

func (r *sqlReader) Streams(prefix string) ([]string, error) {
	return collect(r, scanOne[string], `WITH RECURSIVE streams (name) AS (
			SELECT min(stream) FROM events WHERE stream >= $1 AND stream < $2
			UNION ALL
			SELECT (SELECT min(stream) FROM events WHERE stream > name AND stream < $2) FROM streams WHERE name IS NOT NULL
		) SELECT name FROM streams WHERE name IS NOT NULL`, prefix, prefix+afterAnyRune)
}

func jsonList[T string | int64](items []T) string {
	text, _ := json.Marshal(items) // Texts and numbers cannot fail.
	return string(text)
}

func scanOne[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}
