package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// site is an agent with a sandbox of its own, and the hub and the broker that it talks to.
type site struct {
	*testenv.Sandbox
	t   testing.TB
	dir string
	// mosquitto is nil for the embedded broker.
	mosquitto *testenv.Mosquitto
	hub       *testenv.Hub
	hubFlags  []string
	// noKeys is for an agent that cannot sign.
	noKeys bool
	// bin, if set, takes the place of binDir.
	bin   string
	agent *testenv.Agent
	// expected has parts of the errors that the test causes.
	expected []string
}

func newSite(t testing.TB) *site { return &site{Sandbox: cluster.Sandbox(t), t: t, dir: t.TempDir()} }

// newSiteApart returns a site on a control plane of its own, which runs no controllers.
func newSiteApart(t testing.TB) (*site, *testenv.ControlPlane) {
	t.Helper()
	return newSiteWith(t, testenv.Options{})
}

func newSiteWith(t testing.TB, options testenv.Options) (*site, *testenv.ControlPlane) {
	t.Helper()
	own, err := testenv.StartControlPlane(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, own.Stop()) })
	return &site{Sandbox: own.Sandbox(t), t: t, dir: t.TempDir()}, own
}

// embeddedSite returns a running hub and agent.
func embeddedSite(t testing.TB) *site {
	t.Helper()
	return newSite(t).startHub("").startAgent()
}

// bulkSite is an embeddedSite for megabytes of manifests, with which the race detector would take minutes.
func bulkSite(t testing.TB) *site {
	t.Helper()
	s := newSite(t)
	s.bin = quickBinDir
	return s.startHub("").startAgent()
}

func onBothBrokers(t *testing.T, test func(*testing.T, *site)) {
	t.Helper()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, embeddedSite(t))
	})
	t.Run("mosquitto", func(t *testing.T) {
		t.Parallel()
		s := newSite(t)
		test(t, s.startHub(s.startMosquitto()).startAgent())
	})
}

// startMosquitto returns an mqtt.yaml for it: the one in deploy, at another port.
func (s *site) startMosquitto() string {
	s.t.Helper()
	var err error
	s.mosquitto, err = testenv.StartMosquitto(s.t.Context(), s.dir)
	require.NoError(s.t, err)
	s.t.Cleanup(s.mosquitto.Kill)
	sample, err := os.ReadFile("../../deploy/mosquitto/mqtt.yaml")
	require.NoError(s.t, err)
	require.Contains(s.t, string(sample), "127.0.0.1:1883")
	return s.file("mqtt.yaml", strings.Replace(string(sample), "127.0.0.1:1883", s.mosquitto.Address, 1))
}

func (s *site) startHub(brokerConfig string) *site {
	s.t.Helper()
	s.hub = testenv.NewHub(cmp.Or(s.bin, binDir), s.dir, brokerConfig, s.hubFlags...)
	s.hub.QuickCLI = filepath.Join(quickBinDir, "hub")
	s.manage(s.hub.Process)
	s.run("cluster", "add", fixture.Cluster, "--out", filepath.Dir(s.agentConfig()), "--no-keys="+strconv.FormatBool(s.noKeys))
	return s
}

func (s *site) withoutKeys() *site {
	s.noKeys = true
	return s
}

func (s *site) agentConfig() string { return filepath.Join(s.dir, fixture.Cluster, "mqtt.yaml") }

func (s *site) startAgent(flags ...string) *site {
	s.t.Helper()
	s.agent = testenv.NewAgent(cmp.Or(s.bin, binDir), s.dir, fixture.Cluster, s.User.Kubeconfig, s.agentConfig(), flags...)
	s.manage(s.agent.Process)
	return s
}

// manage starts a process. Every test then ends by showing that it stops cleanly on SIGTERM.
func (s *site) manage(p *testenv.Process) {
	s.t.Helper()
	s.t.Cleanup(func() {
		assert.NoError(s.t, p.Stop())
		for line := range strings.Lines(p.Log()) {
			// client-go logs a request that the stop cut short, and a watch whose API version has gone.
			if !slices.ContainsFunc(append(s.expected, "context canceled", "could not find the requested resource"), func(part string) bool { return strings.Contains(line, part) }) {
				assert.NotRegexp(s.t, "DATA RACE|level=ERROR", line)
			}
		}
		if s.t.Failed() {
			s.t.Logf("%s:\n%s", p.LogPath, p.Log())
		}
	})
	s.start(p)
}

