package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAHubWithAFullDiskAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.expected = []string{"disk is full"}
	s.applyAndWait(s.ConfigMap("a", "1"))
	require.NoError(t, s.hub.LimitFileSize(400<<10))
	_, err := s.try("apply", "-f", s.workFile("", s.ConfigMap("a", noise(800<<10))))
	require.ErrorContains(t, err, "the hub's disk is full")
	assert.EqualValues(t, 1, s.work().Generation)

	s.hub.Kill()
	s.start(s.hub.Process)
	assert.EqualValues(t, 1, s.work().Generation)
	assert.Equal(t, map[string]string{"a": "1"}, s.Values())
	assert.Contains(t, s.applyAndWait(s.ConfigMap("a", "2")), "version 2")
}

func TestAnAgentWithAFullDiskSaysSoAndAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.expected = []string{"disk is full"}
	s.applyAndWait(s.ConfigMap("a", "1"))
	require.NoError(t, s.agent.LimitFileSize(400<<10))
	large := noise(800 << 10)
	s.apply("", s.ConfigMap("a", large))
	s.awaitShown("Applied is False: .*cannot store it: .*disk is full")
	assert.Equal(t, 1, s.metric(s.hub, "spokewire_hub_bundles_undelivered"))
	assert.Equal(t, map[string]string{"a": "1"}, s.Values())

	require.NoError(t, s.agent.LimitFileSize(0))
	s.agent.Kill() // Rather than wait for the next resend.
	s.start(s.agent.Process)
	s.wait()
	assert.Len(t, s.Values()["a"], len(large))
}
