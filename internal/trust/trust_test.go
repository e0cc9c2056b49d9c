package trust

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/envelope"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/test/fixture"
)

const password = "correct-horse-battery"

var edge1 = transport.Address{Source: fixture.Source, Cluster: fixture.Cluster}

func newKeys(t testing.TB) *Keys {
	keys, err := KeysFrom(NewSeed())
	require.NoError(t, err)
	return keys
}

func newChannels(t testing.TB) (hub, agent Channel) {
	h, a := newKeys(t), newKeys(t)
	return Channel{Enrolment: "first", Own: []*Keys{h}, Peers: []v1alpha1.PublicKeys{a.Public}},
		Channel{Enrolment: "first", Own: []*Keys{a}, Peers: []v1alpha1.PublicKeys{h.Public}}
}

func secret(value string) string {
	return `{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: s}, stringData: {password: "` + value + `"}}`
}

func encode(t testing.TB, m codec.Message) event.Event {
	e, err := codec.Encode(m)
	require.NoError(t, err)
	return e
}

func spec(t testing.TB, manifests ...string) event.Event {
	return encode(t, codec.Spec{Spec: fixture.Spec("shop", 3, fixture.Work(fixture.ReadOnly, manifests...))})
}

func protect(t testing.TB, c Channel, e event.Event) event.Event {
	e, err := c.Protect(edge1, e)
	require.NoError(t, err)
	return e
}

func TestNoPartOfAnEventCanBeChanged(t *testing.T) {
	hub, agent := newChannels(t)
	signed := protect(t, hub, spec(t, fixture.ConfigMap("shop", "a", "1")))
	_, _, err := agent.Open(edge1, signed)
	require.NoError(t, err)

	changes := map[string]func(*event.Event){
		"payload":      func(e *event.Event) { e.DataEncoded = bytes.Replace(e.Data(), []byte(`"1"`), []byte(`"2"`), 1) },
		"id":           func(e *event.Event) { e.SetID("other") },
		"source":       func(e *event.Event) { e.SetSource("other") },
		"type":         func(e *event.Event) { e.SetType(e.Type() + "x") },
		"subject":      func(e *event.Event) { e.SetSubject("other") },
		"schema":       func(e *event.Event) { e.SetDataSchema("urn:other") },
		"content type": func(e *event.Event) { e.SetDataContentType("text/plain") },
		"time":         func(e *event.Event) { e.SetTime(e.Time().Add(time.Nanosecond)) },
		"a delete":     func(e *event.Event) { e.SetExtension("deletiontimestamp", fixture.Time) },
		"algorithm none": func(e *event.Event) {
			e.SetExtension(envelope.SignatureExtension, base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))+"..")
		},
	}
	for name := range signed.Extensions() {
		changes["changed "+name] = func(e *event.Event) { e.SetExtension(name, "7") }
		if name != envelope.SignatureExtension {
			changes["removed "+name] = func(e *event.Event) { e.SetExtension(name, nil) }
		}
	}
	for name, change := range changes {
		altered := signed.Clone()
		change(&altered)
		_, _, err := agent.Open(edge1, altered)
		require.ErrorIs(t, err, ErrSignature, name)
	}
}

func TestAnEventCountsOnlyFromItsSenderAndInItsPlace(t *testing.T) {
	hub, agent := newChannels(t)
	e := spec(t, fixture.ConfigMap("shop", "a", "1"))
	stranger, _ := newChannels(t)
	earlier := hub
	earlier.Enrolment = "revoked"
	for name, tc := range map[string]struct {
		at   transport.Address
		e    event.Event
		want error
	}{
		"unsigned":             {edge1, e, ErrUnsigned},
		"another key":          {edge1, protect(t, stranger, e), ErrSignature},
		"reflected":            {edge1, protect(t, agent, e), ErrSignature},
		"an earlier enrolment": {edge1, protect(t, earlier, e), ErrSignature},
		"another cluster":      {transport.Address{Source: fixture.Source, Cluster: "edge2"}, protect(t, hub, e), ErrSignature},
		"another source":       {transport.Address{Source: "other", Cluster: fixture.Cluster}, protect(t, hub, e), ErrSignature},
	} {
		_, _, err := agent.Open(tc.at, tc.e)
		require.ErrorIs(t, err, tc.want, name)
	}
}

