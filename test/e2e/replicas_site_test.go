package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const (
	leaderMetric = "spokewire_hub_leader"
	brokerMetric = "spokewire_hub_broker_connected"
)

// replicated is a site whose hub has replicas on PostgreSQL. Its commands go to s.hub, which is one of them.
type replicated struct {
	*site
	postgres *testenv.Postgres
	url      string
	replicas []*testenv.Hub
}

func newReplicated(t testing.TB) *replicated {
	t.Helper()
	r := &replicated{site: newSite(t), postgres: testenv.NewPostgres(t)}
	r.url = r.postgres.NewDatabase(t)
	return r
}

func (r *replicated) keysDir() string { return filepath.Join(r.dir, "keys") }

// addReplica returns one that is not started yet.
func (r *replicated) addReplica(brokerConfig string, flags ...string) *testenv.Hub {
	r.t.Helper()
	dir := filepath.Join(r.dir, fmt.Sprint("replica", len(r.replicas)))
	require.NoError(r.t, os.MkdirAll(dir, 0o700))
	h := testenv.NewHub(cmp.Or(r.bin, binDir), dir, brokerConfig, append([]string{"--database-url", r.url, "--keys-dir", r.keysDir()}, flags...)...)
	h.QuickCLI = filepath.Join(quickBinDir, "hub")
	r.replicas = append(r.replicas, h)
	r.t.Cleanup(func() { assert.NotContains(r.t, h.Log(), testenv.PostgresPassword) })
	return h
}

// startThree starts three replicas on Mosquitto, and an agent.
func (r *replicated) startThree() *replicated {
	r.t.Helper()
	brokerConfig := r.startMosquitto()
	for range 3 {
		r.manage(r.addReplica(brokerConfig).Process)
	}
	r.hub = r.replicas[2]
	r.run("cluster", "add", fixture.Cluster, "--out", filepath.Dir(r.agentConfig()))
	r.startAgent()
	return r
}

// awaitLeader waits until exactly one of the replicas that are not away leads, and has its broker.
func (r *replicated) awaitLeader(away ...*testenv.Hub) (leader *testenv.Hub, followers []*testenv.Hub) {
	r.t.Helper()
	testenv.Eventually(r.t, func(c *assert.CollectT) {
		var leaders []*testenv.Hub
		followers = nil
		for _, h := range r.replicas {
			switch {
			case slices.Contains(away, h):
			case r.metric(h, leaderMetric) == 1:
				leaders = append(leaders, h)
			default:
				followers = append(followers, h)
			}
		}
		require.Len(c, leaders, 1)
		leader = leaders[0]
		assert.Equal(c, 1, r.metric(leader, brokerMetric))
	})
	return leader, followers
}
