package codec_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/test/fixture"
)

func FuzzRoundTrip(f *testing.F) {
	for name := range messages() {
		e := encode(f, name)
		f.Add(fixture.EventText(e), e.Data())
	}
	spec, status := fixture.EventText(encode(f, "spec")), fixture.EventText(encode(f, "status"))
	f.Add(spec+"\nresourceversion=2147483648\nmetadata={", []byte(`{"manifests":[null,1,{}]}`))
	f.Add(spec+"\nmetadata={\"labels\":{}}", []byte(`{"manifests":[ {"a": "<"} ],"deleteOption":{},"manifestConfigs":[],"executer":null}`))
	f.Add(spec+"\ndeletiontimestamp=2026-03-01T12:00:00.5+05:30", []byte(`ignored`))
	f.Add(spec+"\ndeletiontimestamp=9999-12-31T23:59:59-01:00", []byte{})
	f.Add(spec+"\ndeletiontimestamp=0000-01-01T00:00:00+01:00", []byte{})
	f.Add(spec+"\ntime=9999-12-31T23:59:59-01:00", []byte(`{}`))
	f.Add(strings.Replace(spec, "create_request", "", 1), []byte(`null`))
	f.Add(status+"\nsequenceid=-1", []byte(`{"conditions":[{"lastTransitionTime":"2026-03-01T12:00:00.5-07:00"}],"resourceStatus":[{}]}`))
	f.Add(status, []byte(`{"conditions":[{"lastTransitionTime":"9999-12-31T23:59:59-01:00"}]}`))

	f.Fuzz(func(t *testing.T, attributes string, payload []byte) {
		e, valid := fixture.TextEvent(attributes, payload)
		header, named := codec.Identify(e)
		message, err := codec.Decode(e)
		if err != nil || !valid {
			return
		}
		spec, isSpec := message.(codec.Spec)
		require.Equal(t, isSpec, named)
		require.Equal(t, spec.Header, header)

		encoded, err := codec.Encode(message)
		require.NoError(t, err)
		received, _ := fixture.TextEvent(fixture.EventText(encoded), encoded.Data())
		again, err := codec.Decode(received)
		require.NoError(t, err)
		require.Equal(t, meaning(t, message), meaning(t, again))
	})
}

// meaning leaves out what encoding is free to change: time zones, spacing, an empty
// list for none, and an action for none.
func meaning(t *testing.T, message codec.Message) string {
	t.Helper()
	var at time.Time
	switch m := message.(type) {
	case codec.Spec:
		usual := codec.Update
		if m.IsDelete() {
			usual = codec.Delete
		}
		at, m.Time, m.DeletedAt, m.Action = m.Time, time.Time{}, m.DeletedAt.UTC(), cmp.Or(m.Action, usual)
		message = m
	case codec.Status:
		at, m.Time, m.Action = m.Time, time.Time{}, cmp.Or(m.Action, codec.Update)
		message = m
	case codec.SpecResync:
		at, m.Time, m.Held = m.Time, time.Time{}, append([]codec.HeldVersion{}, m.Held...)
		message = m
	case codec.StatusResync:
		at, m.Time, m.Known = m.Time, time.Time{}, append([]codec.KnownStatus{}, m.Known...)
		message = m
	}
	text, err := json.Marshal(message)
	require.NoError(t, err)
	return fmt.Sprintf("%T at %s: %s", message, at.UTC(), text)
}
