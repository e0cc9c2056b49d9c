// Package codec turns bundles into the CloudEvents of Open Cluster Management's
// work protocol, and back.
//
// What it encodes, a stock OCM peer accepts. When decoding it ignores unknown
// extensions and payload fields, and checks form only: whether a bundle is
// valid is for [bundle.Validate] to say.
package codec

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/uuid"
	kjson "sigs.k8s.io/json"
)

const (
	typePrefix = "io.open-cluster-management.works.v1alpha1.manifestbundles."

	subresourceSpec   = "spec"
	subresourceStatus = "status"

	resyncRequest Action = "resync_request"
)

// Action says why a spec or status was sent. It changes nothing for a receiver:
// a spec is a delete if, and only if, it has a deletion time.
type Action string

// The actions of the protocol.
const (
	Create         Action = "create_request"
	Update         Action = "update_request"
	Delete         Action = "delete_request"
	ResyncResponse Action = "resync_response"
)

// Message is a [Spec], [Status], [SpecResync] or [StatusResync].
type Message interface {
	encode() (event.Event, error)
}

// Encode returns the event for a message, with a new event ID.
func Encode(m Message) (event.Event, error) {
	e, err := m.encode()
	if err == nil {
		err = e.Validate()
	}
	if err != nil {
		return event.Event{}, fmt.Errorf("encode event: %w", err)
	}
	return e, nil
}

// Decode returns the message in an event.
func Decode(e event.Event) (Message, error) {
	if err := checkTime("the event's time", e.Time()); err != nil {
		return nil, err
	}
	switch subresource, action := splitType(e); {
	case subresource == subresourceSpec && action == resyncRequest:
		return decodeSpecResync(e)
	case subresource == subresourceSpec:
		return decodeSpec(e, action)
	case subresource == subresourceStatus && action == resyncRequest:
		return decodeStatusResync(e)
	case subresource == subresourceStatus:
		return decodeStatus(e, action)
	}
	return nil, fmt.Errorf("event type %q is not part of the work protocol", e.Type())
}

// splitType returns empty strings for an event of another protocol.
func splitType(e event.Event) (subresource string, action Action) {
	rest, ours := strings.CutPrefix(e.Type(), typePrefix)
	subresource, name, complete := strings.Cut(rest, ".")
	if !ours || !complete {
		return "", ""
	}
	return subresource, Action(name)
}

func newEvent(subresource string, action Action, sender, cluster string, at time.Time) event.Event {
	e := event.New()
	e.SetID(uuid.NewString())
	e.SetType(typePrefix + subresource + "." + string(action))
	e.SetSource(sender)
	if !at.IsZero() {
		e.SetTime(at.UTC())
	}
	e.SetExtension(extClusterName, cluster)
	e.SetExtension(extOriginalSource, "")
	return e
}

func withPayload(e event.Event, payload any) (event.Event, error) {
	data, err := json.Marshal(payload)
	e.SetDataContentType(event.ApplicationJSON)
	e.DataEncoded = data
	return e, err
}

func decodePayload(e event.Event, into any) error {
	return decodePayloadWith(kjson.UnmarshalCaseSensitivePreserveInts, e, into)
}

func decodePayloadWith(unmarshal func([]byte, any) error, e event.Event, into any) error {
	if media := e.DataMediaType(); media != "" && media != event.ApplicationJSON {
		return fmt.Errorf("content type %q is not %s", media, event.ApplicationJSON)
	}
	if err := unmarshal(e.Data(), into); err != nil {
		return fmt.Errorf("payload: %w", err)
	}
	return nil
}
