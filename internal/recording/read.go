package recording

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	bufferBytes = 64 << 10
	// A file that has no event among this many first lines is not a recording.
	patienceLines = 8
)

// Item is what was found on one line of a file.
type Item struct {
	// Number counts from 1, blank lines included.
	Number int
	Line
	// Header is set if the line is one.
	Header *Header
	// Fault says why the line could not be read. Line is then empty.
	Fault error
	// CutOff means that the fault is only that the file ends within this line.
	CutOff bool
}

// Read yields every line that is not blank. An error ends it: the file cannot be read, is not
// a recording, has a newer format, or has a line of more than [MaxLineBytes].
func Read(r io.Reader) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		decoded := transform.NewReader(bufio.NewReaderSize(r, bufferBytes), unicode.BOMOverride(transform.Nop))
		file := &reader{text: bufio.NewReaderSize(decoded, bufferBytes)}
		for {
			item, err := file.next()
			if errors.Is(err, io.EOF) || !yield(item, err) || err != nil {
				return
			}
		}
	}
}

type reader struct {
	text   *bufio.Reader
	number int
	// ahead has the lines that were read to learn what to make of a bad one.
	ahead []Item
	err   error
	// start is the beginning of the first line.
	start    []byte
	hasEvent bool
}

func (r *reader) next() (Item, error) {
	for r.err == nil && r.mustReadAhead() {
		r.err = r.readItem()
	}
	atEnd := errors.Is(r.err, io.EOF)
	isCutOff := atEnd && len(r.ahead) == 1 && errors.Is(r.ahead[0].Fault, errIncomplete)
	switch {
	case r.hasEvent || (isCutOff && bytes.HasPrefix(r.start, []byte(`{"`))):
		r.hasEvent = true
	case r.err != nil && !atEnd:
		return Item{}, r.err
	default:
		return Item{}, notARecording(r.start)
	}
	if len(r.ahead) == 0 {
		return Item{}, r.err
	}
	item := r.ahead[0]
	r.ahead, item.CutOff = r.ahead[1:], isCutOff
	return item, nil
}

func (r *reader) mustReadAhead() bool {
	if !r.hasEvent {
		return len(r.ahead) < patienceLines
	}
	return len(r.ahead) == 0 || (len(r.ahead) == 1 && r.ahead[0].Fault != nil)
}

func notARecording(start []byte) error {
	switch {
	case len(start) == 0:
		return errors.New("it is empty, and so not a recording")
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return errors.New("it is compressed; unpack it with gunzip")
	case start[0] == '[':
		return errors.New(`it is not a recording, which has one CloudEvent on each line; "jq -c '.[]'" makes lines of an array`)
	case string(start) == "{":
		return errors.New(`it is not a recording, which has one CloudEvent on each line; "jq -c ." undoes pretty-printing`)
	}
	return errors.New("it is not a recording, which has one CloudEvent in JSON on each line")
}

func (r *reader) readItem() error {
	text, err := r.readLine()
	// Joined files each bring their BOM, and a power cut may leave zeros at the end.
	text = bytes.TrimSpace(bytes.TrimRight(bytes.TrimPrefix(text, []byte("\uFEFF")), "\x00"))
	if len(text) == 0 || (err != nil && !errors.Is(err, io.EOF)) {
		return err
	}
	if r.start == nil {
		r.start = bytes.Clone(text[:min(len(text), 2)])
	}
	item := Item{Number: r.number}
	if item.Line, item.Fault = parse(text); item.Fault == nil && item.Is(HeaderType) {
		var headerErr error
		if item.Header, headerErr = parseHeader(item.Event.Data()); headerErr != nil {
			return fmt.Errorf("line %d: %w", r.number, headerErr)
		}
	}
	// What is meant for an event is better named as a bad line, with its fault.
	r.hasEvent = r.hasEvent || item.Fault == nil || (text[0] == '{' && bytes.Contains(text, []byte(`"specversion"`)))
	r.ahead = append(r.ahead, item)
	return err
}

func (r *reader) readLine() (line []byte, _ error) {
	r.number++
	for {
		part, err := r.text.ReadSlice('\n')
		if line = append(line, part...); len(line) > MaxLineBytes+len("\r") {
			return nil, fmt.Errorf("line %d is longer than the limit of %d MiB", r.number, MaxLineBytes>>20)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

// parseHeader reads the format first, since a newer one may have changed the rest.
func parseHeader(data []byte) (*Header, error) {
	var version struct {
		Format float64 `json:"format"`
	}
	if json.Unmarshal(data, &version) == nil && version.Format > Format {
		return nil, fmt.Errorf("the recording has format %v, which is newer than this version reads (%d); upgrade Spokewire", version.Format, Format)
	}
	var header Header
	if json.Unmarshal(data, &header) != nil || header.Format != Format {
		return nil, fmt.Errorf("the header is damaged, or has another format than this version reads (%d)", Format)
	}
	return &header, nil
}

var errIncomplete = errors.New("it ends before its JSON does")

func parse(text []byte) (line Line, err error) {
	if text[0] != '{' {
		return Line{}, errors.New("it is not a JSON object")
	}
	if !json.Valid(text) { // The SDK lets much pass.
		return Line{}, whyNotJSON(text)
	}
	defer func() {
		if recover() != nil { // The SDK panics on some malformed events.
			line, err = Line{}, errors.New("it is not a CloudEvent")
		}
	}()
	if err = line.Event.UnmarshalJSON(text); err == nil {
		err = line.Event.Validate()
	}
	if err != nil {
		return Line{}, errors.New("it is not a CloudEvent: " + describe(err))
	}
	if err := line.readExtensions(); err != nil {
		return Line{}, err
	}
	if line.Event.Type() == unreadableType {
		var u unreadable
		if json.Unmarshal(line.Event.Data(), &u) != nil {
			return Line{}, errors.New("its data does not describe an unreadable message")
		}
		line.Event, line.Err = u.restore()
	}
	return line, nil
}

func whyNotJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not valid JSON at byte %d", syntax.Offset)
	} else if err == nil {
		return fmt.Errorf("more follows the event, at byte %d", decoder.InputOffset()+1)
	}
	return errIncomplete
}

func (l *Line) readExtensions() (err error) {
	extensions := l.Event.Extensions()
	l.Topic, l.Cluster, l.Verdict = textOf(extensions[extTopic]), textOf(extensions[extCluster]), textOf(extensions[extVerdict])
	l.Baseline, l.Omitted = isTrue(extensions[extBaseline]), isTrue(extensions[extOmitted])
	if l.Time = l.Event.Time(); extensions[extTime] != nil {
		if l.Time, err = time.Parse(time.RFC3339Nano, textOf(extensions[extTime])); err != nil {
			return fmt.Errorf("its %s is not an RFC 3339 time", extTime)
		}
	}
	return nil
}
