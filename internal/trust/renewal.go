package trust

import (
	"encoding/json"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/uuid"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/envelope"
)

// The events of a renewal. They pass the broker or, if that no longer lets the agent in, the hub's API.
const (
	// PromptType asks an agent for a Renewal.
	PromptType = "io.spokewire.link.v1.renewal.prompt"
	// RenewalType carries a [Renewal], and RenewedType a [Renewed].
	RenewalType = "io.spokewire.link.v1.renewal.request"
	RenewedType = "io.spokewire.link.v1.renewal.grant"
)

// Renewal says what an agent holds, and asks for a new grant if that is outdated.
type Renewal struct {
	// Nonce keeps an earlier grant from passing for the answer.
	Nonce        string `json:"nonce"`
	KeysRevision int64  `json:"keysRevision"`
	// Certificate is the one that the agent has, and CertificateRequest is for the next.
	Certificate        []byte `json:"certificate,omitempty"`
	CertificateRequest []byte `json:"certificateRequest"`
}

// Renewed answers a [Renewal].
type Renewed struct {
	Nonce string         `json:"nonce"`
	Grant v1alpha1.Grant `json:"grant"`
}

// NewEvent returns one of a renewal's events.
func NewEvent(eventType, sender string, payload any) (event.Event, error) {
	data, err := json.Marshal(payload)
	return newEvent(eventType, uuid.NewString(), sender, data), err
}

func newEvent(eventType, id, sender string, data []byte) event.Event {
	e := event.New()
	e.SetID(id)
	e.SetSource(sender)
	e.SetType(eventType)
	e.SetDataContentType(event.ApplicationJSON)
	e.DataEncoded = data
	return e
}

// Posted is a signed event of a renewal as the body of an HTTP request or answer.
type Posted struct {
	ID        string `json:"id"`
	Source    string `json:"source"`
	Data      []byte `json:"data"`
	Signature string `json:"signature"`
}

// Post takes an event from [NewEvent] that is protected.
func Post(e event.Event) Posted {
	signature, _ := e.Extensions()[envelope.SignatureExtension].(string)
	return Posted{e.ID(), e.Source(), e.Data(), signature}
}

// Event undoes [Post]. The result is yet to be opened.
func (p Posted) Event(eventType string) event.Event {
	e := envelope.Marked(newEvent(eventType, p.ID, p.Source, p.Data))
	e.SetExtension(envelope.SignatureExtension, p.Signature)
	return e
}
