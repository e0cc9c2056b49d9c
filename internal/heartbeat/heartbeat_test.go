package heartbeat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/codec"
)

var session = Session{Run: "k3v9", Connection: 2}

var samples = []Message{
	Beat{Session: session, Digest: Term("id", 1, "hash")},
	Beat{Session: session, Echo: 7, Hello: true, About: &About{Name: "edge1 on box", Version: "v1", KubernetesVersion: "v1.34.3", IntervalMillis: 60_000}},
	Goodbye{session},
	Probe{Token: 7, Sequence: 2136511714139574272, Reply: true, Resync: true},
}

func TestEachMessageSurvivesAndIsNoneOfOCMs(t *testing.T) {
	for _, m := range samples {
		e := Encode("sender", m)
		require.NoError(t, e.Validate())
		decoded, err := Decode(e)
		require.NoError(t, err)
		assert.Equal(t, m, decoded)
		_, err = codec.Decode(e)
		assert.ErrorContains(t, err, "not part of the work protocol")
	}
}

func TestABadHeartbeatIsRefused(t *testing.T) {
	for cause, beat := range map[string]Beat{
		"no run":    {},
		"interval":  {Session: session, About: &About{IntervalMillis: 1 << 62}},
		"more than": {Session: session, About: &About{IntervalMillis: 1000, Version: strings.Repeat("v", 257)}},
	} {
		_, err := Decode(Encode("sender", beat))
		assert.ErrorContains(t, err, cause)
	}
}

// Both sides must agree on this for good. It is the start of: printf 'id\0001\000hash' | sha256sum
func TestATermIsFixed(t *testing.T) {
	text, err := Term("id", 1, "hash").MarshalText()
	require.NoError(t, err)
	assert.Equal(t, "de17a1961697ff06cddd538d0263c92a", string(text))
}

func FuzzDecode(f *testing.F) {
	for _, m := range samples {
		e := Encode("sender", m)
		f.Add(e.Type(), e.Data())
	}
	f.Add(beatType, []byte(`{"run": "a", "conn": 1, "digest": "00"}`))
	f.Add(probeType, []byte(`null`))
	f.Fuzz(func(t *testing.T, eventType string, data []byte) {
		e := Encode("sender", Probe{})
		e.SetType(eventType)
		e.DataEncoded = data
		if m, err := Decode(e); err == nil {
			again, err := Decode(Encode("sender", m))
			require.NoError(t, err)
			require.Equal(t, m, again)
		}
	})
}
