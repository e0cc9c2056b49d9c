package e2e

import (
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// noise returns text that compresses to no less than half.
func noise(length int) string {
	data := make([]byte, length/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return hex.EncodeToString(data)
}

func TestABundleAboveTheBrokersLimitArrivesOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	s := newSite(t).withoutKeys()
	config := s.startMosquitto()
	require.NoError(t, s.mosquitto.LimitPackets(t.Context(), 128_000))
	s.startHub(config)
	large := noise(600 << 10)
	s.apply("", s.ConfigMap("a", large))
	s.awaitShown("Applied is False: version 1 does not reach the cluster: .* the limit is 128000; split the bundle")

	s.startAgent()
	s.wait()
	assert.True(t, s.Values()["a"] == large) //nolint:testifylint // A diff of this is no help.
}

func TestOurOwnPeersCompress(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	proxy := s.behindProxy("")
	s.startAgent()
	s.awaitListed("Connected")
	before, text := proxy.Bytes(), strings.Repeat("listen 8080; ", 5000)
	s.applyAndWait(s.ConfigMap("a", text))
	assert.Less(t, proxy.Bytes()-before, int64(len(text)/5))
}
