package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestAClusterIsWipedOrDetachedOnceItsAgentIsBack(t *testing.T) {
	for flag, left := range map[string]map[string]string{"--wipe": {}, "--detach": {"a": "1"}} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			s := embeddedSite(t)
			s.applyAndWait(s.ConfigMap("a", "1"))
			require.NoError(t, s.agent.Stop())
			s.awaitListed("Offline")
			_, err := s.try("cluster", "delete", fixture.Cluster, flag, "--wait", "--timeout", "500ms")
			require.ErrorContains(t, err, "waits for the delete of 1 bundle(s): the agent's connection has ended; if it will never answer, use --forget")
			s.awaitListed("it is being removed")

			require.NoError(t, s.agent.Launch(t.Context()))
			s.awaitListed(`^CLUSTER.*\n$`)
			s.awaitMetric(s.hub, "spokewire_broker_connections", 1)
			assert.Equal(t, left, s.Values())
			if len(left) > 0 {
				assert.Empty(t, s.Get(testenv.ConfigMaps, "a").GetOwnerReferences())
			}
		})
	}
}

func TestAWipeCanBeWaitedFor(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.applyAndWait(s.ConfigMap("a", "1"))
	assert.Contains(t, s.run("cluster", "delete", fixture.Cluster, "--wipe", "--wait"), "cluster edge1 deleted")
	assert.Empty(t, s.Values())
}

func TestAForgottenClusterKeepsItsWorkloadEvenIfItIsAddedAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startHub(s.startMosquitto()).startAgent()
	s.applyAndWait(s.ConfigMap("a", "1"))
	require.NoError(t, s.agent.Stop())
	s.awaitListed("Offline")
	s.run("cluster", "delete", fixture.Cluster, "--wipe")
	assert.Equal(t, "cluster edge1 deleted\n", s.run("cluster", "delete", fixture.Cluster, "--forget"))
	assert.Empty(t, s.run("get"))

	require.NoError(t, os.RemoveAll(filepath.Dir(s.agentConfig())))
	s.run("cluster", "add", fixture.Cluster, "--out", filepath.Dir(s.agentConfig()))
	s.start(s.agent.Process)
	s.awaitShown("this hub has no record of the bundle")
	assert.Equal(t, map[string]string{"a": "1"}, s.Values())
}

func TestADetachKeepsTheObjectsThoughTheAgentLosesTheVersionThatOrphansThem(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.applyAndWait(s.ConfigMap("a", "1"))
	require.NoError(t, s.agent.Stop())
	restore := s.cutOffSpoke()
	require.NoError(t, s.agent.Launch(t.Context()))
	s.run("cluster", "delete", fixture.Cluster, "--detach")
	s.awaitShown("deleting: the agent cannot use its API server")

	s.agent.Kill()
	restore()
	require.NoError(t, os.RemoveAll(s.agent.StateDir))
	require.NoError(t, s.agent.Launch(t.Context()))
	s.awaitListed(`^CLUSTER.*\n$`)
	require.Equal(t, map[string]string{"a": "1"}, s.Values())
	assert.Empty(t, s.Get(testenv.ConfigMaps, "a").GetOwnerReferences())
}
