package envelope

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/transport"
)

// smallLimit makes chunks of one block.
const smallLimit = 4 << 10

func zip(tb testing.TB, content []byte) []byte {
	tb.Helper()
	var packed bytes.Buffer
	w := writers.Get().(*gzip.Writer)
	defer writers.Put(w)
	w.Reset(&packed)
	_, err := w.Write(content)
	require.NoError(tb, errors.Join(err, w.Close()))
	return packed.Bytes()
}

// whole returns one chunk with a true digest.
func whole(packed []byte) transport.Message {
	return transport.Message{Topic: topic, Event: chunk{id: "1", digest: digestOf(packed), total: len(packed), data: packed}.event(newEvent("1", nil))}
}

func requireAccounted(t *testing.T, a *assembler) {
	t.Helper()
	all := 0
	for _, b := range a.topics {
		held := 0
		for _, p := range b.partials {
			held += partialOverhead
			for _, block := range p.blocks {
				held += len(block)
			}
		}
		require.Equal(t, held, b.held)
		require.Positive(t, held)
		require.LessOrEqual(t, held, a.topicLimit)
		all += held
	}
	require.Equal(t, all, a.held)
	require.LessOrEqual(t, all, a.allLimit)
}

func TestAResendFillsTheGaps(t *testing.T) {
	first, second := newEvent("first", noise(1, 40<<10)), newEvent("second", noise(1, 40<<10))
	second.SetTime(epoch.Add(time.Minute))
	a := newAssembler()
	require.Empty(t, a.receiveAll(epoch, split(t, topic, first, smallLimit)[1:]...))
	requireOnly(t, second, a.receiveAll(epoch, split(t, topic, second, 4*smallLimit)[0]))
	assert.Empty(t, a.topics)
}

func TestResendsGetThroughALinkThatAlwaysBreaksHalfway(t *testing.T) {
	a, e := newAssembler(), newEvent("1", noise(1, 8*maxChunkBytes))
	var got []transport.Message
	for tries := 0; len(got) == 0 && tries < 500; tries++ {
		chunks := split(t, "topic", e, 0)
		got = a.receiveAll(time.Now(), chunks[:len(chunks)/2]...)
	}
	requireOnly(t, e, got)
}

func TestOtherAttributesOrAnotherTopicFillNoGaps(t *testing.T) {
	e, other := newEvent("1", noise(1, 40<<10)), newEvent("1", noise(1, 40<<10))
	other.SetExtension("metadata", `{"name":"b"}`)
	a := newAssembler()
	require.Empty(t, a.receiveAll(epoch, split(t, topic, e, smallLimit)[1:]...))
	assert.Empty(t, a.receiveAll(epoch, split(t, topic, other, smallLimit)[0], split(t, "elsewhere", e, smallLimit)[0]))
}

func TestDamageIsReported(t *testing.T) {
	const header = `{"source":"hub","type":"t"}` + "\n"
	chunks := func(edit func(first *event.Event)) []transport.Message {
		messages := split(t, topic, newEvent("1", noise(1, 8<<10)), smallLimit)
		edit(&messages[0].Event)
		return messages
	}
	set := func(name, value string) []transport.Message {
		return chunks(func(e *event.Event) { e.SetExtension(name, value) })
	}
	packed := func(content string) []transport.Message { return []transport.Message{whole(zip(t, []byte(content)))} }
	for _, row := range []struct {
		name, want string
		messages   []transport.Message
	}{
		{"a flipped bit", "does not match its digest", chunks(func(e *event.Event) { e.DataEncoded[100] ^= 1 })},
		{"a short chunk", "not whole blocks", chunks(func(e *event.Event) { e.DataEncoded = e.DataEncoded[1:] })},
		{"an empty chunk", "not whole blocks", chunks(func(e *event.Event) { e.DataEncoded = nil })},
		{"another ID", "its ID", chunks(func(e *event.Event) { e.SetID("1") })},
		{"no digest", extDigest, set(extDigest, "abcd")},
		{"too many chunks", extTotal, set(extTotal, "99999999")},
		{"a chunk past the end", "not whole blocks", set(extTotal, "5")},
		{"a negative offset", extOffset, set(extOffset, "-2048")},
		{"an offset inside a block", extOffset, set(extOffset, "1")},
		{"not gzip", "gzip", []transport.Message{whole([]byte("plain text, at some length"))}},
		{"a bomb", "expands to more", packed(header + strings.Repeat("0", MaxEventBytes))},
		{"no header", "no header", packed("{}")},
		{"a huge header", "no header", packed(strings.Repeat(" ", maxHeaderBytes) + header)},
		{"no type", "type", packed(`{"source":"hub"}` + "\n")},
		{"a bad extension", "a-b", packed(`{"source":"hub","type":"t","extensions":{"a-b":""}}` + "\n")},
		{"a chunk in a chunk", "another chunk", packed(`{"source":"hub","type":"` + chunkType + `"}` + "\n")},
		{"the transport's own error", "unreadable", []transport.Message{{Topic: topic, Err: errors.New("unreadable")}}},
	} {
		t.Run(row.name, func(t *testing.T) {
			got := newAssembler().receiveAll(epoch, row.messages...)
			require.Len(t, got, 1)
			assert.Equal(t, topic, got[0].Topic)
			assert.ErrorContains(t, got[0].Err, row.want)
		})
	}
}

