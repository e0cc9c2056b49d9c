package eventlog

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func seqsOf(events []Event) []int64 { return column(events, func(e Event) int64 { return e.Seq }) }
func keysOf(rows []Row) []string    { return column(rows, func(r Row) string { return r.Key }) }

func selected(r Reader, s Selection) (seqs []int64) {
	for e, err := range r.Select(s) {
		seqs = append(seqs, must(e, err).Seq)
	}
	return seqs
}

func TestNamesAreBytesAndSortAsSuch(t *testing.T) {
	names := []string{"a", "a\x00", "a b", "a-b", "a/B", "a/a", `a\x41`, "ab", "aé", "a\xc3\xff"}
	require.True(t, slices.IsSorted(names))
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		for _, name := range slices.Backward(names) {
			e := event(name, 1, "x")
			e.Actor, e.Data = name, []byte("\x00\xff"+name)
			require.NoError(t, log.Update(t.Context(), func(tx Tx) error {
				must(tx.Append(e))
				return tx.Put("t", name, e.Data)
			}))
		}
		require.NoError(t, log.View(t.Context(), func(r Reader) error {
			assert.Equal(t, names, must(r.Streams("a")))
			assert.Equal(t, names, keysOf(must(r.Scan("t", "a"))))
			assert.ElementsMatch(t, names, must(r.Keys("t")))
			assert.Equal(t, []string{"a/B", "a/a"}, keysOf(must(r.Scan("t", "a/"))))
			assert.Equal(t, names[3:5], keysOf(must(r.ScanAfter("t", "a", names[2], 2))))
			for _, name := range names {
				assert.Equal(t, "\x00\xff"+name, string(must(r.Get("t", name))))
				assert.Equal(t, name, must(r.Latest(name, []string{"x"}, math.MaxInt64))[0].Actor)
			}
			return nil
		}))
	})
}

func TestACommandReadsItsOwnWrites(t *testing.T) {
	reads := map[string]func(Reader) any{
		"Head":      func(r Reader) any { return must(r.Head()) },
		"Events":    func(r Reader) any { return must(allEvents(r)) },
		"Headlines": func(r Reader) any { return must(r.Headlines(0, 1000)) },
		"Latest":    func(r Reader) any { return must(r.Latest("s", []string{"x"}, math.MaxInt64)) },
		"Select": func(r Reader) any {
			return selected(r, Selection{Streams: []string{"s"}, Types: []string{"x"}, UpTo: math.MaxInt64})
		},
		"Streams":   func(r Reader) any { return must(r.Streams("")) },
		"Blob":      func(r Reader) any { return fmt.Sprint(r.Blob(strconv.FormatInt(must(r.Head()), 10))) },
		"Get":       func(r Reader) any { return fmt.Sprint(r.Get("t", "same")) },
		"Keys":      func(r Reader) any { return slices.Sorted(slices.Values(must(r.Keys("t")))) },
		"Scan":      func(r Reader) any { return must(r.Scan("t", "")) },
		"ScanAfter": func(r Reader) any { return must(r.ScanAfter("t", "", "1", 100)) },
	}
	onBoth(t, func(t *testing.T, p place) {
		log, round := p.open(), int64(0)
		for name, read := range reads {
			var within any
			round++
			require.NoError(t, log.Update(t.Context(), func(tx Tx) error {
				read(tx) // What it has read before must not stay.
				first := must(tx.Append(event("s", round, "x")))
				last := must(tx.Append(event("s"+name, 1, "x")))
				key := strconv.FormatInt(last.Seq, 10)
				err := errors.Join(tx.PutBlob(Blob{Hash: key, Data: []byte(key)}), tx.Put("t", "same", []byte(key)), tx.Put("t", key, []byte(key)),
					tx.Delete("t", strconv.FormatInt(last.Seq-2, 10)))
				if round%2 == 0 {
					err = errors.Join(err, tx.Remove(first.Seq))
				}
				within = read(tx)
				return err
			}))
			assert.Equal(t, must(view(t, log, func(r Reader) (any, error) { return read(r), nil })), within, name)
		}
	})
}

