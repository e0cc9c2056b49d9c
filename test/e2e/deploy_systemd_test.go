package e2e

import (
	"context"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestTheUnitsCommandLinesRunAHubAndAnAgent(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	start := func(name string, ready func(context.Context) error, env ...string) *testenv.Process {
		unit := readText(t, deployDir+"systemd/spokewire-"+name+".service")
		command := regexp.MustCompile(`(?m)^ExecStart=/usr/local/bin/(.*)$`).FindStringSubmatch(unit)
		require.NotNil(t, command)
		// All else is read-only.
		assert.Contains(t, command[1]+" ", "-dir /var/lib/"+regexp.MustCompile(`(?m)^StateDirectory=(.*)$`).FindStringSubmatch(unit)[1]+" ")
		words := strings.Fields(strings.ReplaceAll(command[1], " /", " "+s.dir+"/"))
		p := testenv.NewShipped(s.dir, filepath.Join(quickBinDir, words[0]), words[1:], env, ready)
		s.manage(p)
		return p
	}

	s.hub = &testenv.Hub{Kubeconfig: s.dir + "/var/lib/spokewire-hub/admin.kubeconfig"}
	serving := func(ctx context.Context) error {
		_, err := s.hub.Get(ctx, "/readyz")
		return err
	}
	s.hub.Process = start("hub", serving, "SPOKEWIRE_LISTEN="+testenv.FreeAddress(), "SPOKEWIRE_BROKER_LISTEN="+testenv.FreeAddress())
	s.run("cluster", "add", fixture.Cluster, "--out", filepath.Dir(s.agentConfig()))
	s.file("etc/spokewire/spoke.kubeconfig", readText(t, s.User.Kubeconfig))
	noProbe := func(context.Context) error { return nil }
	start("agent", noProbe, "SPOKEWIRE_SPOKE_CLUSTER_NAME="+fixture.Cluster, "SPOKEWIRE_WORKLOAD_SOURCE_CONFIG="+s.agentConfig())
	s.applyAndWait(s.ConfigMap("a", "1"))
	assert.Equal(t, map[string]string{"a": "1"}, s.Values())
}