func TestPartialEventsExpire(t *testing.T) {
	e := newEvent("1", noise(1, 100<<10))
	chunks := split(t, topic, e, smallLimit)
	arrives := func(gap time.Duration, chunks []transport.Message) bool {
		a, got := newAssembler(), 0
		for i, m := range chunks {
			got += len(a.receiveAll(epoch.Add(time.Duration(i)*gap), m))
		}
		return got == 1
	}
	assert.True(t, arrives(5*time.Minute, chunks), "a slow link")
	assert.False(t, arrives(maxIdle-time.Minute, chunks), "too old")
	assert.False(t, arrives(5*time.Minute, slices.Concat(slices.Repeat(chunks[:1], 3), chunks[1:])), "repeats are no progress")

	a := newAssembler()
	a.receiveAll(epoch, chunks[0])
	a.receiveAll(epoch.Add(maxIdle), transport.Message{Topic: "elsewhere", Event: e})
	assert.Empty(t, a.topics)
}

func TestAFloodStarvesNoOtherTopic(t *testing.T) {
	a := newAssembler()
	a.topicLimit, a.allLimit = 200<<10, 500<<10
	e := newEvent("1", noise(1, 60<<10))
	var got []transport.Message
	for i, m := range split(t, topic, e, smallLimit) {
		for n := range 100 {
			junk := chunk{id: "1", digest: digest{byte(i), byte(n)}, total: maxPackedBytes, data: make([]byte, blockBytes)}
			require.Empty(t, a.receiveAll(epoch, transport.Message{Topic: fmt.Sprint("flood", n%(1+i%4)), Event: junk.event(e)}))
		}
		got = append(got, a.receiveAll(epoch, m)...)
		requireAccounted(t, a)
	}
	requireOnly(t, e, got)
}

func TestAFullTopicStillFinishesEvents(t *testing.T) {
	a := newAssembler()
	a.topicLimit = 200 << 10
	var events [][]transport.Message
	for seed := range uint64(8) {
		events = append(events, split(t, topic, newEvent("1", noise(seed, 99<<10)), smallLimit))
	}
	finished := 0
	for i := range events[0] {
		for _, chunks := range events {
			finished += len(a.receiveAll(epoch, chunks[i]))
		}
	}
	assert.Positive(t, finished)

	e := newEvent("1", noise(9, 240<<10))
	requireOnly(t, e, a.receiveAll(epoch.Add(stalledAfter), split(t, topic, e, smallLimit)...))
}

func TestEveryEventCrossesALossyLinkUnchanged(t *testing.T) {
	for seed := range uint64(15) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, a := rand.New(rand.NewPCG(seed, 1)), newAssembler()
			// Few payloads, so that some events differ only in an attribute or in their topic.
			waiting := map[int]event.Event{}
			for n := range 6 {
				payload := random.Uint64N(3)
				e := newEvent("", noise(payload, 500+int(payload)*20<<10))
				e.SetExtension("version", fmt.Sprint(n/2))
				waiting[n] = e
			}
			sent, numbers := map[string]event.Event{}, map[string]int{}
			for attempt := 0; len(waiting) > 0; attempt++ {
				require.Less(t, attempt, 20, "resends do not add up")
				var link []transport.Message
				for n := range 6 {
					e, due := waiting[n]
					if !due {
						continue
					}
					e = e.Clone()
					e.SetID(fmt.Sprint(n, ".", attempt))
					e.SetTime(epoch.Add(time.Duration(random.IntN(1000))))
					sent[e.ID()], numbers[e.ID()] = e, n
					for _, m := range split(t, fmt.Sprint(n%2), e, smallLimit<<random.IntN(3)) {
						link = append(link, slices.Repeat([]transport.Message{m}, random.IntN(3))...)
					}
				}
				random.Shuffle(len(link), func(i, j int) { link[i], link[j] = link[j], link[i] })
				for _, m := range a.receiveAll(epoch.Add(time.Duration(attempt)*time.Minute), link...) {
					require.Contains(t, sent, m.Event.ID())
					requireOnly(t, sent[m.Event.ID()], []transport.Message{m})
					require.Equal(t, fmt.Sprint(numbers[m.Event.ID()]%2), m.Topic)
					delete(waiting, numbers[m.Event.ID()])
				}
				requireAccounted(t, a)
			}
		})
	}
}
