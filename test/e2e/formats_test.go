package e2e

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func (s *site) unpack(archive, to string) {
	s.t.Helper()
	file, err := os.Open(filepath.Join("testdata", archive))
	require.NoError(s.t, err)
	defer file.Close()
	reader, err := gzip.NewReader(file)
	require.NoError(s.t, err)
	content, err := io.ReadAll(reader)
	require.NoError(s.t, err)
	s.file(to, string(content))
}

func (s *site) unpackHub(folder string) {
	s.t.Helper()
	s.hubFlags = []string{"--status-retention", "0"} // The stores grow older by the day.
	s.file("hub/hub.key", "the key of the stores in testdata")
	s.unpack(folder+"/hub.db.gz", "hub/hub.db")
}

// storedSite returns a site with the stores in a folder of testdata, and the ConfigMaps that they write.
// The stores fix the names of objects and records, which could collide on the shared cluster.
func storedSite(t *testing.T, folder string) (*site, dynamic.ResourceInterface) {
	t.Helper()
	s, own := newSiteApart(t)
	s.unpackHub(folder)
	s.unpack(folder+"/agent.db.gz", "agent/agent.db")
	return s, dynamic.NewForConfigOrDie(own.Admin.Config).Resource(testenv.ConfigMaps).Namespace(metav1.NamespaceDefault)
}

// In these stores "shop" was created, deleted and created again, and is applied at version 3.
// "leaving" was created and deleted while the agent was away. Cluster edge2 was added and deleted.
func TestStoresOfFormat1OpenWhole(t *testing.T) {
	t.Parallel()
	s, configMaps := storedSite(t, "format1")

	s.startHub("")
	assert.Regexp(t, `^CLUSTER.*\nedge1 +region=north.* 2 +1\n$`, s.run("cluster", "list"))
	assert.Regexp(t, `leaving +2 +Deleting.*\nedge1 +shop +3 +True +True .* ago`, s.run("get"))
	assert.Contains(t, s.run("get", "shop"), `value="stored"`)
	history, err := s.hub.Get(t.Context(), "/apis/work.open-cluster-management.io/v1/manifestworks?watch=true&resourceVersion=1&timeoutSeconds=5")
	require.NoError(t, err)
	assert.Regexp(t, `(?s)"ADDED".*"one".*"DELETED".*"ADDED".*"stored".*"ADDED".*"kept"`, history)
	assert.Regexp(t, `(?s) 1 +edit .* 2 +deleted .* 3 +edit .* 3 +applied`, s.onShop("history"))
	assert.Contains(t, s.run("log", "verify"), "are sound")

	// The hub counts "shop" as received, so only the agent's own state can bring it to this cluster.
	s.startAgent()
	testenv.Eventually(t, func(c *assert.CollectT) {
		stored, err := configMaps.Get(t.Context(), "format1", metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, map[string]any{"value": "stored"}, stored.Object["data"])
		listed, _ := s.try("get")
		assert.NotContains(c, listed, "leaving")
	})
	s.awaitMetric(s.agent, `spokewire_agent_specs_total{verdict="accepted"}`, 2) // Both versions of "leaving", and no other.
	assert.Contains(t, s.applyAndWait(fixture.ConfigMap("default", "format1", "new")), "updated (version 4)")
}

// This hub was restored, and its agent has since stopped. The agent is ahead on "ahead", and has
// "stray", which the hub lacks. Cluster edge2, which never had an agent, is being detached.
func TestStoresOfFormat2OpenWhole(t *testing.T) {
	t.Parallel()
	s, configMaps := storedSite(t, "format2")

	s.startHub("")
	s.awaitListed(`edge1 .* Offline .* v1.34.3 +3 +0\nedge2 .* NeverHeard .* 1 +1\n.*2 bundle\(s\) have diverged.*\n.*edge2: it is being removed`)
	assert.Regexp(t, `ahead +1 +Diverged.*\n.*shop +1 +True +Unknown +Offline.* ago.*\n.*stray +0 +Diverged.*\n.*leaving +3 +Deleting`, s.run("get"))
	assert.Regexp(t, `(?s)restore .*ahead +2 +diverged .*disconnected`, s.run("history", "--cluster", fixture.Cluster))
	assert.Contains(t, s.run("log", "verify"), "are sound")

	s.startAgent()
	for name, value := range map[string]string{"shop": "stored", "ahead": "new", "stray": "new"} {
		testenv.Eventually(t, func(c *assert.CollectT) {
			stored, err := configMaps.Get(t.Context(), "format2-"+name, metav1.GetOptions{})
			require.NoError(c, err)
			assert.Equal(c, map[string]any{"value": value}, stored.Object["data"])
		})
	}
	assert.Zero(t, s.metric(s.agent, specsAccepted))
	assert.Contains(t, s.run("resolve", "ahead", "--all", "--overrule"), "version 3")
}

