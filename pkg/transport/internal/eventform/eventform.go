// Package eventform holds the rules for events that every transport shares, so that
// an event which one of them sends or accepts is good for the others too.
package eventform

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/google/uuid"

	"github.com/spokewire/spokewire/pkg/transport"
)

// MaxBytes is the most that a transport sends or accepts in one message.
const MaxBytes = 16 << 20

// Check returns the attributes of an event as text, if it may be sent on the topic.
func Check(topic string, e event.Event) (map[string]string, error) {
	if topic == "" || strings.ContainsAny(topic, "+#") || !isText(topic) {
		return nil, fmt.Errorf("%w: %q is not a topic to publish on", transport.ErrInvalid, topic)
	}
	if err := e.Validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", transport.ErrInvalid, err)
	}

	attributes := map[string]any{"specversion": e.SpecVersion(), "id": e.ID(), "source": e.Source(), "type": e.Type()}
	if !e.Time().IsZero() {
		attributes["time"] = e.Time()
	}
	for name, value := range map[string]string{"subject": e.Subject(), "dataschema": e.DataSchema(), "datacontenttype": e.DataContentType()} {
		if value != "" {
			attributes[name] = value
		}
	}
	maps.Copy(attributes, e.Extensions())

	texts := make(map[string]string, len(attributes))
	for name, attribute := range attributes {
		value, err := types.Format(attribute)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w: attribute %s: %w", transport.ErrInvalid, name, err)
		case len(value) > math.MaxUint16: // MQTT would cut it off.
			return nil, fmt.Errorf("%w: attribute %s has %d bytes, and the limit is %d", transport.ErrTooLarge, name, len(value), math.MaxUint16)
		case !isText(value):
			return nil, fmt.Errorf("%w: attribute %s has control characters or is not UTF-8", transport.ErrInvalid, name)
		}
		texts[name] = value
	}
	return texts, nil
}

// CheckSize refuses a message that a broker would answer by closing the connection.
func CheckSize(size, brokerLimit int64) error {
	if limit := min(brokerLimit, MaxBytes); size > limit {
		return fmt.Errorf("%w: it has %d bytes and the limit is %d", transport.ErrTooLarge, size, limit)
	}
	return nil
}

// isText reports whether s is free of what makes a broker drop the connection.
func isText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool {
		return unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r)
	})
}

// ReadStructured reads an event in CloudEvents' JSON format.
func ReadStructured(topic string, payload []byte) (m transport.Message) {
	defer func() {
		// The SDK panics on some malformed events, which any publisher could send.
		if fault := recover(); fault != nil {
			m = transport.Message{Topic: topic, Event: event.New(), Err: fmt.Errorf("malformed event: %v", fault)}
		}
	}()
	var e event.Event
	if err := json.Unmarshal(payload, &e); err != nil {
		return transport.Message{Topic: topic, Event: event.New(), Err: err}
	}
	return Message(topic, e, nil)
}

// Message checks an event that has been read, with whatever went wrong in reading it.
func Message(topic string, e event.Event, err error) transport.Message {
	if e.Context == nil {
		e = event.New()
	}
	if e.ID() == "" { // Stock peers do without one.
		e.SetID(uuid.NewString())
	}
	return transport.Message{Topic: topic, Event: e, Err: errors.Join(err, e.Validate())}
}