func TestSecretDataIsOnlyForThePinnedKeys(t *testing.T) {
	feedback := fixture.Status(workv1.WorkApplied, "")
	feedback.ResourceStatus.Manifests = []workv1.ManifestCondition{{
		ResourceMeta:    workv1.ManifestResourceMeta{Kind: "Secret", Name: "s"},
		StatusFeedbacks: workv1.StatusFeedbackResult{Values: []workv1.FeedbackValue{{Name: "p", Value: workv1.FieldValue{Type: workv1.String, String: new(password)}}}},
	}}
	for name, plain := range map[string]event.Event{
		"spec":   spec(t, fixture.ConfigMap("shop", "a", "visible"), secret(password)),
		"nested": spec(t, `{apiVersion: v1, kind: Template, metadata: {name: t}, objects: [`+secret(password)+`]}`),
		"status": encode(t, codec.Status{Agent: "a", Status: bundle.Status{Header: fixture.Delete("shop", 1).Header, Sequence: 1, Work: feedback}}),
	} {
		t.Run(name, func(t *testing.T) {
			hub, agent := newChannels(t)
			second := agent
			second.Own = []*Keys{newKeys(t), newKeys(t)}
			hub.Peers = append(hub.Peers, second.Own[1].Public)
			sealed := protect(t, hub, plain)
			require.Contains(t, string(plain.Data()), password)
			assert.NotContains(t, sealed.String(), password)
			assert.NotEqual(t, sealed.Data(), protect(t, hub, plain).Data(), "each send is sealed afresh")
			if hash := plain.Extensions()[statusHashExtension]; name == "status" {
				assert.NotEqual(t, hash, sealed.Extensions()[statusHashExtension])
			}

			_, err := codec.Decode(sealed)
			require.Error(t, err, "a peer without keys must not take the outline for the real thing")
			_, err = codec.Decode(Outline(sealed))
			require.NoError(t, err)
			for _, c := range []Channel{agent, second} {
				opened, _, err := c.Open(edge1, sealed)
				require.NoError(t, err)
				assert.JSONEq(t, string(plain.Data()), string(opened.Data()))
			}
			agent.Own = []*Keys{newKeys(t)}
			_, _, err = agent.Open(edge1, sealed)
			require.ErrorContains(t, err, "sealed for another key")
		})
	}
}

func TestOnlyTheSecretsOfABundleAreEncrypted(t *testing.T) {
	hub, _ := newChannels(t)
	plain := spec(t, fixture.ConfigMap("shop", "a", strings.Repeat("page ", 10_000)), secret(password))
	assert.Less(t, len(protect(t, hub, plain).Data()), len(plain.Data())+2000)
}

func TestALargePayloadIsSealedOnceForEachRecipient(t *testing.T) {
	hub, _ := newChannels(t)
	hub.Memo = NewMemo(200 << 10)
	large, other := spec(t, secret(strings.Repeat("a", 100<<10))), spec(t, secret(strings.Repeat("b", 100<<10)))
	first := protect(t, hub, large).Data()
	assert.Equal(t, first, protect(t, hub, large).Data())
	protect(t, hub, other)
	second := protect(t, hub, large).Data()
	assert.NotEqual(t, first, second, "there is room for one")
	hub.Peers = []v1alpha1.PublicKeys{newKeys(t).Public}
	assert.NotEqual(t, second, protect(t, hub, large).Data())
}

// An agent and its hub keep what a seed gives, so that may never change. OpenSSL computed these values.
func TestASeedAlwaysGivesTheSameKeysAndSignatures(t *testing.T) {
	keys, err := KeysFrom(bytes.Repeat([]byte{1}, seedBytes))
	require.NoError(t, err)
	public, err := json.Marshal(keys.Public)
	require.NoError(t, err)
	assert.JSONEq(t, `{"signing": "3MJO4xGh9npr3S15px90JOIxGwt/FUn1wS8PZ5rrQWQ=", "sealing": "BFuGoKev+1w9XrS0iqIMtSiI63ttKLGe1LkirDlhiDqIm/0Qa3VoW2i7+YHXv0B/a7pbYYs1GTYH2IO48FR42z0="}`, string(public))
	e := protect(t, Channel{Enrolment: "first", Own: []*Keys{keys}}, newEvent(PromptType, "1", "hub", []byte("{}")))
	assert.Equal(t, "eyJhbGciOiJFZERTQSJ9..OQJtxcZpHBdxu5mB0pPr2iSN07eLH8ChqhdyFHiqHVU4B_0AJnBpR1YrOodlCUmTXtPUuv7j3buQqOW1MSFXCw", Post(e).Signature)
}

func TestATokenIsReadAsPeopleCopyIt(t *testing.T) {
	want := Token{API: "https://hub.example.com:8443", Pins: [][]byte{{1}}, Secret: password, Cluster: "edge1"}
	text := want.Encode()
	assert.Regexp(t, `^[\w.-]+$`, text)
	for _, typed := range []string{text, " " + text + "\r\n", "\uFEFF" + text, text[:60] + "\n" + text[60:]} {
		got, err := ParseToken(typed)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	want.API = "http://hub.example.com"
	for typed, cause := range map[string]string{text[:len(text)-9]: "cut short", password: "does not start with", want.Encode(): "damaged"} {
		_, err := ParseToken(typed)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), typed)
	}
}

func BenchmarkProtectAndOpen(b *testing.B) {
	hub, agent := newChannels(b)
	for name, e := range map[string]event.Event{"plain": spec(b, fixture.Deployment("shop", 1)), "secret": spec(b, fixture.Deployment("shop", 1), secret(password))} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _, err := agent.Open(edge1, protect(b, hub, e))
				require.NoError(b, err)
			}
		})
	}
}
