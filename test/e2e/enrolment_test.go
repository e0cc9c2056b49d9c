package e2e

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/internal/trust"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// bareHub starts a hub that has no cluster.
func (s *site) bareHub(brokerConfig string, flags ...string) *site {
	s.t.Helper()
	s.hub = testenv.NewHub(cmp.Or(s.bin, binDir), s.dir, brokerConfig, flags...)
	s.hub.QuickCLI = filepath.Join(quickBinDir, "hub")
	s.manage(s.hub.Process)
	return s
}

func (s *site) token(flags ...string) string {
	s.t.Helper()
	return s.run(append([]string{"token", "create"}, flags...)...)
}

// joiningAgent returns one that has nothing but a token, and is not started yet.
func (s *site) joiningAgent(token string, flags ...string) *testenv.Agent {
	a := testenv.NewAgent(cmp.Or(s.bin, binDir), s.dir, fixture.Cluster, s.User.Kubeconfig, "", flags...)
	a.Env = []string{"SPOKEWIRE_JOIN_TOKEN=" + token}
	return a
}

// refusedJoin returns what an agent says as it gives up.
func (s *site) refusedJoin(t *testing.T, cluster, token string) string {
	t.Helper()
	output, err := runAlone(t, "agent", "--spoke-cluster-name", cluster, "--spoke-kubeconfig", s.User.Kubeconfig, "--state-dir", t.TempDir(), "--join-token", token)
	require.Error(t, err, output)
	return output
}

func (s *site) awaitLog(p *testenv.Process, pattern string) {
	s.t.Helper()
	testenv.Eventually(s.t, func(c *assert.CollectT) { assert.Regexp(c, pattern, p.Log()) })
}

func (s *site) enrolment() (reason string) {
	s.t.Helper()
	var list v1alpha1.List[v1alpha1.Cluster]
	require.NoError(s.t, json.Unmarshal([]byte(s.run("cluster", "list", "-o", "json")), &list))
	return meta.FindStatusCondition(list.Items[0].Status.Conditions, v1alpha1.ClusterEnrolled).Reason
}

func TestAnAgentJoinsOnceIsRevokedAndJoinsAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t).bareHub("")
	token := s.token("--cluster", fixture.Cluster, "--label", "region=north")
	s.apply("", s.ConfigMap("a", "1"))
	assert.Equal(t, "AwaitingEnrolment", s.enrolment())
	assert.Regexp(t, `(?s)has not been sent.*waits to be enrolled`, s.onShop("explain"))

	require.NoError(t, s.hub.Stop())
	s.agent = s.joiningAgent(token)
	require.NoError(t, s.agent.Launch(t.Context()))
	t.Cleanup(s.agent.Kill)
	s.awaitLog(s.agent.Process, "cannot reach the hub to join")
	_, err := s.agent.Get(t.Context(), "/healthz")
	require.NoError(t, err)
	s.start(s.hub.Process)
	s.wait()
	s.awaitListed(`edge1 +region=north .* Connected`)
	assert.Equal(t, "KeysPinned", s.enrolment())
	assert.Regexp(t, `Used +edge1 +admin`, s.run("token", "list", "--all"))

	assert.Contains(t, s.refusedJoin(t, fixture.Cluster, token), "already used")
	assert.Contains(t, s.refusedJoin(t, fixture.Cluster, s.token()), "already enrolled")
	foreign, err := trust.ParseToken(s.token())
	require.NoError(t, err)
	foreign.Pins = [][]byte{testenv.Authority(t).Pin()}
	assert.Contains(t, s.refusedJoin(t, "edge2", foreign.Encode()), "not from the hub's CA")
	for _, name := range []string{"a/b", "+", "#", "edge1/#"} {
		assert.Contains(t, s.refusedJoin(t, name, token), "RFC 1123")
		for _, command := range [][]string{{"cluster", "add", name}, {"token", "create", "--cluster", name}} {
			_, err := s.try(command...)
			require.Error(t, err, command)
		}
	}
	assert.Equal(t, 2, strings.Count(s.run("cluster", "list"), "\n"))

	// A pod keeps its token, and a service may lose it.
	for _, env := range [][]string{s.agent.Env, nil} {
		require.NoError(t, s.agent.Stop())
		s.agent.Env = env
		s.start(s.agent.Process)
	}
	s.run("cluster", "revoke", fixture.Cluster)
	s.awaitLog(s.agent.Process, `(?s)disconnected by the broker.*credentials of cluster .*edge1.* were revoked`)
	s.awaitListed(`edge1 .* Offline .*\n.*were revoked`)
	assert.Equal(t, "Revoked", s.enrolment())
	s.apply("", s.ConfigMap("a", "2"))
	assert.Regexp(t, `(?s)has not been sent.*credentials were revoked`, s.onShop("explain"))
	uid := s.Get(testenv.ConfigMaps, "a").GetUID()

	require.NoError(t, s.agent.Stop())
	s.agent = s.joiningAgent(s.token("--cluster", fixture.Cluster, "--websocket"))
	s.manage(s.agent.Process)
	s.wait()
	assert.Equal(t, map[string]string{"a": "2"}, s.Values())
	assert.Equal(t, uid, s.Get(testenv.ConfigMaps, "a").GetUID())
	assert.Regexp(t, `(?s)token:\w+ +an agent was enrolled.*admin +its credentials were revoked.*an agent was enrolled`, s.run("history", "--cluster", fixture.Cluster))
	assert.Contains(t, s.run("log", "verify"), "are sound")

	used, err := trust.ParseToken(token)
	require.NoError(t, err)
	for _, secret := range []string{used.Secret, strings.TrimSpace(token)} {
		assert.NotContains(t, s.hub.Log()+s.agent.Log()+s.run("log", "export", "--show-secrets"), secret)
	}
	for _, dir := range []string{s.hub.DataDir, s.agent.StateDir} {
		require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && path != filepath.Join(s.hub.DataDir, "ca.crt") {
				assert.Zero(t, info.Mode().Perm()&0o077, path)
			}
			return err
		}))
	}
}

