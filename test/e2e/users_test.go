package e2e

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/spokewire/spokewire/test/testenv"
)

// addUser returns the site as a new user has it.
func (s *site) addUser(name string, flags ...string) *site {
	s.t.Helper()
	user, hub := *s, *s.hub
	user.hub, hub.Kubeconfig = &hub, filepath.Join(s.dir, name+".kubeconfig")
	s.run(append([]string{"user", "add", name, "--out", hub.Kubeconfig}, flags...)...)
	return &user
}

// begin starts a command and waits for its first line. The channel has the rest once it has ended.
func begin(t *testing.T, cmd *exec.Cmd) <-chan string {
	t.Helper()
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	outputs := make(chan string, 2)
	go func() {
		lines := bufio.NewReader(pipe)
		first, _ := lines.ReadString('\n')
		outputs <- first
		rest, _ := io.ReadAll(lines)
		_ = cmd.Wait() // What it has said is checked.
		outputs <- string(rest)
	}()
	require.NotEmpty(t, testenv.Receive(t, outputs))
	return outputs
}

func TestUsersWorkWithinTheirRolesUntilTheyAreRevoked(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.run("cluster", "add", "edge2")
	s.run("cluster", "add", "elsewhere")
	plain := s.file("plain.yaml", s.ConfigMap("b", "1"))
	s.run("apply", "-f", plain, "--cluster", "elsewhere", "--name", "other")
	editor := s.addUser("alice", "--role", "editor", "--cluster", "edge1", "--cluster", "edge2")
	viewer, boss := s.addUser("bob", "--role", "viewer", "--ttl", "1h"), s.addUser("carol", "--role", "admin")
	refused := func(as *site, cause string, args ...string) {
		t.Helper()
		_, err := as.try(args...)
		require.ErrorContains(t, err, cause)
	}

	file, err := os.Stat(editor.hub.Kubeconfig)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), file.Mode())
	unwritten := filepath.Join(s.dir, "unwritten")
	refused(s, "exists; remove it", "user", "add", "dave", "--role", "admin", "--out", editor.hub.Kubeconfig)
	refused(s, "--cluster is empty", "user", "add", "dave", "--role", "viewer", "--cluster", "", "--out", unwritten)
	refused(editor, "user alice (editor of edge1, edge2) may not use POST users; that takes an admin", "user", "add", "dave", "--role", "admin", "--out", unwritten)
	assert.NoFileExists(t, unwritten)
	assert.Equal(t, "alice: editor of edge1, edge2, until revoked\n", editor.run("user", "whoami"))
	assert.Equal(t, "admin: admin, by certificate\n", s.run("user", "whoami"))
	assert.Regexp(t, `Username +bob\n`, viewer.kubectl().do("auth whoami"))

	const password = "hunter2-of-the-shop"
	secret := s.Manifest("v1 Secret", "keys", "stringData: {password: "+password+"}")
	editor.kubectl().do("apply -f", editor.kubectl().shop("one", secret))
	editor.applyAndWait(s.ConfigMap("a", "two"), secret)
	assert.Regexp(t, `edit +alice +created`, viewer.onShop("history"))
	for _, listed := range []string{editor.run("get"), editor.run("cluster", "list"), editor.kubectl().do("get bundles -A"), editor.kubectl().do("get ns")} {
		assert.Contains(t, listed, "edge1")
		assert.NotContains(t, listed, "elsewhere")
	}
	assert.Contains(t, editor.run("explain"), "1 bundle: 1 healthy")
	refused(editor, `may not read cluster "elsewhere"`, "apply", "-f", plain, "--cluster", "elsewhere", "--name", "other")
	assert.Contains(t, editor.kubectl().exits(1, "label cluster edge1 env=prod"), "that takes an admin")

	assert.Contains(t, editor.onShop("get", "-o", "yaml"), password)
	exported := filepath.Join(s.dir, "log.jsonl")
	viewer.run("log", "export", "-o", exported)
	for _, shown := range []string{viewer.onShop("get", "-o", "yaml"), viewer.kubectl().do("describe mw shop -n edge1"), viewer.run("log", "export", "-o", "-")} {
		assert.Contains(t, shown, "REDACTED")
		assert.NotContains(t, shown, password)
	}
	s.run("log", "export", "-o", exported+".admin")
	for _, path := range []string{exported, exported + ".admin"} {
		assert.Contains(t, s.run("replay", path), "edge1")
	}
	refused(viewer, `user bob (viewer) may not change the bundles of cluster "edge1"`, "delete", "shop", "--cluster", "edge1")
	assert.Contains(t, viewer.kubectl().exits(1, "apply -f", viewer.kubectl().shop("three")), "(Forbidden)")

	// No agent runs on edge2, so only the revocation ends the wait.
	waiting := begin(t, editor.hub.Command(t.Context(), "apply", "-f", plain, "--cluster", "edge2", "--name", "shop", "--wait", "--timeout", "0"))
	following := begin(t, editor.hub.Command(t.Context(), "history", "--cluster", "edge1", "--follow"))
	watching := begin(t, editor.kubectl().command("get bundles -A -w"))
	recording := begin(t, boss.hub.Command(t.Context(), "record", "-o", filepath.Join(s.dir, "traffic.jsonl")))
	assert.Equal(t, "user alice revoked\n", boss.run("user", "revoke", "alice"))
	s.run("user", "revoke", "carol")
	for _, ended := range []<-chan string{waiting, following, watching, recording} {
		assert.Regexp(t, `user \w+ was revoked at`, testenv.Receive(t, ended))
	}

	require.NoError(t, s.hub.Stop())
	s.start(s.hub.Process)
	refused(editor, "user alice was revoked at", "get")
	viewer.run("get")
	assert.Regexp(t, `\nalice +editor +edge1,edge2 +Revoked +- .*\nbob +viewer +\* +Active +20\d\d-.* admin\ncarol `, s.run("user", "list"))
	for _, user := range []*site{editor, viewer, boss} {
		config, err := clientcmd.BuildConfigFromFlags("", user.hub.Kubeconfig)
		require.NoError(t, err)
		assert.Empty(t, config.KeyData, "nothing of the admin's is in it")
		assert.NotContains(t, s.hub.Log(), config.BearerToken[strings.LastIndexByte(config.BearerToken, '.')+1:])
	}
}
