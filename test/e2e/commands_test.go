package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// runAlone runs one of our programs with nothing in its environment.
func runAlone(t *testing.T, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), filepath.Join(binDir, args[0]), args[1:]...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]string{
		"agent --version": `^agent version v\d`, "hub --version": `^hub version v\d`,
		"agent -h": "Examples:", "hub -h": "Examples:", "hub serve -h": "Examples:", "hub apply -h": "Examples:",
		"hub get -h": "Examples:", "hub delete -h": "Examples:", "hub cluster add -h": "Examples:",
		"hub history -h": "Examples:", "hub diff -h": "Examples:", "hub rollback -h": "Examples:", "hub explain -h": "Examples:",
		"hub log export -h": "Examples:", "hub record -h": "Examples:", "hub replay -h": "Examples:",
	} {
		output, err := runAlone(t, strings.Fields(command)...)
		require.NoError(t, err, output)
		assert.Regexp(t, want, output)
	}
}

func TestAMistakeAtStartNamesItsCause(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	agent := func(args ...string) []string {
		return append([]string{"agent", "--state-dir", t.TempDir(), "--workload-source-config", s.agentConfig()}, args...)
	}
	for cause, args := range map[string][]string{
		"Did you mean this?\n  get":           {"hub", "gte"},
		`received 0; see "hub delete --help"`: {"hub", "delete"},
		"no hub given":                        {"hub", "get"},
		"another hub is using":                {"hub", "serve", "--data-dir", s.hub.DataDir},
		"hub.key is missing":                  {"hub", "serve", "--data-dir", filepath.Dir(s.file("copy/hub.db", ""))},
		"--broker-config: open":               {"hub", "serve", "--data-dir", t.TempDir(), "--broker-config", "missing.yaml"},
		`"spoke-cluster-name" not set`:        agent(),
		`--watch-scope is "all"`:              agent("--spoke-cluster-name", "edge1", "--watch-scope", "all"),
		"use healthy or available":            {"hub", "apply", "-f", "-", "--wait-for", "ready"},
		"--spoke-kubeconfig: it is required":  agent("--spoke-cluster-name", "edge1"),
		`is for cluster "edge1", not "edge2"`: agent("--spoke-cluster-name", "edge2", "--spoke-kubeconfig", s.User.Kubeconfig),
	} {
		output, err := runAlone(t, args...)
		require.Error(t, err, cause)
		assert.Contains(t, output, cause)
	}
}

func TestARefusedApplyNamesTheFileAndStoresNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	good := s.workFile("", s.ConfigMap("a", "1"))
	elsewhere := s.file("elsewhere.yaml", `{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork, metadata: {name: a, namespace: edge9},
		spec: {workload: {manifests: [`+s.ConfigMap("a", "1")+`]}}}`)
	twice := s.file("twice.yaml", s.ConfigMap("a", "1")+"\n---\n"+s.ConfigMap("a", "2"))
	typo := s.file("typo.yaml", `{apiVersion: work.open-cluster-management.io/v1, kind: Manifestwork, metadata: {name: shop}}`)
	for cause, args := range map[string][]string{
		`typo.yaml:1: kind is "Manifestwork"; write ManifestWork`:                       {"-f", typo, "--cluster", fixture.Cluster, "--name", "shop"},
		`elsewhere.yaml:1: metadata.namespace: Invalid value: "edge9": unknown cluster`: {"-f", good, "-f", elsewhere},
		"twice.yaml:3: Duplicate value":                                                 {"-f", twice, "--cluster", fixture.Cluster, "--name", "shop"},
		"holds no objects":                                                              {"-f", "-"},
	} {
		_, err := s.try(append([]string{"apply"}, args...)...)
		require.ErrorContains(t, err, cause)
	}
	assert.Empty(t, s.run("get"))
}

func TestTheEmbeddedBrokerTakesOnlyCertificatesOfItsClusters(t *testing.T) {
	t.Parallel()
	s := newSite(t).withoutKeys().startHub("").startAgent()
	config, err := mqtt.LoadConfig(s.agentConfig())
	require.NoError(t, err)
	key, err := os.Stat(config.ClientKeyFile)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), key.Mode())

	admin, err := s.hub.Config()
	require.NoError(t, err)
	s.file("admin/client.crt", string(admin.CertData))
	s.file("admin/client.key", string(admin.KeyData))
	s.file("admin/ca.crt", string(admin.CAData))
	text, err := os.ReadFile(s.agentConfig())
	require.NoError(t, err)
	for cause, impostor := range map[string][2]string{
		`is not from \"hub cluster add\"`:                       {"edge1", s.file("admin/mqtt.yaml", string(text))},
		"refused a subscription to sources/hub/clusters/edge2/": {"edge2", s.file("edge1/edge2.yaml", strings.ReplaceAll(string(text), "edge1", "edge2"))},
	} {
		agent := testenv.NewAgent(binDir, t.TempDir(), impostor[0], s.User.Kubeconfig, impostor[1])
		require.NoError(t, agent.Launch(t.Context()))
		t.Cleanup(agent.Kill)
		s.awaitLog(agent.Process, regexp.QuoteMeta(cause))
	}

	// A cluster of the same name is another cluster.
	s.run("cluster", "delete", fixture.Cluster)
	s.run("cluster", "add", fixture.Cluster, "--label", "region=north")
	assert.Regexp(t, `edge1 +region=north`, s.run("cluster", "list"))
	require.NoError(t, s.agent.Stop())
	require.NoError(t, os.Truncate(s.agent.LogPath, 0))
	require.NoError(t, s.agent.Launch(t.Context()))
	s.awaitLog(s.agent.Process, "was removed; get new credentials")
}

func TestTheAgentLinksNothingOfTheHub(t *testing.T) {
	t.Parallel()
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"/cmd/agent").Output()
	require.NoError(t, err)
	require.Contains(t, string(output), module+"/pkg/apply\n")
	for imported := range strings.Lines(string(output)) {
		if imported == "k8s.io/api/core/v1\n" || imported == "k8s.io/api/authentication/v1\n" {
			continue // kstatus and Kubernetes' CEL libraries need these two.
		}
		assert.NotRegexp(t, `sqlite|^k8s.io/api/|client-go/(discovery|kubernetes)|spokewire/(internal/(hub|broker|eventlog|cli)|test/)`, imported)
	}
}
