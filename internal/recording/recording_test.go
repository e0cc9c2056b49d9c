package recording_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/spokewire/spokewire/internal/recording"
	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/test/fixture"
)

const (
	topic  = "sources/hub/clusters/edge1/sourceevents"
	header = `{"specversion":"1.0","type":"io.spokewire.recording.header","source":"s","id":"h","data":{"format":1,"origin":"log"}}` + "\n"
	line   = `{"specversion":"1.0","type":"t","source":"s","id":"1","data":{"a":1}}` + "\n"
	secret = `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: hunter2}}`
)

func readAll(r io.Reader) (items []recording.Item, _ error) {
	for item, err := range recording.Read(r) {
		if err != nil {
			return items, err
		}
		items = append(items, item)
	}
	return items, nil
}

func roundTrip(t *testing.T, in recording.Line, redactor *redact.Redactor) (recording.Line, string) {
	t.Helper()
	var file bytes.Buffer
	w, err := recording.NewWriter(&file, recording.FromBroker, redactor)
	require.NoError(t, err)
	require.NoError(t, w.Write(in))
	text := file.String()
	items, err := readAll(&file)
	require.NoError(t, err)
	require.Len(t, items, 2)
	require.NoError(t, items[1].Fault)
	assert.Equal(t, &recording.Header{Format: 1, Origin: recording.FromBroker, Redacted: redactor != nil}, items[0].Header)
	return items[1].Line, text
}

func specEvent(t *testing.T, manifest string) event.Event {
	t.Helper()
	e, err := codec.Encode(codec.Spec{Spec: fixture.Spec("shop", 3, fixture.Work("", manifest))})
	require.NoError(t, err)
	return e
}

func TestAnEventComesBackAsItWasSeen(t *testing.T) {
	in := recording.Line{Event: specEvent(t, secret), Time: fixture.Time.Add(time.Nanosecond), Topic: topic, Cluster: "edge1", Verdict: "stale", Baseline: true}
	out, text := roundTrip(t, in, nil)
	assert.Contains(t, text, `"data":{"manifests":[`)
	want, _ := codec.Decode(in.Event)
	got, err := codec.Decode(out.Event)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	out.Event = in.Event
	assert.Equal(t, in, out)

	_, text = roundTrip(t, in, redact.Random())
	assert.NotContains(t, text, "hunter2")
}

func TestAnyPayloadStaysOnItsLine(t *testing.T) {
	for payload, want := range map[string]string{"{\n \"a\": \"<\"\n}\n": `{"a":"<"}`, "{\"a\":\n": "{\"a\":\n", "\"\xff\"": "\"\xff\"", "": ""} {
		e := specEvent(t, secret)
		e.DataEncoded = []byte(payload)
		out, _ := roundTrip(t, recording.Line{Event: e}, nil)
		assert.Equal(t, want, string(out.Event.Data()))
	}
}

func TestWhatWasNoEventKeepsItsCauseAndItsBundle(t *testing.T) {
	cause := errors.New(`bad time, error found in #10 byte of ...|hunter2|`)
	out, text := roundTrip(t, recording.Line{Event: specEvent(t, secret), Topic: topic, Err: cause}, redact.Random())
	require.EqualError(t, out.Err, "bad time")
	assert.NotContains(t, text, "hunter2")
	h, named := codec.Identify(out.Event)
	assert.True(t, named)
	assert.Equal(t, "shop", h.Name)

	out, _ = roundTrip(t, recording.Line{Topic: topic}, nil)
	assert.Error(t, out.Err)
}

func TestAPeerCannotSpeakForTheRecorder(t *testing.T) {
	e := specEvent(t, secret)
	e.SetType(recording.HeaderType)
	for _, name := range []string{"recordedverdict", "recordedomitted", "baseline", "recordedtopic", "recordedcluster", "data"} {
		e.SetExtension(name, "true")
	}
	out, _ := roundTrip(t, recording.Line{Event: e, Time: fixture.Time, Topic: topic}, nil)
	assert.Equal(t, recording.Line{Event: out.Event, Time: fixture.Time, Topic: topic}, out)
	assert.False(t, out.Is(recording.HeaderType))
}

func TestALineKeepsWithinItsLimit(t *testing.T) {
	in := recording.Line{Event: specEvent(t, fixture.ConfigMap("n", "a", strings.Repeat("x", 2000)))}
	assert.Contains(t, string(recording.Marshal(in, nil, 1000)), `"recordedomitted":true`)
	assert.Contains(t, string(recording.Marshal(in, nil, 300)), recording.GapType)
}

