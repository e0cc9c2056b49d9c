package envelope

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/transport"
)

const topic = "sources/hub/clusters/edge1/sourceevents"

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 123456789, time.UTC)

// wire is a transport that sends structured events, and keeps them for the test to deliver.
type wire struct {
	limit, largest, refused int
	sent                    []transport.Message
	sub                     transport.Subscription
}

func (w *wire) Connected() bool { return true }

func (w *wire) Run(_ context.Context, sub transport.Subscription) error {
	w.sub = sub
	return nil
}

func (w *wire) Publish(_ context.Context, topic string, e event.Event) error {
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if w.limit > 0 && len(data) > w.limit {
		w.refused++
		return transport.ErrTooLarge
	}
	w.largest = max(w.largest, len(data))
	m := transport.Message{Topic: topic}
	m.Err = json.Unmarshal(data, &m.Event)
	w.sent = append(w.sent, m)
	return nil
}

func always(string) bool { return true }

// noise is a JSON string that gzip shrinks by only a quarter.
func noise(seed uint64, size int) []byte {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	random, data := rand.New(rand.NewPCG(seed, 0)), make([]byte, size)
	for i := range data {
		data[i] = letters[random.IntN(len(letters))]
	}
	data[0], data[size-1] = '"', '"'
	return data
}

func prose(size int) []byte { return []byte(`"` + strings.Repeat("a", size-2) + `"`) }

func newEvent(id string, data []byte) event.Event {
	e := event.New()
	e.SetID(id)
	e.SetSource("hub")
	e.SetType("com.example.test")
	e.SetSubject("größe")
	e.SetTime(epoch)
	e.SetExtension("empty", "")
	e.SetExtension("metadata", `{"name":"a"}`)
	e.SetDataContentType(event.ApplicationJSON)
	e.DataEncoded = data
	return e
}

// split returns what goes over a wire with a limit.
func split(tb testing.TB, topic string, e event.Event, limit int) []transport.Message {
	tb.Helper()
	w := &wire{limit: limit}
	require.NoError(tb, Wrap(w, always).Publish(tb.Context(), topic, e))
	return w.sent
}

func (a *assembler) receiveAll(now time.Time, messages ...transport.Message) (handed []transport.Message) {
	for _, m := range messages {
		if m, ready := a.receive(m, now); ready {
			handed = append(handed, m)
		}
	}
	return handed
}

func requireOnly(t *testing.T, want event.Event, got []transport.Message) {
	t.Helper()
	require.Len(t, got, 1)
	require.NoError(t, got[0].Err)
	require.Equal(t, Marked(want).Context.String(), got[0].Event.Context.String())
	require.True(t, bytes.Equal(want.Data(), got[0].Event.Data()), "the payload differs")
}

func TestEventsArriveAsTheyWereSent(t *testing.T) {
	for _, row := range []struct {
		name             string
		data             []byte
		limit            int
		understands      bool
		messages, chunks int
	}{
		{"a small one goes as it is", prose(900), 0, true, 1, 0},
		{"so does one that would not shrink", noise(1, 50<<10), 0, true, 1, 0},
		{"one that shrinks is compressed", prose(2000), 0, true, 1, 1},
		{"the largest bundle is compressed", prose(8 << 20), 0, true, 1, 1},
		{"a large one is split unasked", noise(1, 200<<10), 0, true, 3, 3},
		{"a refused one is split", noise(1, 50<<10), 32 << 10, true, 3, 3},
		{"a stock peer gets it whole", prose(200 << 10), 0, false, 1, 0},
	} {
		t.Run(row.name, func(t *testing.T) {
			w, e := &wire{limit: row.limit}, newEvent("a.0", row.data)
			link := Wrap(w, func(to string) bool { return row.understands && to == topic })
			var got []transport.Message
			require.NoError(t, link.Run(t.Context(), transport.Subscription{OnMessage: func(_ context.Context, m transport.Message) { got = append(got, m) }}))
			require.NoError(t, link.Publish(t.Context(), topic, e))
			assert.False(t, IsMarked(e), "the caller's event is left alone")

			chunks := 0
			for _, m := range w.sent {
				assert.True(t, IsMarked(m.Event))
				if m.Event.Type() == chunkType {
					chunks++
				}
				w.sub.OnMessage(t.Context(), m)
			}
			assert.Len(t, w.sent, row.messages)
			assert.Equal(t, row.chunks, chunks)
			assert.True(t, !row.understands || w.largest <= maxWireBytes, "%d bytes went at once", w.largest)
			requireOnly(t, e, got)
			assert.Equal(t, topic, got[0].Topic)
		})
	}
}