// This log was upgraded, compacted and rebuilt. Version 2 of "shop" failed, and its rollback is not yet acknowledged.
func TestALogOfFormat3OpensWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.unpackHub("format3")
	s.bareHub("", s.hubFlags...)
	assert.Contains(t, s.run("log", "verify"), "up to event 19: 17 events")
	assert.Regexp(t, `(?s) 1 +edit .* 2 +sent .*2 times.* 2 +failed .* 3 +rollback .*back to version 1`, s.onShop("history"))
	assert.Regexp(t, `(?s)sent 2 times.*is offline`, s.onShop("explain"))
	assert.Regexp(t, `shop +1 +NotKept`, s.run("get", "--at", "8"))
	assert.Contains(t, s.onShop("diff", "--to", "2"), "+  value: two")
}

// kubectl applied one file as "shop" three times: client-side, server-side as "ann", and client-side again.
func TestALogOfFormat4OpensWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.unpackHub("format4")
	k := s.startHub("").kubectl()
	assert.Contains(t, s.run("log", "verify"), "are sound")
	assert.Regexp(t, `(?s) 1 +edit .*created.* 1 +edit .*managers of its fields changed`, s.onShop("history"))
	assert.Contains(t, k.do("apply view-last-applied mw shop -n edge1"), "value: one")
	assert.Contains(t, k.exits(1, "apply --server-side --field-manager ben -f", k.shop("two")), `conflict with "ann"`)
}

// Set "shop" went through two stages on two simulated clusters. Its revision 2 halted and was undone, and revision 4 has halted at the canary.
func TestALogOfFormat5OpensWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.unpackHub("format5")
	s.startHub("")
	assert.Contains(t, s.run("log", "verify"), "are sound")
	assert.Regexp(t, `shop +4 +Halted `, s.run("rollout", "list"))
	assert.Regexp(t, `(?s)canary soaks for 1s.*paused.*resumed.* 2 +failed .*back to revision 1.* 4 +failed `, s.run("rollout", "history", "shop"))
	assert.Contains(t, s.run("get", "shop", "--cluster", "sim-00000", "-o", "yaml"), "value: broken again 0 north")
	assert.Contains(t, s.run("get", "shop", "--cluster", "sim-00001", "-o", "yaml"), "value: one 1 east")
	assert.Contains(t, s.run("rollout", "undo", "shop"), "revision 5")
	assert.Contains(t, s.run("rollout", "preview", "shop", "--cluster", "sim-00000"), "value: one 0 north")
}

// The agent joined with a token, and stopped. The Secret in "shop" was then replaced and its old value erased,
// a user was added, a second cluster was revoked, and a rotation of the keys was begun.
func TestALogOfFormat6AndAnIdentityOfFormat1OpenWhole(t *testing.T) {
	t.Parallel()
	s, own := newSiteApart(t)
	s.unpackHub("format6")
	s.unpack("format6/ca.pem.gz", "hub/ca.pem")
	s.unpack("format6/identity.json.gz", "agent/identity/identity.json")
	broker := testenv.FreeAddress()
	s.bareHub("", append(s.hubFlags, "--broker-listen", broker)...)
	assert.Contains(t, s.run("log", "verify"), "are sound")
	assert.Regexp(t, `(?s)-.*ERASED-BY-THE-HUB.*\+.*password: stored`, s.onShop("diff", "--show-secrets"))
	assert.Regexp(t, `ann +editor +edge1`, s.run("user", "list"))
	assert.Regexp(t, `Used +edge1`, s.run("token", "list", "--all"))
	assert.Contains(t, s.run("history", "--cluster", "edge2"), "revoked")
	assert.Regexp(t, `(?s)true +false.*false +true.*yet: edge1`, s.run("keys", "list"))

	s.file(fixture.Cluster+"/mqtt.yaml", "{brokerHost: '"+broker+"', useTLS: true, topics: {sourceEvents: "+specTopic+", agentEvents: "+statusTopic+"}}")
	s.startAgent()
	s.awaitLog(s.agent.Process, "credentials renewed")
	s.awaitShown(`shop +2 +True`)
	stored, err := dynamic.NewForConfigOrDie(own.Admin.Config).Resource(testenv.Secrets).Namespace(metav1.NamespaceDefault).Get(t.Context(), "format6", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"password": "c3RvcmVk"}, stored.Object["data"])
}
