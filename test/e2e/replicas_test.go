package e2e

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestThreeReplicasLoseNothingWhateverFails(t *testing.T) {
	t.Parallel()
	r := newReplicated(t)
	r.expected = []string{"the database is unavailable", "may or may not be stored", "another replica leads now"}
	l := r.startThree().startLoad()
	l.awaitProgress()

	t.Log("the leader is killed")
	leader, _ := r.awaitLeader()
	leader.Kill()
	r.awaitLeader(leader)
	l.awaitProgress()
	r.start(leader.Process)

	t.Log("a follower is killed")
	leader, followers := r.awaitLeader()
	followers[0].Kill()
	l.awaitProgress()
	r.start(followers[0].Process)

	t.Log("the leader is frozen")
	require.NoError(t, leader.Freeze())
	successor, _ := r.awaitLeader(leader)
	l.awaitProgress()
	connects := strings.Count(r.mosquitto.Log(), " as hub-source ")
	require.Positive(t, connects)
	require.NoError(t, leader.Thaw())
	r.awaitMetric(leader, leaderMetric, 0)
	l.awaitProgress()
	leader, _ = r.awaitLeader()
	assert.Same(t, successor, leader)
	assert.Equal(t, connects, strings.Count(r.mosquitto.Log(), " as hub-source "), "the old leader leaves the client ID alone")

	t.Log("the database is stopped")
	require.NoError(t, r.postgres.Stop())
	for _, h := range r.replicas {
		r.awaitMetric(h, "spokewire_hub_database_connected", 0)
		for _, path := range []string{"/readyz", "/apis/spokewire.io/v1alpha1/clusters"} {
			_, err := h.Get(t.Context(), path)
			require.ErrorContains(t, err, "503 Service Unavailable")
			require.ErrorContains(t, err, "the database is unavailable")
			require.NotContains(t, err.Error(), testenv.PostgresPassword)
		}
	}
	require.NoError(t, r.postgres.Start(t.Context()))
	l.awaitProgress()

	t.Log("the database crashes")
	r.postgres.Kill()
	require.NoError(t, r.postgres.Start(t.Context()))
	l.awaitProgress()

	l.check()
	r.awaitLeader()
	assert.Contains(t, r.run("log", "verify"), "are sound")
}

func TestALeaderWithoutTheBrokerMakesWayAndCommandsOutlastAnOutage(t *testing.T) {
	t.Parallel()
	r := newReplicated(t)
	r.expected = []string{"the database is unavailable", "may or may not be stored"}
	brokerConfig := r.startMosquitto()
	good, err := os.ReadFile(brokerConfig)
	require.NoError(t, err)
	proxy := testenv.NewProxy(t, r.mosquitto.Address)
	proxy.Stall()
	cutOff := r.addReplica(r.file("cut-off.yaml", strings.Replace(string(good), r.mosquitto.Address, proxy.Address, 1)))
	require.NoError(t, cutOff.Launch(t.Context()))
	t.Cleanup(cutOff.Kill)
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, cutOff.Log(), "this replica leads") })
	r.hub = r.addReplica(brokerConfig)
	r.manage(r.hub.Process)
	r.awaitLeader(cutOff)
	assert.Contains(t, cutOff.Log(), "it cannot reach the broker")
	cutOff.Kill()

	r.run("cluster", "add", fixture.Cluster, "--out", filepath.Dir(r.agentConfig()))
	testenv.Eventually(t, func(c *assert.CollectT) {
		forgetful := r.addReplica("", "--broker-listen", testenv.FreeAddress())
		defer forgetful.Kill()
		assert.ErrorContains(c, forgetful.Start(t.Context()), "the replica that leads uses an external broker")
	})
	r.pipe("", "serve", r.url).ends(t, 1, `"postgres://\.\.\.@127`)

	history := onTerminal(t, r.hub.Command(t.Context(), "history", "--cluster", fixture.Cluster, "--follow"))
	history.answer("cluster", "", func() {})
	apply := onTerminal(t, r.hub.Command(t.Context(), "apply", "--cluster", fixture.Cluster, "--name", "shop", "--wait", "-f", r.file("a.yaml", r.ConfigMap("a", "1"))))
	apply.answer("edge1/shop: ", "", func() { require.NoError(t, r.postgres.Stop()) })
	apply.answer("the database is unavailable", "", func() {})
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, r.hub.Log(), "cannot use the database yet") })
	history.answer("lost the hub", "", func() { require.NoError(t, r.postgres.Start(t.Context())) })
	r.startAgent()
	screen, code := apply.wait()
	assert.Zero(t, code, screen)
	history.answer("healthy", "", func() {})
}

