package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestKillingTheHubAfterApplyLosesNothing(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, s *site) {
		// With the agent away, the hub's log is the only place that can hold the change.
		for _, value := range []string{"created", "updated"} {
			require.NoError(t, s.agent.Stop())
			s.apply("", s.ConfigMap("a", value))
			s.hub.Kill()
			s.start(s.hub.Process)
			s.start(s.agent.Process)
			s.wait()
			assert.Equal(t, map[string]string{"a": value}, s.Values())
		}

		s.apply("", s.ConfigMap("a", "in flight"))
		s.hub.Kill()
		s.start(s.hub.Process)
		s.wait()
		assert.Equal(t, map[string]string{"a": "in flight"}, s.Values())

		s.delete()
		s.hub.Kill()
		s.start(s.hub.Process)
		s.awaitShown("not found")
		assert.Empty(t, s.Values())
	})
}

func TestAStatusFromWhileTheHubWasAwayArrives(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, s *site) {
		s.Create(testenv.ConfigMaps, s.ConfigMap("a", "1"))
		s.run("apply", "--wait", "-f", s.workFile(fixture.ReadOnly, s.ConfigMap("a", "1")))
		require.NoError(t, s.hub.Stop())
		sent := s.metric(s.agent, statusesSent)
		s.Delete(testenv.ConfigMaps, "a")
		if s.mosquitto != nil { // The broker takes the status, and nobody gets it.
			testenv.Eventually(t, func(c *assert.CollectT) {
				assert.Greater(c, s.metric(s.agent, statusesSent), sent)
			})
		}
		s.start(s.hub.Process)
		s.awaitShown(`shop +1 +True +False +NotFound`)
	})
}

func TestAnAgentAppliesWhatItStoredWithNoBroker(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.applyAndWait(s.ConfigMap("a", "1"))
	require.NoError(t, s.hub.Stop())
	s.agent.Kill()
	s.Delete(testenv.ConfigMaps, "a")

	require.NoError(t, s.agent.Launch(t.Context()))
	s.awaitMetric(s.agent, passesOK, 1)
	assert.Equal(t, map[string]string{"a": "1"}, s.Values())
	_, err := s.agent.Get(t.Context(), "/healthz")
	require.NoError(t, err)
	_, err = s.agent.Get(t.Context(), "/readyz")
	assert.ErrorContains(t, err, "not connected to the broker")
}

func TestARestartOrALostStateRewritesNothing(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.applyAndWait(s.ConfigMap("a", "1"))
	writes := s.settledWrites()
	for _, loseState := range []bool{false, true} {
		require.NoError(t, s.agent.Stop())
		if loseState {
			require.NoError(t, os.RemoveAll(s.agent.StateDir))
		}
		s.start(s.agent.Process)
		s.awaitMetric(s.agent, passesOK, 1)
		assert.Equal(t, writes, s.Writes())
	}
}

func TestAnAgentThatWasAwayGetsOnlyTheNewestVersion(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	require.NoError(t, s.agent.Stop())
	for _, name := range []string{"a", "b", "c"} {
		s.apply("", s.ConfigMap(name, "1"))
	}
	s.awaitShown("no word from cluster edge1 on version 3")
	s.start(s.agent.Process)
	s.wait()
	s.awaitMetric(s.agent, `spokewire_agent_specs_total{verdict="accepted"}`, 1)
	assert.Equal(t, map[string]string{"c": "1"}, s.Values())
}

func TestOrphaningHoldsThoughTheAgentMissedIt(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.applyAndWait(s.ConfigMap("a", "1"))
	require.NoError(t, s.agent.Stop())
	s.apply(fixture.Orphan, s.ConfigMap("a", "1"))
	s.delete()

	s.start(s.agent.Process)
	s.awaitShown("not found")
	require.Equal(t, map[string]string{"a": "1"}, s.Values())
	assert.Empty(t, s.Get(testenv.ConfigMaps, "a").GetOwnerReferences())
}

func TestTheHubTakesChangesWhileItsBrokerIsAway(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startHub(s.startMosquitto()).startAgent()
	s.mosquitto.Kill()
	s.awaitMetric(s.hub, "spokewire_hub_broker_connected", 0)
	s.apply("", s.ConfigMap("a", "1"))
	s.awaitMetric(s.hub, "spokewire_hub_bundles_undelivered", 1)

	s.start(s.mosquitto.Process)
	s.wait()
	s.awaitMetric(s.hub, "spokewire_hub_bundles_undelivered", 0)
}

func TestAnAgentWithoutItsAPIServerSaysSoAndFinishesLater(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.applyAndWait(s.ConfigMap("a", "1"))
	s.delete("--wait")
	require.NoError(t, s.agent.Stop())

	restore := s.cutOffSpoke()
	require.NoError(t, s.agent.Launch(t.Context()))
	s.apply("", s.ConfigMap("a", "2"))
	s.awaitShown("Applied is False: the agent cannot use its API server: .*connection refused")
	s.delete()
	s.awaitShown("deleting: the agent cannot use its API server")

	require.NoError(t, s.agent.Stop())
	restore()
	s.start(s.agent.Process)
	s.awaitShown("not found")
}
