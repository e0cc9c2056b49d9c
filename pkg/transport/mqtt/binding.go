package mqtt

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/eclipse/paho.golang/paho"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/internal/eventform"
)

// OCM departs from the CloudEvents MQTT binding by prefixing attribute names.
const attributePrefix = "ce-"

// toPublish maps an event to binary mode.
func toPublish(topic string, e event.Event) (*paho.Publish, error) {
	attributes, err := eventform.Check(topic, e)
	if err != nil {
		return nil, err
	}
	properties := &paho.PublishProperties{ContentType: e.DataContentType()}
	delete(attributes, "datacontenttype")
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		properties.User.Add(attributePrefix+name, attributes[name])
	}
	return &paho.Publish{Topic: topic, Payload: e.Data(), Properties: properties}, nil
}

// toMessage reads binary or structured mode.
func toMessage(p *paho.Publish) transport.Message {
	if strings.HasPrefix(p.Properties.ContentType, "application/cloudevents") {
		return eventform.ReadStructured(p.Topic, p.Payload)
	}
	e := event.New()
	err := readBinary(p, &e)
	return eventform.Message(p.Topic, e, err)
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
