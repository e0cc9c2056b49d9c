package api

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/spokewire/spokewire/internal/hub/store"
)

// concealedExport passes on a recording of the log, without what only an admin may see of the hub's own events.
// Specs and statuses come to it redacted.
type concealedExport struct {
	w io.Writer
	concealer
	// partial is the start of a line.
	partial []byte
}

func (x *concealedExport) Write(data []byte) (int, error) {
	text := slices.Concat(x.partial, data)
	whole := bytes.LastIndexByte(text, '\n') + 1
	x.partial = text[whole:]
	var out bytes.Buffer
	for line := range bytes.Lines(text[:whole]) {
		shown, err := x.line(line)
		if err != nil {
			return 0, err
		}
		out.Write(shown)
	}
	_, err := out.WriteTo(x.w)
	return len(data), err
}

func (x *concealedExport) line(line []byte) ([]byte, error) {
	var e struct {
		Type string          `json:"type"`
		Data json.RawMessage `json:"data"`
	}
	switch err := json.Unmarshal(line, &e); {
	case err != nil || store.IsUserEvent(e.Type):
		return nil, err
	case !strings.HasPrefix(e.Type, "io.spokewire.") || len(e.Data) == 0:
		return line, nil
	}
	data, err := x.eventData(e.Data)
	at := bytes.LastIndex(line, e.Data)
	return slices.Concat(line[:at], data, line[at+len(e.Data):]), err
}

// eventData conceals annotations, and drops hashes: that of a status has no key, and so would confirm a guess at its feedback.
func (x *concealedExport) eventData(data json.RawMessage) (_ json.RawMessage, err error) {
	var fields map[string]json.RawMessage
	if !bytes.HasPrefix(data, []byte("{")) {
		return data, nil
	} else if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	for name, value := range fields {
		switch {
		case name == "hash" || strings.HasSuffix(name, "Hash"):
			delete(fields, name)
		case name == "annotations":
			var annotations map[string]string
			if err = json.Unmarshal(value, &annotations); err == nil {
				fields[name], err = json.Marshal(x.annotations(annotations))
			}
		case name == "metadata" || name == "holding":
			fields[name], err = x.eventData(value)
		}
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(fields)
}
