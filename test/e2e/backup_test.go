package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
)

func TestARestoredHubGoesOnWithItsAgents(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.applyAndWait(fixture.ConfigMap(s.Name, "settings", "before"))
	backedUp := s.work().ResourceVersion
	backup := filepath.Join(s.dir, "hub.tar.gz")
	assert.Contains(t, s.run("backup", "-o", backup), "hub backed up to "+backup)

	piped := s.hub.Command(t.Context(), "restore", "-", "--data-dir", filepath.Join(s.dir, "piped"))
	piped.Stdin = strings.NewReader(s.run("backup", "-o", "-"))
	output, err := piped.CombinedOutput()
	require.NoError(t, err, "%s", output)

	s.run("cluster", "add", "later")
	_, err = s.try("restore", backup, "--data-dir", s.hub.DataDir)
	require.ErrorContains(t, err, "another hub is using")
	s.hub.Kill()
	require.NoError(t, os.RemoveAll(s.hub.DataDir))
	assert.Contains(t, s.run("restore", backup, "--data-dir", s.hub.DataDir), "hub restored")
	s.start(s.hub.Process)
	assert.NotContains(t, s.run("cluster", "list"), "later")

	// The agent has only the credentials that the old hub gave it.
	assert.Contains(t, s.applyAndWait(fixture.ConfigMap(s.Name, "settings", "after")), "updated (version 2)")
	restarted, err := strconv.ParseInt(s.work().ResourceVersion, 10, 53)
	require.NoError(t, err)
	assert.Greater(t, restarted, int64(1<<32))

	const watch = "/apis/work.open-cluster-management.io/v1/manifestworks?watch=true&timeoutSeconds=5&resourceVersion="
	history, err := s.hub.Get(t.Context(), watch+backedUp)
	require.NoError(t, err)
	assert.Contains(t, history, `"after"`)
	_, err = s.hub.Get(t.Context(), watch+"100000")
	assert.ErrorContains(t, err, "410 Gone")
}
