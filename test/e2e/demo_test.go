package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

func runDemo(t *testing.T, args ...string) (string, error) {
	t.Helper()
	scratch := t.TempDir()
	cmd := exec.CommandContext(t.Context(), filepath.Join(binDir, "demo"), args...)
	cmd.Env = append(os.Environ(), "TMPDIR="+scratch)
	output, err := cmd.CombinedOutput()
	left, readErr := os.ReadDir(scratch)
	require.NoError(t, readErr)
	assert.Empty(t, left)
	return string(output), err
}

func TestTheDemoShowsFeedbackAndAChange(t *testing.T) {
	t.Parallel()
	output, err := runDemo(t)
	require.NoError(t, err, output)
	assert.Regexp(t, `(?s)marks Pods ready itself.*applied and healthy.*─ Pod web-\S+ +Current.*ReadyReplicas=2.*half price.*ReadyReplicas=3.*What to try next`, output)
}

func TestTheDemoLeavesAUsersNamespaceAlone(t *testing.T) {
	t.Parallel()
	s := cluster.Sandbox(t)
	if s.Get(testenv.Namespaces, "spokewire-demo") == nil { // It is there already with -count 2.
		s.Create(testenv.Namespaces, `{apiVersion: v1, kind: Namespace, metadata: {name: spokewire-demo}}`)
	}
	output, err := runDemo(t, "--spoke-kubeconfig", s.User.Kubeconfig)
	require.Error(t, err)
	assert.Contains(t, output, "nothing was changed")
	assert.Empty(t, s.Writes())
}
