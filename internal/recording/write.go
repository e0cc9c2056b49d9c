package recording

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"

	"github.com/spokewire/spokewire/internal/redact"
)

// Writer writes a recording. It is not safe for concurrent use.
type Writer struct {
	w        io.Writer
	redactor *redact.Redactor
}

// NewWriter writes the header. With a nil redactor, Secrets are recorded as they are.
func NewWriter(w io.Writer, origin Origin, redactor *redact.Redactor) (*Writer, error) {
	writer := &Writer{w, redactor}
	return writer, writer.Write(HeaderLine(origin, redactor))
}

// Write writes a line in one call.
func (w *Writer) Write(line Line) error {
	_, err := w.w.Write(Marshal(line, w.redactor, MaxLineBytes))
	return err
}

// HeaderLine returns the line that starts a recording.
func HeaderLine(origin Origin, redactor *redact.Redactor) Line {
	return Line{Event: ownEvent(HeaderType, Header{Format, origin, redactor != nil}), Time: time.Now()}
}

// Marshal returns a line's text, with its newline. To stay within maxBytes it leaves out
// the event's data or, if that is not enough, returns a gap.
func Marshal(line Line, redactor *redact.Redactor, maxBytes int) []byte {
	if line.Event.Context == nil {
		line.Event = event.New()
	}
	if line.Err == nil {
		line.Err = checkWritable(line.Event)
	}
	line.Event = redactor.Event(line.Event)
	text := marshal(line)
	if len(text) > maxBytes {
		line.Event.DataEncoded, line.Omitted = nil, true
		text = marshal(line)
	}
	if len(text) > maxBytes {
		text = marshal(Gap("an event was too large to record", line.Time))
	}
	return text
}

func checkWritable(e event.Event) error {
	if year := e.Time().UTC().Year(); year < 0 || year > 9999 {
		return errors.New("the event's time is not in the years 0 to 9999")
	}
	return e.Validate()
}

// marshal is not the SDK's, which orders extensions at random and copies data unchecked, newlines and all.
func marshal(line Line) []byte {
	e := line.Event
	if line.Err != nil {
		e = ownEvent(unreadableType, newUnreadable(e, line.Err))
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	put := func(name string, value any) {
		text.WriteString(`,"` + name + `":`) // Names are letters and digits.
		_ = encoder.Encode(value)            // A text, a number, a boolean or valid JSON.
		text.Truncate(text.Len() - len("\n"))
	}

	text.WriteString(`{"specversion":"1.0"`)
	for _, a := range coreAttributes(e) {
		if a.value != "" {
			put(a.name, a.value)
		}
	}
	extensions := line.extensions(e)
	for _, name := range slices.Sorted(maps.Keys(extensions)) {
		put(name, extensions[name])
	}
	switch data := e.Data(); {
	case len(data) == 0:
	case cmp.Or(e.DataContentType(), event.ApplicationJSON) == event.ApplicationJSON && utf8.Valid(data) && json.Valid(data):
		put("data", json.RawMessage(data))
	default:
		put("data_base64", data)
	}
	text.WriteString("}\n")
	return text.Bytes()
}

type attribute struct{ name, value string }

func coreAttributes(e event.Event) []attribute {
	return []attribute{
		{"type", e.Type()}, {"source", e.Source()}, {"id", e.ID()}, {"subject", e.Subject()}, {"time", formatTime(e.Time())},
		{"dataschema", e.DataSchema()}, {"datacontenttype", e.DataContentType()},
	}
}

func formatTime(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return types.FormatTime(at)
}

// extensions returns the event's and the line's. Those of the line's names that a peer has set are dropped.
func (l Line) extensions(e event.Event) map[string]any {
	all := map[string]any{}
	for name, value := range e.Extensions() {
		switch value.(type) {
		case int32, bool:
			all[name] = value
		default:
			all[name] = textOf(value)
		}
	}
	delete(all, "data")
	for name, value := range map[string]string{extTime: formatTime(l.Time), extTopic: l.Topic, extCluster: l.Cluster, extVerdict: l.Verdict} {
		if all[name] = value; value == "" {
			delete(all, name)
		}
	}
	for name, isSet := range map[string]bool{extOmitted: l.Omitted, extBaseline: l.Baseline || (l.IsOwn() && isTrue(all[extBaseline]))} {
		if all[name] = true; !isSet {
			delete(all, name)
		}
	}
	return all
}

func textOf(extension any) string {
	if extension == nil {
		return ""
	}
	text, _ := types.Format(extension)
	return text
}

func isTrue(extension any) bool { return extension != nil && textOf(extension) != "false" }