func TestAHubMovesToPostgresAndBackUnderItsAgent(t *testing.T) {
	t.Parallel()
	r := newReplicated(t)
	brokerPort := []string{"--broker-listen", testenv.FreeAddress()}
	r.hubFlags = brokerPort
	r.startHub("").startAgent()
	onSQLite, backup := r.hub, filepath.Join(r.dir, "hub.tar.gz")
	ship := func(value, version string) {
		t.Helper()
		assert.Contains(t, r.applyAndWait(fixture.ConfigMap(r.Name, "settings", value)), "(version "+version+")")
	}
	ship("on SQLite", "1")
	r.run("backup", "-o", backup)
	require.NoError(t, onSQLite.Stop())

	// On one machine, the port that only the leader opens stands in for a balancer.
	first, second := r.addReplica("", brokerPort...), r.addReplica("", brokerPort...)
	location := []string{"--data-dir", first.DataDir, "--keys-dir", r.keysDir(), "--database-url", r.url}
	assert.Contains(t, r.run(append([]string{"restore", backup}, location...)...), "and the database")
	r.manage(first.Process)
	r.manage(second.Process)
	r.hub = second
	ship("through a follower", "2")
	r.awaitMetric(second, brokerMetric, 1)
	assert.Equal(t, []int{1, 0}, []int{r.metric(first, leaderMetric), r.metric(second, leaderMetric)})
	assert.Contains(t, r.run("log", "export"), "through a follower")
	assert.Contains(t, r.run("log", "rebuild"), "0 rows")
	_, err := second.Get(t.Context(), "/apis/spokewire.io/v1alpha1/traffic")
	require.ErrorContains(t, err, "runs in the replica that leads")

	require.NoError(t, first.Stop())
	ship("after a takeover", "3")
	r.run("backup", "-o", backup)
	require.NoError(t, second.Stop())
	assert.Contains(t, r.run(append([]string{"log", "verify"}, location...)...), "are sound")

	require.NoError(t, os.RemoveAll(onSQLite.DataDir))
	r.hub = onSQLite
	r.run("restore", backup, "--data-dir", onSQLite.DataDir)
	r.start(onSQLite.Process)
	ship("on SQLite again", "4")
	assert.Contains(t, r.run("log", "verify"), "are sound")
}

func TestAFollowerAndItsLeaderAgreeOnClusters(t *testing.T) {
	t.Parallel()
	r := newReplicated(t)
	unusedPort := testenv.FreeAddress()
	leader, follower := r.addReplica(""), r.addReplica("", "--broker-listen", unusedPort)
	r.manage(leader.Process)
	r.manage(follower.Process)
	_, err := new(net.Dialer).DialContext(t.Context(), "tcp", unusedPort)
	require.Error(t, err, "a follower has no broker")
	r.hub = leader
	r.run("cluster", "add", fixture.Cluster, "--out", filepath.Dir(r.agentConfig()))
	r.startAgent("--heartbeat-interval", "1s")

	r.hub = follower
	r.awaitListed(`edge1 .* Connected`)
	shown := func() string {
		text, _ := follower.Get(t.Context(), "/apis/spokewire.io/v1alpha1/clusters/"+fixture.Cluster)
		_, seen, _ := strings.Cut(text, `"lastSeen":"`)
		seen, _, _ = strings.Cut(seen, `"`)
		return seen
	}
	connected := shown()
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, shown(), connected) })

	r.awaitMetric(leader, "spokewire_broker_connections", 2)
	r.run("cluster", "delete", fixture.Cluster)
	r.awaitMetric(leader, "spokewire_broker_connections", 1)
	r.awaitMetric(leader, `spokewire_hub_clusters{link="online"}`, 0)
}

// In these tables "shop" is at version 2, which no agent has received. They are as pg_dump wrote them.
func TestPostgresTablesOfFormat5OpenWhole(t *testing.T) {
	t.Parallel()
	r := newReplicated(t)
	r.unpack("postgres5/hub.sql.gz", "hub.sql")
	r.unpack("postgres5/ca.pem.gz", "keys/ca.pem")
	r.file("keys/hub.key", "the key of the stores in testdata")
	dump, err := os.ReadFile(filepath.Join(r.dir, "hub.sql"))
	require.NoError(t, err)
	require.NoError(t, testenv.Exec(t.Context(), r.url, string(dump)))

	r.hub = r.addReplica("", "--status-retention", "0")
	r.manage(r.hub.Process)
	assert.Contains(t, r.run("log", "verify"), "are sound")
	assert.Regexp(t, `edge1 +region=north`, r.run("cluster", "list"))
	assert.Contains(t, r.onShop("diff", "--to", "2"), "+  value: two")
	assert.Contains(t, r.onShop("rollback"), "version 3")
}
