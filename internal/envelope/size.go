package envelope

import (
	"encoding/base64"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
)

const (
	// What frames one attribute, and what the standard attributes need beside their values.
	attributeOverhead = 8
	eventOverhead     = 128
	// chunkOverhead is about what a chunk's attributes take.
	chunkOverhead = 384
)

// Size estimates an event's size in binary mode.
func Size(e event.Event) int {
	size := eventOverhead + len(e.Data()) + len(e.ID()) + len(e.Source()) + len(e.Type()) + len(e.Subject()) + len(e.DataSchema())
	for name, value := range e.Extensions() {
		size += attributeOverhead + len(name) + len(text(value))
	}
	return size
}

// wireBytes estimates an event's size in structured mode, the larger of the two.
func wireBytes(e event.Event) int {
	data := len(e.Data())
	attributes := 2 * (Size(e) - data) // JSON in an attribute is escaped.
	if e.DataBase64 || e.DataMediaType() != event.ApplicationJSON {
		data = base64Bytes(data)
	}
	return attributes + data
}

func base64Bytes(n int) int { return base64.StdEncoding.EncodedLen(n) }

// text returns an attribute as binary mode carries it, or "".
func text(value any) string {
	if s, ok := value.(string); ok || value == nil {
		return s
	}
	s, _ := types.Format(value)
	return s
}
