package e2e

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// onShop runs a command for the bundle "shop".
func (s *site) onShop(command string, flags ...string) string {
	s.t.Helper()
	return s.run(append([]string{command, "shop", "--cluster", fixture.Cluster}, flags...)...)
}

// awaitOutput waits until a command prints something that matches, and returns that.
func (s *site) awaitOutput(pattern string, args ...string) (output string) {
	s.t.Helper()
	testenv.Eventually(s.t, func(c *assert.CollectT) {
		text, _ := s.hub.Command(s.t.Context(), args...).CombinedOutput()
		output = string(text)
		assert.Regexp(c, pattern, output)
	})
	return output
}

func TestAnOperatorGetsFromASymptomToItsChangeAndBack(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	release := func(image, password string) []string {
		return []string{fixture.Pods(s.Name, `containers: [{name: web, image: "`+image+`"}]`, "replicas: 1"), s.Manifest("v1 Secret", "db", "stringData: {key: "+password+"}")}
	}
	stopKubelet := s.PlayKubelet()
	s.applyAndWait(release("web:1", "first-password")...)
	stopKubelet()
	good := s.awaitPods(1)
	then := s.onShop("get", "-o", "json")

	s.apply("", release("web:2", "other-password")...)
	s.SetStatus(testenv.Pods, slices.DeleteFunc(s.awaitPods(2), func(name string) bool { return name == good[0] })[0], fixture.PodCannotPull)
	explained := s.awaitOutput(`is not healthy: a Pod cannot pull its image`, "explain", "shop")
	assert.Regexp(t, `(?s)1\. Version 2 was committed by admin .*"web:1" -> "web:2".*4\. Pod web-.*ImagePullBackOff.*Next:.*hub rollback shop --cluster edge1 --to 1`, explained)

	diff := s.onShop("diff")
	assert.Regexp(t, `(?s)\n- +- image: web:1\n\+ +- image: web:2\n.*\n-  key: REDACTED0001\n\+  key: REDACTED0002\n`, diff)
	assert.Contains(t, s.onShop("diff", "--show-secrets", "--color", "always"), "\x1b[32m+  key: other-password\x1b[0m\n")
	assert.Empty(t, s.run("diff", "-f", filepath.Join(s.dir, "shop.json")))
	assert.Regexp(t, `\+ +- image: web:3`, s.run("diff", "-f", s.workFile("", release("web:3", "other-password")...)))

	version := fixture.Object(then).GetResourceVersion()
	assert.Equal(t, then, s.onShop("get", "--at", version, "-o", "json"))
	assert.Regexp(t, `shop +1 +True +True +Current`, s.run("get", "--at", version))
	_, err := s.try("get", "shop", "--at", "1")
	require.ErrorContains(t, err, "did not exist at event 1")

	s.PlayKubelet()
	assert.Contains(t, s.onShop("rollback", "--wait"), "rolled back to version 1 (as version 3)")
	s.PatchAs("a-tired-human", testenv.Secrets, "db", `data: {key: ZWRpdGVk}`)
	history := s.awaitOutput(`drift`, "history", "shop", "--cluster", fixture.Cluster)
	assert.Regexp(t, `(?s) 1 +edit +admin +created.* 1 +sent .* 1 +received .* 1 +applied .* 1 +healthy .* 2 +edit .* 2 +unhealthy [^\n]*ImagePullBackOff`+
		`.* 3 +rollback +admin .* 3 +healthy .* 3 +drift [^\n]*"a-tired-human" changed .data.key`, history)

	file := filepath.Join(s.dir, "export.jsonl")
	s.run("log", "export", "--cluster", fixture.Cluster, "-o", file)
	exported, err := os.ReadFile(file)
	require.NoError(t, err)
	replayed := s.run("replay", file)
	assert.Regexp(t, `(?s)accepted.*accepted.*accepted`, replayed)
	for _, output := range []string{explained, diff, history, string(exported), replayed} {
		assert.NotContains(t, output, "-password")
	}
	assert.Contains(t, s.run("log", "export", "--show-secrets"), "first-password")
}

func TestExplainGroupsAFleetsFailuresByCause(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.run("cluster", "add", "edge2")
	for _, name := range []string{"a", "b", "fine"} {
		if name != "fine" {
			s.ApplyAs("autoscaler", testenv.ConfigMaps, s.ConfigMap(name, "theirs"))
		}
		s.run("apply", "-f", s.file("plain.yaml", s.ConfigMap(name, "ours")), "--cluster", fixture.Cluster, "--name", name)
	}
	s.run("apply", "-f", s.file("plain.yaml", s.ConfigMap("a", "\x1b[2J")), "--cluster", "edge2", "--name", "a")
	s.awaitOutput(`^4 bundles: 1 healthy, 3 not.\n\n2 bundles on 1 cluster: .data.value is owned by manager "autoscaler"\n  edge1/a, edge1/b\n`+
		`(?s:.*)\n1 bundle on 1 cluster: no agent of the cluster has ever connected\n  edge2/a\n`, "explain")
	s.awaitOutput(`It was sent (at least )?[2-9] times since .*, and not acknowledged`, "explain", "a", "--cluster", "edge2")
	assert.NotContains(t, s.run("diff", "a", "--cluster", "edge2"), "\x1b")

	require.NoError(t, s.agent.Stop())
	s.awaitOutput(`Cluster edge1 is offline since \S+: the agent's connection has ended`, "explain", "fine")
}