func TestTheEmbeddedBrokerRefusesNoCertificateAndAnotherCAs(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	config, err := mqtt.LoadConfig(s.agentConfig())
	require.NoError(t, err)
	own, err := tls.LoadX509KeyPair(config.ClientCertFile, config.ClientKeyFile)
	require.NoError(t, err)
	cert, key, err := testenv.Authority(t).IssueClient(pki.SubjectOf(own.Leaf))
	require.NoError(t, err)
	foreign, err := tls.X509KeyPair(cert, key)
	require.NoError(t, err)
	for cause, pair := range map[string]tls.Certificate{"certificate required": {}, "unknown certificate authority": foreign} {
		dialer := tls.Dialer{Config: &tls.Config{
			InsecureSkipVerify:   true, //nolint:gosec // It is the server that is tested.
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
		}}
		conn, err := dialer.DialContext(t.Context(), "tcp", config.BrokerHost)
		require.NoError(t, err)
		_, err = conn.Read(make([]byte, 1))
		require.ErrorContains(t, err, cause)
		_ = conn.Close()
	}
}

func TestACertificateRenewsItselfAndAnExpiredOneNeedsAnOperator(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.bin, s.hubFlags = quickBinDir, []string{"--certificate-lifetime", "10s"}
	s.startHub("")
	given, err := os.ReadFile(filepath.Join(s.dir, fixture.Cluster, "identity.json"))
	require.NoError(t, err)
	s.run("cluster", "add", "gone", "--out", t.TempDir())
	s.awaitListed("edge1: its certificate has expired")
	s.awaitMetric(s.hub, "spokewire_hub_certificates_expiring", 2)
	s.run("cluster", "delete", "gone")
	s.awaitMetric(s.hub, "spokewire_hub_certificates_expiring", 1)
	s.apply("", s.ConfigMap("a", "1"))
	assert.Contains(t, s.onShop("explain"), "hub cluster readmit edge1")

	s.agent = testenv.NewAgent(s.bin, s.dir, fixture.Cluster, s.User.Kubeconfig, s.agentConfig())
	require.NoError(t, s.agent.Launch(t.Context()))
	t.Cleanup(s.agent.Kill)
	s.awaitLog(s.agent.Process, "hub cluster readmit edge1")
	s.awaitLog(s.hub.Process, "broker client refused.*certificate has expired")
	assert.Empty(t, s.Values())

	s.run("cluster", "readmit", fixture.Cluster)
	s.wait()
	s.awaitLog(s.hub.Process, `(?s)readmitted=true.*readmitted=false`)
	assert.Positive(t, s.metric(s.agent, "spokewire_agent_certificate_expiry_timestamp_seconds"))

	// The next start has only the state directory to thank.
	require.NoError(t, s.agent.Stop())
	s.start(s.agent.Process)
	after, err := os.ReadFile(filepath.Join(s.dir, fixture.Cluster, "identity.json"))
	require.NoError(t, err)
	assert.Equal(t, given, after)
}

