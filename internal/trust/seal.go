package trust

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/go-jose/go-jose/v4"

	"github.com/spokewire/spokewire/internal/redact"
)

const (
	// sealedType makes a peer without keys drop the event, and not apply its outline.
	sealedType     = "application/vnd.spokewire.sealed"
	manifestsField = "manifests"
	// statusHashExtension has no key, and so would confirm a guess at what is sealed.
	statusHashExtension = "statushash"
)

// sealed is the payload of an event with Secret data.
type sealed struct {
	// Outline is the payload with tokens for that data, so that a recording is still of use.
	Outline json.RawMessage `json:"outline"`
	// JWE holds a [hidden].
	JWE json.RawMessage `json:"jwe"`
}

type fields = map[string]json.RawMessage

// hidden has what differs between a payload and its outline.
type hidden struct {
	Fields    fields                  `json:"fields,omitempty"`
	Manifests map[int]json.RawMessage `json:"manifests,omitempty"`
}

// seal changes the context of e.
func (c Channel) seal(e event.Event) (_ event.Event, err error) {
	outline := redact.Keyed(slices.Concat(c.Own[0].redaction, []byte(c.Enrolment))).Event(e)
	if bytes.Equal(outline.Data(), e.Data()) {
		return e, nil
	}
	if hash, has := outline.Extensions()[statusHashExtension]; has {
		e.SetExtension(statusHashExtension, hash)
	}
	e.SetDataContentType(sealedType)
	e.DataEncoded, err = c.Memo.remember(c, e.Data(), func() ([]byte, error) { return c.sealPayload(e.Data(), outline.Data()) })
	return e, err
}

func (c Channel) sealPayload(payload, outline []byte) ([]byte, error) {
	plaintext, err := difference(payload, outline)
	if err != nil {
		return nil, err
	}
	recipients := make([]jose.Recipient, len(c.Peers))
	for i, peer := range c.Peers {
		recipients[i].Algorithm = jose.ECDH_ES_A256KW
		if recipients[i].Key, err = sealingKey(peer); err != nil {
			return nil, err
		}
	}
	encrypter, err := jose.NewMultiEncrypter(jose.A256GCM, recipients, nil)
	if err != nil {
		return nil, err
	}
	jwe, err := encrypter.Encrypt(plaintext)
	if err != nil {
		return nil, err
	}
	return json.Marshal(sealed{outline, json.RawMessage(jwe.FullSerialize())})
}

// difference leaves out the manifests that hold no Secret, which compress well and may have megabytes.
func difference(payload, outline []byte) ([]byte, error) {
	whole, manifests, err := split(payload)
	shown, shownManifests, outlineErr := split(outline)
	if err != nil || outlineErr != nil || len(manifests) != len(shownManifests) {
		return nil, errors.New("its payload is not a JSON object")
	}
	h := hidden{whole, map[int]json.RawMessage{}}
	maps.DeleteFunc(h.Fields, func(name string, value json.RawMessage) bool {
		return name == manifestsField || bytes.Equal(value, shown[name])
	})
	for i, manifest := range manifests {
		if !bytes.Equal(manifest, shownManifests[i]) {
			h.Manifests[i] = manifest
		}
	}
	return json.Marshal(h)
}

func split(payload []byte) (all fields, manifests []json.RawMessage, err error) {
	if err = json.Unmarshal(payload, &all); err == nil && all[manifestsField] != nil {
		err = json.Unmarshal(all[manifestsField], &manifests)
	}
	return all, manifests, err
}

// unseal changes the context of e.
func (c Channel) unseal(e event.Event) (_ event.Event, err error) {
	if e.DataContentType() != sealedType {
		return e, nil
	}
	var s sealed
	var h hidden
	if err = json.Unmarshal(e.Data(), &s); err == nil {
		err = c.decrypt(s.JWE, &h)
	}
	if err == nil {
		e.DataEncoded, err = h.fill(s.Outline)
	}
	if err != nil {
		return e, fmt.Errorf("its Secret data cannot be opened: %w", err)
	}
	e.SetDataContentType(event.ApplicationJSON)
	e.DataBase64 = false
	return e, nil
}

func (c Channel) decrypt(text []byte, into *hidden) error {
	jwe, err := jose.ParseEncryptedJSON(string(text), []jose.KeyAlgorithm{jose.ECDH_ES_A256KW}, []jose.ContentEncryption{jose.A256GCM})
	if err != nil {
		return err
	}
	for _, own := range c.Own {
		if _, _, plaintext, err := jwe.DecryptMulti(own.sealing); err == nil {
			return json.Unmarshal(plaintext, into)
		}
	}
	return errors.New("it is sealed for another key")
}

func (h hidden) fill(outline []byte) ([]byte, error) {
	whole, manifests, err := split(outline)
	if err != nil || whole == nil {
		return nil, errors.New("its outline is not a JSON object")
	}
	for i, manifest := range h.Manifests {
		if i < 0 || i >= len(manifests) {
			return nil, fmt.Errorf("its outline has no manifest %d", i)
		}
		manifests[i] = manifest
	}
	if maps.Copy(whole, h.Fields); len(h.Manifests) > 0 {
		if whole[manifestsField], err = json.Marshal(manifests); err != nil {
			return nil, err
		}
	}
	return json.Marshal(whole)
}

// Outline returns what anyone can read of an event. It verifies nothing.
func Outline(e event.Event) event.Event {
	var s sealed
	if e.Context == nil || e.DataContentType() != sealedType || json.Unmarshal(e.Data(), &s) != nil {
		return e
	}
	e.Context = e.Context.Clone()
	e.SetDataContentType(event.ApplicationJSON)
	e.DataEncoded, e.DataBase64 = s.Outline, false
	return e
}
