package trust

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/go-jose/go-jose/v4"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/envelope"
	"github.com/spokewire/spokewire/pkg/transport"
)

var (
	// ErrUnsigned means that an event has no signature.
	ErrUnsigned = errors.New("it is not signed")
	// ErrSignature means that an event is not as a pinned key has signed it for this place.
	ErrSignature = errors.New("it was altered, was meant for another place or is signed with an unknown key")
)

// Reason is the label of a refusal in metrics.
func Reason(err error) string {
	if errors.Is(err, ErrUnsigned) {
		return "unsigned"
	}
	return "signature"
}

// Channel is one side of an enrolment.
type Channel struct {
	Enrolment string
	// Own has the keys that open events. The first signs.
	Own []*Keys
	// Peers has the keys that may sign, and that can open what is sealed.
	Peers []v1alpha1.PublicKeys
	// Memo may be nil.
	Memo *Memo
}

// Protect returns an event that is signed for an address, with its Secret data sealed.
func (c Channel) Protect(to transport.Address, e event.Event) (event.Event, error) {
	e, err := c.seal(envelope.Marked(e)) // Under the signature, the mark cannot be taken off.
	if err != nil {
		return e, fmt.Errorf("%w: seal it: %w", transport.ErrInvalid, err)
	}
	signed, err := c.Own[0].signer.Sign(c.statement(to, e))
	if err != nil {
		return e, err
	}
	signature, err := signed.DetachedCompactSerialize()
	e.SetExtension(envelope.SignatureExtension, signature)
	return e, err
}

// Open returns the event that was protected, and which of the peers has signed it.
func (c Channel) Open(at transport.Address, e event.Event) (_ event.Event, peer int, _ error) {
	text, _ := e.Extensions()[envelope.SignatureExtension].(string)
	if text == "" {
		return e, 0, ErrUnsigned
	}
	statement := c.statement(at, e)
	signature, err := jose.ParseDetached(text, statement, []jose.SignatureAlgorithm{jose.EdDSA})
	for peer = len(c.Peers) - 1; err == nil && peer >= 0; peer-- {
		if signature.DetachedVerify(statement, ed25519.PublicKey(c.Peers[peer].Signing)) == nil {
			e.Context = e.Context.Clone()
			e.SetExtension(envelope.SignatureExtension, nil)
			e, err = c.unseal(e)
			return e, peer, err
		}
	}
	return e, 0, ErrSignature
}

// statement is the payload of the JWS. It has each attribute as text, which every transport keeps.
func (c Channel) statement(at transport.Address, e event.Event) []byte {
	extensions := map[string]string{}
	for name, value := range e.Extensions() {
		if name != envelope.SignatureExtension {
			extensions[name], _ = types.Format(value) // A valid event has no other types.
		}
	}
	sum := sha256.Sum256(e.Data())
	statement, _ := json.Marshal([]any{ // Texts cannot fail.
		c.Enrolment, at.Source, at.Cluster,
		e.ID(), e.Source(), e.Type(), e.Subject(), e.Time().UTC().Format(time.RFC3339Nano), e.DataSchema(), e.DataContentType(), extensions, sum[:],
	})
	return statement
}