func (s *site) start(p *testenv.Process) {
	s.t.Helper()
	require.NoError(s.t, p.Start(s.t.Context()))
}

func (s *site) file(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// try runs a hub command. Its error includes standard error.
func (s *site) try(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := s.hub.Command(s.t.Context(), args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("hub %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(stdout), err
}

func (s *site) run(args ...string) string {
	s.t.Helper()
	stdout, err := s.try(args...)
	require.NoError(s.t, err)
	return stdout
}

// workFile writes the bundle "shop".
func (s *site) workFile(options string, manifests ...string) string {
	s.t.Helper()
	text, err := json.Marshal(fixture.ManifestWork(fixture.Cluster, "shop", fixture.Work(options, manifests...)))
	require.NoError(s.t, err)
	return s.file("shop.json", string(text))
}

func (s *site) apply(options string, manifests ...string) {
	s.t.Helper()
	s.run("apply", "-f", s.workFile(options, manifests...))
}

func (s *site) applyAndWait(manifests ...string) string {
	s.t.Helper()
	return s.run("apply", "--wait", "-f", s.workFile("", manifests...))
}

// wait waits for the bundle that was last applied, and shows that it is what the hub has.
func (s *site) wait() {
	s.t.Helper()
	require.Contains(s.t, s.run("apply", "--wait", "-f", filepath.Join(s.dir, "shop.json")), "unchanged")
}

func (s *site) delete(flags ...string) {
	s.t.Helper()
	s.run(append([]string{"delete", "shop", "--cluster", fixture.Cluster}, flags...)...)
}

func (s *site) work() (work workv1.ManifestWork) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.run("get", "shop", "--cluster", fixture.Cluster, "-o", "json")), &work))
	return work
}

// awaitShown waits until "hub get shop" prints something that matches.
func (s *site) awaitShown(pattern string) {
	s.t.Helper()
	testenv.Eventually(s.t, func(c *assert.CollectT) {
		stdout, err := s.try("get", "shop")
		assert.Regexp(c, pattern, fmt.Sprint(stdout, err))
	})
}

// awaitListed waits until "hub cluster list" prints something that matches, warnings included.
func (s *site) awaitListed(pattern string) {
	s.t.Helper()
	testenv.Eventually(s.t, func(c *assert.CollectT) {
		output, _ := s.hub.Command(s.t.Context(), "cluster", "list").CombinedOutput()
		assert.Regexp(c, pattern, string(output))
	})
}

// behindProxy makes the agent, which is not started yet, reach its broker through a proxy. Settings are more lines for its mqtt.yaml.
func (s *site) behindProxy(settings string) *testenv.Proxy {
	s.t.Helper()
	return s.proxyFor(s.agentConfig(), settings)
}

func (s *site) proxyFor(config, settings string) *testenv.Proxy {
	s.t.Helper()
	loaded, err := mqtt.LoadConfig(config)
	require.NoError(s.t, err)
	text, err := os.ReadFile(config)
	require.NoError(s.t, err)
	proxy := testenv.NewProxy(s.t, loaded.BrokerHost)
	require.NoError(s.t, os.WriteFile(config, []byte(strings.Replace(string(text), loaded.BrokerHost, proxy.Address, 1)+settings), 0o600))
	return proxy
}

// settledWrites is Writes once each new record has its status, which the agent writes just after it has reported.
func (s *site) settledWrites() []string {
	s.t.Helper()
	ofSite := regexp.MustCompile(`"namespace":"` + s.Name + `\b`)
	testenv.Eventually(s.t, func(c *assert.CollectT) {
		records, err := s.Client(testenv.Records).List(s.t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		for _, record := range records.Items {
			if ofSite.MatchString(record.GetAnnotations()["spokewire.io/first-objects"]) {
				assert.Contains(c, record.Object, "status")
			}
		}
	})
	return s.Writes()
}

type server interface {
	Get(ctx context.Context, path string) (string, error)
}

// metric returns the value of a series, or -1.
func (s *site) metric(of server, series string) int {
	text, _ := of.Get(s.t.Context(), "/metrics")
	if match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\S+)$`).FindStringSubmatch(text); match != nil {
		value, _ := strconv.ParseFloat(match[1], 64)
		return int(value)
	}
	return -1
}

func (s *site) awaitMetric(of server, series string, want int) {
	s.t.Helper()
	testenv.Eventually(s.t, func(c *assert.CollectT) { assert.Equal(c, want, s.metric(of, series), series) })
}
