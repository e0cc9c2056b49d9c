package envelope

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	quickgzip "github.com/klauspost/compress/gzip"

	"github.com/spokewire/spokewire/pkg/transport"
)

const (
	// MaxEventBytes is the most that an event could have unpacked, in one MQTT packet.
	// It holds a bundle of 8 MiB, and its status.
	MaxEventBytes  = 16 << 20
	maxHeaderBytes = 256 << 10
	// gzip grows what it cannot compress, by a few bytes a block.
	maxPackedBytes = MaxEventBytes + 64<<10
	// Up to this size the quick writer packs as well in a third of the time. It does worse on more, above all on base64.
	maxQuickBytes = 16 << 10
)

// header holds every attribute but the ID, the time and the signature, which differ between attempts.
type header struct {
	Source      string            `json:"source"`
	Type        string            `json:"type"`
	Subject     string            `json:"subject,omitempty"`
	Schema      string            `json:"dataschema,omitempty"`
	ContentType string            `json:"datacontenttype,omitempty"`
	Extensions  map[string]string `json:"extensions,omitempty"`
}

type writer interface {
	io.WriteCloser
	Reset(io.Writer)
}

// A writer takes about a megabyte, and a reader 40 KB.
var (
	writers      = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	quickWriters = sync.Pool{New: func() any { return quickgzip.NewWriter(nil) }}
	readers      = sync.Pool{New: func() any { return new(quickgzip.Reader) }}
)

// pack returns the gzip of the header, a newline and the payload. Equal events give equal bytes.
func pack(e event.Event) ([]byte, error) {
	if err := e.Validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", transport.ErrInvalid, err)
	}
	h := header{e.Source(), e.Type(), e.Subject(), e.DataSchema(), e.DataContentType(), map[string]string{}}
	valid := utf8.ValidString(h.Source + h.Type + h.Subject + h.Schema + h.ContentType)
	for name, value := range e.Extensions() {
		h.Extensions[name] = text(value)
		valid = valid && utf8.ValidString(h.Extensions[name])
	}
	delete(h.Extensions, SignatureExtension)
	if !valid { // JSON would change it.
		return nil, fmt.Errorf("%w: an attribute is not UTF-8", transport.ErrInvalid)
	}
	line, err := json.Marshal(h)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", transport.ErrInvalid, err)
	}
	line = append(line, '\n')
	if len(line) > maxHeaderBytes {
		return nil, fmt.Errorf("%w: its attributes have %d bytes and the limit is %d", transport.ErrTooLarge, len(line), maxHeaderBytes)
	}
	if size := len(line) + len(e.Data()); size > MaxEventBytes {
		return nil, fmt.Errorf("%w: it has %d bytes and the limit is %d", transport.ErrTooLarge, size, MaxEventBytes)
	}

	var packed bytes.Buffer
	pool := &writers
	if len(e.Data()) <= maxQuickBytes {
		pool = &quickWriters
	}
	w := pool.Get().(writer)
	defer pool.Put(w)
	w.Reset(&packed)
	_, lineErr := w.Write(line)
	_, dataErr := w.Write(e.Data())
	err = errors.Join(lineErr, dataErr, w.Close())
	return packed.Bytes(), err
}

// unpack returns an event that lacks its ID and time.
func unpack(packed []byte) (event.Event, error) {
	e := event.New()
	r := readers.Get().(*quickgzip.Reader)
	defer readers.Put(r)
	if err := r.Reset(bytes.NewReader(packed)); err != nil {
		return e, err
	}
	// Gzip ends with the size, which is only a hint here.
	size := binary.LittleEndian.Uint32(packed[len(packed)-4:])
	buffer := bytes.NewBuffer(make([]byte, 0, min(size, maxWireBytes)+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(r, MaxEventBytes+1)); err != nil {
		return e, err
	}
	content := buffer.Bytes()
	if len(content) > MaxEventBytes {
		return e, fmt.Errorf("it expands to more than %d bytes", MaxEventBytes)
	}
	line, data, found := bytes.Cut(content, []byte{'\n'})
	if !found || len(line) >= maxHeaderBytes {
		return e, fmt.Errorf("it has no header within %d bytes", maxHeaderBytes)
	}
	var h header
	if err := json.Unmarshal(line, &h); err != nil {
		return e, fmt.Errorf("header: %w", err)
	}
	if h.Type == chunkType {
		return e, errors.New("it holds another chunk")
	}

	e.SetSource(h.Source)
	e.SetType(h.Type)
	e.SetSubject(h.Subject)
	e.SetDataSchema(h.Schema)
	e.SetDataContentType(h.ContentType)
	for name, value := range h.Extensions {
		if err := e.Context.SetExtension(name, value); err != nil {
			return e, fmt.Errorf("extension %.32q: %w", name, err)
		}
	}
	if len(data) > 0 {
		e.DataEncoded = data
	}
	return e, nil
}
