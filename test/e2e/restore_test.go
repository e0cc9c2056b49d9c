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

// restoreAfter backs the hub up, runs what is then lost, and stops the hub and restores it.
func (s *site) restoreAfter(lost func()) {
	s.t.Helper()
	backup := filepath.Join(s.dir, "hub.tar.gz")
	s.run("backup", "-o", backup)
	lost()
	s.hub.Kill()
	require.NoError(s.t, os.RemoveAll(s.hub.DataDir))
	s.run("restore", backup, "--data-dir", s.hub.DataDir)
}

func TestARestoredHubRevertsNothingUntilItIsTold(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	put := func(name, value string, flags ...string) (string, error) {
		return s.try(append([]string{"apply", "--cluster", fixture.Cluster, "--name", name, "-f", s.file("in.yaml", "---\n"+s.ConfigMap(name, value))}, flags...)...)
	}
	putAll := func(value string, names ...string) {
		for _, name := range names {
			_, err := put(name, value, "--wait")
			require.NoError(t, err)
		}
	}
	putAll("old", "same", "one", "edited", "rest", "gone")
	s.restoreAfter(func() {
		putAll("new", "one", "edited", "rest", "stray", "adopted")
		s.run("delete", "gone", "--cluster", fixture.Cluster, "--wait")
	})
	values, writes := s.Values(), s.settledWrites()
	s.start(s.hub.Process)

	s.awaitListed(`6 bundle\(s\) have diverged`)
	assert.Regexp(t, `(?s)adopted .* no record.*edited .* runs version 2.*gone .* has deleted it.*one .*rest .*stray `, s.run("resolve"))
	assert.Regexp(t, `one +1 +Diverged.*\n.*rest.*\n.*same +1 +True +True +Current`, s.run("get"))
	_, err := put("one", "old", "--wait")
	require.ErrorContains(t, err, "it has diverged")
	_, err = s.try("resolve", "--overrule")
	require.ErrorContains(t, err, "say where")
	assert.Equal(t, values, s.Values())
	assert.Equal(t, writes, s.Writes())

	assert.Equal(t, "bundle edge1/one overruled (version 3)\n", s.run("resolve", "one", "--cluster", fixture.Cluster, "--overrule"))
	putAll("newest", "edited", "adopted")
	_, err = s.try("resolve", "--all", "--overrule")
	require.ErrorContains(t, err, "edge1/stray is left as it is")
	s.run("resolve", "--cluster", fixture.Cluster, "--delete")
	s.awaitListed(`Connected .* 6 +0\n$`)
	assert.Equal(t, map[string]string{"same": "old", "one": "old", "rest": "old", "gone": "old", "edited": "newest", "adopted": "newest"}, s.Values())
}

func TestTheRecordsKeepARestoredHubFromRevertingAnAgentThatLostItsState(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.applyAndWait(s.ConfigMap("a", "old"))
	s.restoreAfter(func() { s.applyAndWait(s.ConfigMap("a", "new")) })
	require.NoError(t, s.agent.Stop())
	require.NoError(t, os.RemoveAll(s.agent.StateDir))
	s.start(s.hub.Process)
	s.start(s.agent.Process)
	s.awaitShown("the cluster runs version 2, which this hub did not send")
	assert.Equal(t, map[string]string{"a": "new"}, s.Values())
}

func TestADeleteFromBeforeTheBackupIsNeitherSentNorPartOfAnOverrule(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.applyAndWait(s.ConfigMap("a", "old"))
	s.agent.Kill()
	s.delete()
	s.restoreAfter(func() {
		s.start(s.agent.Process)
		s.awaitShown("not found")
		s.applyAndWait(s.ConfigMap("a", "new"))
	})
	uid := s.Get(testenv.ConfigMaps, "a").GetUID()
	s.start(s.hub.Process)
	s.awaitShown("the hub's own version is a delete")
	_, err := s.try("resolve", "--all", "--overrule")
	require.ErrorContains(t, err, "apply the bundle again to keep it")
	assert.Contains(t, s.applyAndWait(s.ConfigMap("a", "new")), "updated (version 4)")
	assert.Equal(t, uid, s.Get(testenv.ConfigMaps, "a").GetUID())
}
