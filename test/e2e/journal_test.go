package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

func (s *site) journal() string {
	s.t.Helper()
	text, err := exec.CommandContext(s.t.Context(), filepath.Join(binDir, "agent"), "journal", "--state-dir", s.agent.StateDir).Output()
	require.NoError(s.t, err)
	return string(text)
}

func (s *site) awaitJournaled(pattern string) {
	s.t.Helper()
	testenv.Eventually(s.t, func(c *assert.CollectT) { assert.Regexp(c, pattern, s.journal()) })
}

func TestTheJournalTellsWhatHappenedOffline(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("").startAgent("--heartbeat-interval", "100ms")
	s.applyAndWait(s.ConfigMap("a", "1"), s.Manifest("v1 Secret", "s", "stringData: {password: hunter2}"))
	require.NoError(t, s.hub.Stop())
	s.awaitJournaled(`agent\.disconnected`)
	s.PatchAs("kubectl-edit", testenv.ConfigMaps, "a", `data: {value: edited}`)
	s.awaitJournaled(`repair 1`)
	require.NoError(t, s.agent.Stop())

	text := s.journal()
	assert.NotRegexp(t, "hunter2|heartbeat|probe", text)
	assert.Regexp(t, `(?s)started.*connected.*shop v1 +spec +accepted.*applied +2 of 2 objects changed.*disconnected.*`+
		`repaired +ConfigMap \S+/a: manager "kubectl-edit" changed .data.value.*status .*repair 1.*stopped.*Anomalies: 0`, s.run("replay", s.file("journal.jsonl", text)))
}