func TestCommandsInOneCommitSeeOnlyWhatSucceeded(t *testing.T) {
	put := func(value string, then func(Tx) error) func(Tx) error {
		return func(tx Tx) error { return errors.Join(tx.Put("t", "k", []byte(value)), then(tx)) }
	}
	errOwn := errors.New("its own error")
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		require.NoError(t, add(t, log, event("a", 1, "x")))
		var batch []*command
		var want []error
		for _, c := range []struct {
			run func(Tx) error
			err error
		}{
			{put("kept", func(Tx) error { return nil }), nil},
			{put("held back", func(Tx) error { return errOwn }), errOwn},
			{put("written", func(tx Tx) error {
				for version := range int64(2 * maxHeldWrites) {
					must(tx.Append(event("b", version+1, "x")))
				}
				return errOwn
			}), errOwn},
			{put("its error ignored", func(tx Tx) error {
				_, _ = tx.Append(event("a", 1, "x"))
				_, _ = tx.Scan("t", "")
				return nil
			}), ErrVersionTaken},
			{func(tx Tx) error {
				assert.Equal(t, "kept", string(must(tx.Get("t", "k"))))
				assert.Equal(t, int64(2), must(tx.Append(event("b", 1, "x"))).Seq)
				return nil
			}, nil},
		} {
			batch, want = append(batch, &command{ctx: t.Context(), run: c.run}), append(want, c.err)
		}
		refused := &command{ctx: t.Context(), run: put("refused by the database", func(tx Tx) error { return tx.Put("t", "null", nil) })}
		require.NoError(t, log.commit(t.Context(), slices.Insert(slices.Clone(batch), 1, refused)))
		require.Error(t, refused.err)
		for i, c := range batch {
			require.ErrorIs(t, c.err, want[i], "command %d", i)
		}
		assert.Equal(t, []int64{1, 2}, seqsOf(must(view(t, log, allEvents))))
		assert.Equal(t, []Row{{"k", []byte("kept")}}, must(view(t, log, func(r Reader) ([]Row, error) { return r.Scan("t", "") })))
	})
}

func TestHeadlinesAreThoseOfTheEvents(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		require.NoError(t, add(t, log, event("a", 1, "x"), event("b", 1, "y"), event("a", 2, "z"), event("a", 3, "x")))
		assert.Equal(t, []Headline{{2, "b", "y"}, {3, "a", "z"}}, must(view(t, log, func(r Reader) ([]Headline, error) { return r.Headlines(1, 2) })))
	})
}

func TestACommandSeesWhatAnotherLogHasWrittenSinceItsLast(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		logs := []*Log{p.open(), p.open()}
		require.NoError(t, logs[0].Update(t.Context(), func(tx Tx) error { return tx.Put("t", "k", []byte{0}) }))
		for i, turn := range []int{0, 1, 0, 0, 1, 1, 0} {
			require.NoError(t, logs[turn].Update(t.Context(), func(tx Tx) error {
				assert.Equal(t, []byte{byte(i)}, must(tx.Get("t", "k")))
				return tx.Put("t", "k", []byte{byte(i + 1)})
			}))
		}
	})
}

func TestAViewIsASnapshot(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		require.NoError(t, add(t, log, event("a", 1, "x")))
		require.NoError(t, log.View(t.Context(), func(r Reader) error {
			assert.Equal(t, int64(1), must(r.Head()))
			require.NoError(t, add(t, log, event("a", 2, "x")))
			assert.Len(t, must(allEvents(r)), 1)
			return nil
		}))
	})
}

func TestASelectionGoesOnPastOneSearch(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		s := Selection{Streams: []string{"0", "2", "2", "none"}, Types: []string{"0", "1"}, After: 10, UpTo: 1400}
		var events []Event
		var want []int64
		for seq := int64(1); seq <= 1500; seq++ {
			e := event(strconv.FormatInt(seq%3, 10), seq, strconv.FormatInt(seq%4, 10))
			if events = append(events, e); slices.Contains(s.Streams, e.Stream) && slices.Contains(s.Types, e.Type) && seq > s.After && seq <= s.UpTo {
				want = append(want, seq)
			}
		}
		require.Greater(t, len(want), firstSearch)
		require.NoError(t, add(t, log, events...))
		require.NoError(t, log.View(t.Context(), func(r Reader) error {
			assert.Equal(t, want, selected(r, s))
			slices.Reverse(want)
			s.NewestFirst = true
			assert.Equal(t, want, selected(r, s))
			return nil
		}))
	})
}

func TestACommandReadsTheBlobThatIsStoredAndNotTheOneThatItPut(t *testing.T) {
	putAndRead := func(tx Tx, data string) string {
		require.NoError(t, tx.PutBlob(Blob{Hash: "a", Data: []byte(data)}))
		return string(must(tx.Blob("a")).Data)
	}
	onBoth(t, func(t *testing.T, p place) {
		log := p.open()
		require.NoError(t, log.Update(t.Context(), func(tx Tx) error {
			assert.Equal(t, "first", putAndRead(tx, "first"))
			assert.Equal(t, "first", putAndRead(tx, "second"))
			require.NoError(t, tx.RemoveBlob("a"))
			assert.Equal(t, "third", putAndRead(tx, "third"))
			require.NoError(t, tx.RemoveBlob("a"))
			_, err := tx.Blob("a")
			assert.ErrorIs(t, err, ErrNotFound)
			return nil
		}))
	})
}