// A second attempt can fill the gaps of the first only if that holds.
func TestAnEventPacksAlikeWhateverWasPackedBefore(t *testing.T) {
	for _, size := range []int{2 << 10, 300 << 10} {
		e := newEvent("1", bytes.Repeat(noise(1, size/4), 4))
		first, err := pack(e)
		require.NoError(t, err)
		for seed := range uint64(4) {
			_, err := pack(newEvent("2", noise(seed, size>>seed)))
			require.NoError(t, err)
			again, err := pack(e)
			require.NoError(t, err)
			require.True(t, bytes.Equal(first, again))
		}
	}
}

func TestTheWillIsMarked(t *testing.T) {
	w, will, to := new(wire), newEvent("will", prose(4000)), topic
	link := Wrap(w, always)
	require.NoError(t, link.Run(t.Context(), transport.Subscription{}))
	assert.Nil(t, w.sub.Will)

	require.NoError(t, link.Run(t.Context(), transport.Subscription{Will: func() (string, event.Event) { return to, will }}))
	gotTopic, got := w.sub.Will()
	assert.Equal(t, topic, gotTopic)
	requireOnly(t, will, []transport.Message{{Event: got}})
	assert.False(t, IsMarked(will))

	to, will = "", event.Event{}
	gotTopic, got = w.sub.Will()
	assert.Empty(t, gotTopic)
	assert.False(t, IsMarked(got))
}

func TestALimitIsRememberedUntilTheNextConnection(t *testing.T) {
	w, e, connects := &wire{limit: 10 << 10}, newEvent("1", noise(1, 200<<10)), 0
	link := Wrap(w, always)
	require.NoError(t, link.Run(t.Context(), transport.Subscription{OnConnect: func() { connects++ }}))
	require.NoError(t, link.Publish(t.Context(), topic, e))
	require.Positive(t, w.refused)

	w.refused = 0
	require.NoError(t, link.Publish(t.Context(), topic, e))
	assert.Zero(t, w.refused)

	w.limit, w.sent = 0, nil
	w.sub.OnConnect()
	require.NoError(t, link.Publish(t.Context(), topic, e))
	assert.Len(t, w.sent, 3)
	assert.Equal(t, 1, connects)
}

func TestWhatCannotBeSentSaysWhy(t *testing.T) {
	publish := func(limit int, e event.Event) error {
		return Wrap(&wire{limit: limit}, always).Publish(t.Context(), topic, e)
	}
	require.ErrorIs(t, publish(blockBytes, newEvent("1", noise(1, 10<<10))), transport.ErrTooLarge)
	require.ErrorIs(t, publish(0, newEvent("1", prose(MaxEventBytes))), transport.ErrTooLarge)
	require.ErrorIs(t, publish(0, newEvent("", prose(4000))), transport.ErrInvalid)

	e := newEvent("1", prose(4000))
	e.SetExtension("metadata", "\xff")
	require.ErrorIs(t, publish(0, e), transport.ErrInvalid)
	e.SetExtension("metadata", strings.Repeat("a", maxHeaderBytes))
	require.ErrorIs(t, publish(0, e), transport.ErrTooLarge)
}

func BenchmarkPublish(b *testing.B) {
	for _, size := range []int{500, 4 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			link, e := Wrap(sink{}, always), newEvent("1", prose(size))
			b.ReportAllocs()
			for b.Loop() {
				if err := link.Publish(b.Context(), topic, e); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

type sink struct{ transport.Transport }

func (sink) Publish(context.Context, string, event.Event) error { return nil }
