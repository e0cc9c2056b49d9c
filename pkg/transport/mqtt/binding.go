package mqtt

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/eclipse/paho.golang/paho"
	"github.com/google/uuid"

	"github.com/spokewire/spokewire/pkg/transport"
)

// OCM departs from the CloudEvents MQTT binding by prefixing attribute names.
const attributePrefix = "ce-"

// toPublish maps an event to binary mode.
func toPublish(topic string, e event.Event) (*paho.Publish, error) {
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
	if e.Subject() != "" {
		attributes["subject"] = e.Subject()
	}
	if e.DataSchema() != "" {
		attributes["dataschema"] = e.DataSchema()
	}
	maps.Copy(attributes, e.Extensions())

	properties := &paho.PublishProperties{ContentType: e.DataContentType()}
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		value, err := types.Format(attributes[name])
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w: attribute %s: %w", transport.ErrInvalid, name, err)
		case len(value) > math.MaxUint16: // paho would cut it off.
			return nil, fmt.Errorf("%w: attribute %s has %d bytes, and MQTT allows %d", transport.ErrTooLarge, name, len(value), math.MaxUint16)
		case !isText(value):
			return nil, fmt.Errorf("%w: attribute %s has control characters or is not UTF-8", transport.ErrInvalid, name)
		}
		properties.User.Add(attributePrefix+name, value)
	}
	return &paho.Publish{Topic: topic, Payload: e.Data(), Properties: properties}, nil
}

// isText reports whether s is free of what makes a broker drop the connection.
func isText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool {
		return unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r)
	})
}

// toMessage reads binary or structured mode.
func toMessage(p *paho.Publish) transport.Message {
	m := transport.Message{Topic: p.Topic, Event: event.New()}
	if strings.HasPrefix(p.Properties.ContentType, "application/cloudevents") {
		var structured event.Event
		if m.Err = json.Unmarshal(p.Payload, &structured); m.Err != nil {
			return m
		}
		m.Event = structured
	} else {
		m.Err = readBinary(p, &m.Event)
	}
	if m.Event.Context == nil {
		m.Event = event.New()
	}
	if m.Event.ID() == "" { // Stock peers do without one.
		m.Event.SetID(uuid.NewString())
	}
	m.Err = errors.Join(m.Err, m.Event.Validate())
	return m
}

func readBinary(p *paho.Publish, e *event.Event) error {
	e.DataEncoded = p.Payload
	e.SetDataContentType(p.Properties.ContentType)
	var errs []error
	for _, property := range p.Properties.User {
		name, isAttribute := strings.CutPrefix(property.Key, attributePrefix)
		if !isAttribute {
			continue
		}
		switch value := property.Value; name {
		case "specversion":
			if value != event.CloudEventsVersionV1 {
				errs = append(errs, fmt.Errorf("specversion is %.16q, not 1.0", value))
			}
		case "id":
			e.SetID(value)
		case "source":
			e.SetSource(value)
		case "type":
			e.SetType(value)
		case "subject":
			e.SetSubject(value)
		case "dataschema":
			e.SetDataSchema(value)
		case "datacontenttype":
			e.SetDataContentType(value)
		case "time":
			at, err := time.Parse(time.RFC3339Nano, value)
			errs = append(errs, err)
			e.SetTime(at)
		default:
			errs = append(errs, e.Context.SetExtension(name, value))
		}
	}
	return errors.Join(errs...)
}