func TestTheHubsKeysAreRotatedUnderARunningAgentOnEveryReplica(t *testing.T) {
	t.Parallel()
	r := newReplicated(t)
	leader, follower := r.addReplica(""), r.addReplica("")
	r.manage(leader.Process)
	r.manage(follower.Process)
	r.hub = leader
	r.agent = r.joiningAgent(r.token(), "--heartbeat-interval", "200ms")
	r.manage(r.agent.Process)
	r.hub = follower
	r.run("token", "create", "--cluster", "away")
	r.run("cluster", "add", "away", "--out", t.TempDir())
	old, err := os.ReadFile(follower.Kubeconfig)
	require.NoError(t, err)
	oldCA := r.run("keys", "ca")

	r.run("keys", "rotate")
	testenv.Eventually(t, func(c *assert.CollectT) {
		_, err := r.try("keys", "retire")
		require.ErrorContains(c, err, "1 cluster(s) do not hold the new keys yet, such as away")
		for _, h := range r.replicas {
			bundle, _ := os.ReadFile(filepath.Join(h.DataDir, "ca.crt"))
			assert.Len(c, regexp.MustCompile("BEGIN").FindAll(bundle, -1), 2)
		}
	})
	r.run("cluster", "revoke", "away")
	r.run("keys", "retire")
	r.awaitLog(leader.Process, "the CA of its certificate was retired")
	r.awaitLog(r.agent.Process, "(?s)credentials renewed.*credentials renewed")
	assert.NotContains(t, r.run("keys", "ca"), oldCA)
	_, err = r.try("get", "--kubeconfig", r.file("old.kubeconfig", string(old)))
	require.ErrorContains(t, err, `from before "hub keys rotate"`)

	require.NoError(t, r.agent.Stop())
	r.start(r.agent.Process)
	r.applyAndWait(r.Manifest("v1 Secret", "s", "stringData: {password: new}"))
	r.run("cluster", "revoke", fixture.Cluster)
	r.awaitMetric(r.agent, "spokewire_agent_broker_connected", 0)
}

func TestAnOldSiteGetsKeysByTokenAndOutlastsTheRestoreOfARotation(t *testing.T) {
	t.Parallel()
	s := newSite(t).withoutKeys().startHub("")
	s.run("cluster", "revoke", fixture.Cluster)
	s.startAgent("--join-token", s.token("--cluster", fixture.Cluster), "--heartbeat-interval", "200ms")
	backup := filepath.Join(s.dir, "backup.tar.gz")
	s.run("backup", "-o", backup)
	rotate := func() {
		s.run("keys", "rotate")
		testenv.Eventually(t, func(c *assert.CollectT) {
			shown, _ := s.try("keys", "list")
			assert.Regexp(c, `^CA .*\n.*\n.*\n$`, shown)
		})
	}
	rotate()

	require.NoError(t, s.hub.Stop())
	require.NoError(t, os.RemoveAll(s.hub.DataDir))
	output, err := runAlone(t, "hub", "restore", backup, "--data-dir", s.hub.DataDir)
	require.NoError(t, err)
	assert.Contains(t, output, `repeat each "hub cluster revoke"`)
	s.start(s.hub.Process)
	s.applyAndWait(s.ConfigMap("a", "1"))
	rotate()
	s.awaitLog(s.agent.Process, "(?s)(credentials renewed.*){3}")
}
