package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// It commits the source to a repository of its own, so it works in an unpacked archive too, and finds a file that the build needs and git ignores.
func TestAnInstalledCloneDoesTheMainJobFromElsewhere(t *testing.T) {
	t.Parallel()
	root, err := testenv.Root()
	require.NoError(t, err)
	s, clone := newSite(t), t.TempDir()
	s.bin = t.TempDir()
	origin := filepath.Join(s.dir, "origin.git")
	git := []string{"git", "--git-dir", origin, "--work-tree", root, "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"}
	for _, words := range [][]string{
		{"git", "init", "--quiet", "--bare", origin}, slices.Concat(git, []string{"add", "--all"}), slices.Concat(git, []string{"commit", "--quiet", "-m", "Source"}),
		{"git", "clone", "--quiet", "file://" + origin, "."}, {"go", "install", "./cmd/..."},
	} {
		cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
		// With other flags than none, the build cache would lack the dependencies.
		cmd.Dir, cmd.Env = clone, append(os.Environ(), "GOBIN="+s.bin, "GOFLAGS=")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	require.NoError(t, os.RemoveAll(clone))

	s.hub = testenv.NewHub(s.bin, s.dir, "")
	s.manage(s.hub.In(s.dir))
	s.run("cluster", "add", fixture.Cluster, "--out", filepath.Dir(s.agentConfig()))
	s.agent = testenv.NewAgent(s.bin, s.dir, fixture.Cluster, s.User.Kubeconfig, s.agentConfig())
	s.manage(s.agent.In(s.dir))
	s.applyAndWait(s.ConfigMap("a", "1"))
	assert.Equal(t, map[string]string{"a": "1"}, s.Values())
	s.delete("--wait")
	assert.Empty(t, s.Values())
}
