package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestOurHubAndTwoStockSourcesShareOneAgent(t *testing.T) {
	t.Parallel()
	s := newSite(t).withoutKeys()
	s.startHub(s.startMosquitto())
	config, err := mqtt.LoadConfig(s.file(fixture.Cluster+"/mqtt.yaml", fmt.Sprintf(`{brokerHost: %q, topics: {sourceEvents: sources/+/clusters/edge1/sourceevents,
  agentEvents: sources/+/clusters/edge1/agentevents, agentBroadcast: clusters/edge1/agentbroadcast}}`, s.mosquitto.Address)))
	require.NoError(t, err)
	s.startAgent()
	s.applyAndWait(s.ConfigMap("hub", "1"))

	// As Maestro does, each names a bundle by its ID.
	sources, specs := map[string]scripted{}, map[string]codec.Spec{}
	for _, name := range []string{"maestro", "other"} {
		topic := "sources/" + name + "/clusters/edge1/"
		sources[name] = scripted{s, testenv.Connect(t, config, name, topic+"agentevents", config.Topics.AgentBroadcast), topic + "sourceevents"}
		specs[name] = codec.Spec{Spec: bundle.Spec{
			Header: bundle.Header{Source: name, Cluster: fixture.Cluster, ID: name + "-1", Version: 1}, Work: fixture.Work("", s.ConfigMap(name, "1")),
		}}
		sources[name].send(specs[name])
		assert.Equal(t, name, sources[name].awaitApplied(1).Source)
	}

	require.NoError(t, s.agent.Stop())
	s.start(s.agent.Process)
	maestro := sources["maestro"]
	request, _ := await(maestro, func(r codec.SpecResync) bool { return len(r.Held) == 2 })
	assert.Equal(t, []codec.HeldVersion{{ID: "maestro-1", Version: 1}, {ID: "other-1", Version: 1}}, request.Held, "the hub's bundle is in its digest")

	// It answers the ID that it does not know with a delete, and then deletes its own.
	for _, id := range []string{"other-1", "maestro-1"} {
		maestro.send(codec.Spec{Spec: bundle.Spec{Header: bundle.Header{Source: "maestro", Cluster: fixture.Cluster, ID: id, Version: 1}, DeletedAt: time.Now()}})
	}
	assert.Equal(t, "maestro-1", maestro.awaitDeleted().ID)
	s.wait()
	assert.Equal(t, map[string]string{"hub": "1", "other": "1"}, s.Values())
	assert.Equal(t, 1, s.metric(s.agent, specsAccepted))
}

func TestOurHubTakesOverFromAStockSourceUnderItsID(t *testing.T) {
	s := scriptedSource(t)
	spec := s.version(7, "old")
	spec.ID, spec.Annotations = "an-id-of-its-own", nil
	s.send(spec)
	s.awaitApplied(7)
	s.peer.Stop()
	uid := s.Get(testenv.ConfigMaps, "a").GetUID()

	s.hub = testenv.NewHub(binDir, s.dir, s.agentConfig())
	s.manage(s.hub.Process)
	s.run("cluster", "add", fixture.Cluster)
	s.awaitShown("the cluster runs version 7, and this hub has no record of the bundle")
	assert.Contains(t, s.applyAndWait(s.ConfigMap("a", "new")), "updated (version 8)")
	assert.Equal(t, map[string]string{"a": "new"}, s.Values())
	assert.Equal(t, uid, s.Get(testenv.ConfigMaps, "a").GetUID())
}
