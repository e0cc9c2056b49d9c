package agent

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/transport"
)

func TestStateRemembersWhoseItIs(t *testing.T) {
	dir := t.TempDir()
	for _, hub := range []string{"first:1", "second:2"} {
		s, firstHub, err := openState(dir, "edge1", hub)
		require.NoError(t, err)
		assert.Equal(t, "first:1", firstHub, "records keep their names when the broker moves")
		require.NoError(t, s.db.Close())
	}
	_, _, err := openState(dir, "edge2", "first:1")
	require.ErrorContains(t, err, `cluster "edge1", not "edge2"`)

	info, err := os.Stat(filepath.Join(dir, stateFile))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestAPinnedIdentityMustBeThatOfTheRecords(t *testing.T) {
	config := Config{Cluster: "edge1", StateDir: t.TempDir(), Hub: "new:1", HubIdentity: "old:1", Logger: slog.New(slog.DiscardHandler)}
	config.Topics = transport.Topics{SourceEvents: "sources/hub/clusters/edge1/sourceevents", AgentEvents: "sources/hub/clusters/edge1/agentevents"}
	a, err := Open(config)
	require.NoError(t, err)
	require.NoError(t, a.state.db.Close())

	config.HubIdentity = "new:1"
	_, err = Open(config)
	assert.ErrorContains(t, err, `named after "old:1"`)
}

func TestStateRefusesASecondAgentAndANewerFormat(t *testing.T) {
	dir := t.TempDir()
	s, _, err := openState(dir, "edge1", "hub:1")
	require.NoError(t, err)
	_, _, err = openState(dir, "edge1", "hub:1")
	require.ErrorContains(t, err, "another agent is using")

	require.NoError(t, s.update(func(tx *stateTx) error { return tx.put(metaBucket, formatKey, stateFormat+1) }))
	require.NoError(t, s.db.Close())
	_, _, err = openState(dir, "edge1", "hub:1")
	assert.ErrorContains(t, err, "upgrade the agent")
}