func TestAFollowedHistoryGoesOnAcrossARestartOfTheHub(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	s.apply("", s.ConfigMap("a", "1"))
	follow := s.hub.Command(t.Context(), "history", "--cluster", fixture.Cluster, "--type", "edit,delete", "--follow", "-o", "json")
	stdout, err := follow.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, follow.Start())
	entries := make(chan v1alpha1.Entry, 10)
	go func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			var e v1alpha1.Entry
			assert.NoError(t, json.Unmarshal(lines.Bytes(), &e))
			entries <- e
		}
	}()
	assert.EqualValues(t, 1, testenv.Receive(t, entries).Version)
	s.apply("", s.ConfigMap("a", "2"))
	assert.EqualValues(t, 2, testenv.Receive(t, entries).Version)
	require.NoError(t, s.hub.Stop())
	s.start(s.hub.Process)
	s.delete()
	assert.Equal(t, v1alpha1.EntryDelete, testenv.Receive(t, entries).Type)
	require.NoError(t, follow.Process.Signal(os.Interrupt))
	require.NoError(t, follow.Wait())

	for cause, args := range map[string][]string{
		`there is no type "edits"`:      {"history", "--cluster", fixture.Cluster, "--type", "edits", "--follow"},
		`never been a cluster "edge9"`:  {"get", "--cluster", "edge9", "--at", "1h"},
		`has never had a bundle "shpo"`: {"history", "shpo", "--cluster", fixture.Cluster},
		"a time needs its zone":         {"get", "--at", "2026-03-01T03:00:00"},
		"there is no event 999999":      {"get", "--at", "999999"},
		"has no version 7":              {"diff", "shop", "--cluster", fixture.Cluster, "--from", "7"},
		"is not the name of a cluster":  {"log", "export", "--cluster", "edge1/shop"},
		"it is being deleted":           {"rollback", "shop", "--cluster", fixture.Cluster},
		"--data-dir holds no hub":       {"log", "rebuild", "--data-dir", s.dir},
	} {
		_, err := s.try(args...)
		require.ErrorContains(t, err, cause)
	}
}

func TestTheLogIsCompactedVerifiedAndRebuilt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.hubFlags = []string{"--status-retention", "1ms"}
	s.startHub("").startAgent()
	s.applyAndWait(s.ConfigMap("a", "first value"))
	first := s.work().ResourceVersion
	s.applyAndWait(s.ConfigMap("a", "other value"))
	s.awaitOutput(`(?s)Warning: statuses and connections before .* are no longer known.*shop +1 +NotKept`, "get", "--at", first)
	assert.Contains(t, s.onShop("get", "--at", first, "-o", "yaml"), "first value")
	_, err := s.hub.Get(t.Context(), "/apis/work.open-cluster-management.io/v1/manifestworks?watch=true&resourceVersion="+first)
	require.ErrorContains(t, err, "410 Gone")
	assert.Contains(t, s.run("log", "verify", "--data-dir", s.hub.DataDir), "are sound")

	require.NoError(t, s.hub.Stop())
	path := filepath.Join(s.hub.DataDir, "hub.db")
	log, err := eventlog.OpenSQLite(t.Context(), path)
	require.NoError(t, err)
	require.NoError(t, log.Update(t.Context(), func(tx eventlog.Tx) error { return tx.Put("clusters", fixture.Cluster, []byte("{broken")) }))
	require.NoError(t, log.Close())
	stdout, err := s.try("log", "verify", "--data-dir", s.hub.DataDir)
	assert.Equal(t, "projection clusters: edge1 differs from a fresh fold\n", stdout)
	require.ErrorContains(t, err, "hub log rebuild")
	assert.Contains(t, s.run("log", "rebuild", "--data-dir", s.hub.DataDir), "1 row was repaired")

	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte("first value"), []byte("wrong value")), 0o600))
	s.start(s.hub.Process)
	s.wait()
	stdout, err = s.try("log", "verify")
	assert.Regexp(t, `^a manifest of event \d+ \(bundles/edge1/shop\): blob \S+ fails its hash\n$`, stdout)
	require.ErrorContains(t, err, "the log is damaged in 1 place")
}

func TestVerifyingAnOlderLogLeavesItToTheOlderHub(t *testing.T) {
	t.Parallel()
	s := newSite(t).withoutHub()
	s.unpackHub("format2")
	path := filepath.Join(s.hub.DataDir, "hub.db")
	before := mustRead(t, path)
	assert.Contains(t, s.run("log", "verify", "--data-dir", s.hub.DataDir), "the next start rebuilds the projections")
	const header = 100 // It has the journal's mode, and a counter.
	assert.Equal(t, sha256.Sum256([]byte(before[header:])), sha256.Sum256([]byte(mustRead(t, path)[header:])))
}

func TestTheAgentsEnvironmentDoesNotAimAReplayAtItsCluster(t *testing.T) {
	t.Parallel()
	s := newSite(t).withoutHub()
	replay := s.hub.Command(t.Context(), "replay", "../../examples/recordings/shop.jsonl")
	replay.Env = append(replay.Env, "SPOKEWIRE_SPOKE_KUBECONFIG="+s.User.Kubeconfig)
	require.NoError(t, replay.Run())
	assert.Empty(t, s.Requests())
}