// outline has a word for each item.
func outline(text string) string {
	items, err := readAll(strings.NewReader(text))
	var words []string
	for _, item := range items {
		switch {
		case item.CutOff:
			words = append(words, fmt.Sprint(item.Number, ":cut"))
		case item.Fault != nil:
			words = append(words, fmt.Sprint(item.Number, ":bad"))
		default:
			words = append(words, fmt.Sprint(item.Number))
		}
	}
	if err != nil {
		words = append(words, err.Error())
	}
	return strings.Join(words, " ")
}

func TestFilesAsTheyComeToUs(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(header + line)
	require.NoError(t, err)
	for _, row := range []struct{ name, text, want string }{
		{"no final newline", header + strings.TrimSpace(line), `^1 2$`},
		{"CRLF, a BOM and blank lines", "\uFEFF" + strings.ReplaceAll(header+"\n \t\n"+line+"\n", "\n", "\r\n"), `^1 4$`},
		{"UTF-16", utf16, `^1 2$`},
		{"no header", line + line, `^1 2$`},
		{"joined", header + line + "\uFEFF" + header + line, `^1 2 3 4$`},
		{"cut off", header + line + line[:30], `^1 2 3:cut$`},
		{"cut off and saved again", header + line[:30] + "\r\n\n", `^1 2:cut$`},
		{"cut off by a power cut", header + line[:30] + "\x00\x00\x00", `^1 2:cut$`},
		{"cut off in the header", header[:30], `^1:cut$`},
		{"torn in the middle", header + line[:30] + "\n" + line, `^1 2:bad 3$`},
		{"garbage at the end", header + "oops", `^1 2:bad$`},
		{"begun in the middle", line[30:] + line, `^1:bad 2$`},
		{"JSON that is no event", header + `{"a":1}` + "\n[]\n" + `{"specversion":"1.0"}` + "\n" + line, `^1 2:bad 3:bad 4:bad 5$`},
		{"only bad events", strings.Replace(line, `"id"`, `"time":"noon","id"`, 1), `^1:bad$`},
		{"two events on a line", header + strings.TrimSpace(line) + line, `^1 2:bad$`},
		{"newer", strings.Replace(header, `1,"origin":"log"`, `2,"origin":{}`, 1) + line, `^line 1: .*format 2, which is newer .* upgrade`},
		{"newer after ours", line + strings.Replace(header, `"format":1`, `"format":2`, 1), `^1 line 2: .*newer`},
		{"no format", strings.Replace(header, `"format":1,`, ``, 1), `^line 1: the header is damaged`},
		{"empty", "\n\n", `^it is empty`},
		{"YAML", strings.Repeat("kind: ConfigMap\n", 100), `^it is not a recording`},
		{"pretty-printed", "{\n  \"specversion\": \"1.0\"\n}\n", `^it is not a recording.*jq -c`},
		{"gzip", "\x1f\x8b\x08", `^it is compressed`},
	} {
		assert.Regexp(t, row.want, outline(row.text), row.name)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestALineWithoutEndIsRefused(t *testing.T) {
	_, err := readAll(io.MultiReader(strings.NewReader(header), endless{}))
	assert.EqualError(t, err, "line 2 is longer than the limit of 32 MiB")
}

func TestAFullQueueCountsWhatItDrops(t *testing.T) {
	q := recording.NewQueue[string]()
	q.Put("first", 40<<20)
	q.Put("dropped", 40<<20)
	q.Put("second", 1)
	q.Put("dropped", 40<<20)
	q.Put("dropped", 40<<20)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	var got []string
	require.NoError(t, q.Drain(stopped, func(item string) error {
		got = append(got, item)
		return nil
	}, func(count int64) error {
		got = append(got, fmt.Sprint(count))
		return nil
	}))
	assert.Equal(t, []string{"first", "1", "second", "2"}, got)
}

// Whatever is read can be written, and is then read the same.
func FuzzRead(f *testing.F) {
	stored, err := os.ReadFile("../replay/testdata/format1.jsonl")
	require.NoError(f, err)
	for text := range bytes.Lines(stored) {
		f.Add(text)
	}
	f.Add([]byte(header + line + line[:30]))
	f.Fuzz(func(t *testing.T, text []byte) {
		items, _ := readAll(bytes.NewReader(text))
		for _, item := range items {
			if item.Fault != nil || item.Header != nil {
				continue
			}
			again, err := readAll(bytes.NewReader(recording.Marshal(item.Line, nil, recording.MaxLineBytes)))
			require.NoError(t, err)
			require.Len(t, again, 1)
			require.NoError(t, again[0].Fault)
			assert.Equal(t, item.Topic != "", again[0].Topic != "")
		}
	})
}
