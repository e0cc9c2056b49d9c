package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
	"github.com/spokewire/spokewire/test/testenv/natsenv"
)

func TestABundleTravelsOverNATSAndSurvivesItsRestart(t *testing.T) {
	t.Parallel()
	s, address := newSite(t), testenv.FreeAddress()
	const token = "\ntoken: secret\n"
	startServer := func() func() {
		return natsenv.Start(t, address, func(o *natsserver.Options) { o.Authorization = "secret" })
	}
	stopServer := startServer()
	sample, err := os.ReadFile("../../deploy/nats/nats.yaml")
	require.NoError(t, err)
	require.Contains(t, string(sample), "127.0.0.1:4222")
	s.hub = testenv.NewHub(binDir, s.dir, s.file("nats.yaml", strings.Replace(string(sample), "127.0.0.1:4222", address, 1)+token), "--broker-driver", "nats")
	s.manage(s.hub.Process)

	out := filepath.Join(s.dir, fixture.Cluster)
	_, err = s.try("cluster", "add", fixture.Cluster, "--out", out, "--websocket")
	require.ErrorContains(t, err, "this hub uses NATS")
	s.run("cluster", "add", fixture.Cluster, "--out", out)
	written, err := os.ReadFile(filepath.Join(out, "nats.yaml"))
	require.NoError(t, err)
	assert.NotContains(t, string(written), "secret")
	s.agent = testenv.NewAgent(binDir, s.dir, fixture.Cluster, s.User.Kubeconfig, s.file(fixture.Cluster+"/agent.yaml", string(written)+token), "--workload-source-driver", "nats")
	s.manage(s.agent.Process)

	s.applyAndWait(s.ConfigMap("a", "1"))
	assert.Equal(t, map[string]string{"a": "1"}, s.Values())
	stopServer()
	s.apply("", s.ConfigMap("a", "2"))
	startServer()
	s.wait()
	assert.Equal(t, map[string]string{"a": "2"}, s.Values())
	s.delete("--wait")
	assert.Empty(t, s.Values())
}

func TestABundleTravelsByWebSocketThroughAProxy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.hub = testenv.NewHub(binDir, s.dir, "", "--broker-advertise", testenv.ProxiedHost)
	s.manage(s.hub.Process)
	_, err := s.try("cluster", "add", fixture.Cluster, "--websocket")
	require.ErrorContains(t, err, "needs --out")
	s.run("cluster", "add", fixture.Cluster, "--out", filepath.Dir(s.agentConfig()), "--websocket")

	s.agent = testenv.NewAgent(binDir, s.dir, fixture.Cluster, s.User.Kubeconfig, s.agentConfig())
	s.agent.Env = []string{"HTTPS_PROXY=http://site:secret@" + testenv.NewWebProxy(t, "site:secret"), "NO_PROXY=127.0.0.1"}
	s.manage(s.agent.Process)
	s.applyAndWait(s.ConfigMap("a", "1"))
	assert.Equal(t, map[string]string{"a": "1"}, s.Values())
}

func TestNoProgramLinksTheNATSServer(t *testing.T) {
	t.Parallel()
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"/cmd/...", module+"/test/demo").Output()
	require.NoError(t, err)
	assert.Contains(t, string(packages), "nats-io/nats.go")
	assert.NotContains(t, string(packages), "nats-io/nats-server")
}
