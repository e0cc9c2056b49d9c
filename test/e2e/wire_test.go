package e2e

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const (
	specTopic   = "sources/hub/clusters/edge1/sourceevents"
	statusTopic = "sources/hub/clusters/edge1/agentevents"
)

// scripted is a peer that the test plays itself, so that it can repeat, reorder and damage events.
type scripted struct {
	*site
	peer *testenv.Peer
	to   string
}

func (s *site) script(config, from, to string) scripted {
	s.t.Helper()
	loaded, err := mqtt.LoadConfig(config)
	require.NoError(s.t, err)
	return scripted{s, testenv.Connect(s.t, loaded, "scripted", from), to}
}

// scriptedSource returns a source for a real agent.
func scriptedSource(t *testing.T) scripted {
	t.Helper()
	t.Parallel()
	s := newSite(t)
	config, err := os.ReadFile(s.startMosquitto())
	require.NoError(t, err)
	source := s.script(s.file(fixture.Cluster+"/mqtt.yaml", string(config)), statusTopic, specTopic)
	s.startAgent()
	return source
}

func (s scripted) send(message codec.Message, damage ...func(*event.Event)) {
	s.t.Helper()
	e, err := codec.Encode(message)
	require.NoError(s.t, err)
	for _, edit := range damage {
		edit(&e)
	}
	require.NoError(s.t, s.peer.Publish(s.t.Context(), s.to, e))
}

func (s scripted) version(n int32, value string) codec.Spec {
	return codec.Spec{Spec: fixture.Spec("shop", n, fixture.Work("", s.ConfigMap("a", value)))}
}

// await drops messages until one of the wanted type fits.
func await[M codec.Message](s scripted, fits func(M) bool) (M, event.Event) {
	s.t.Helper()
	for {
		m := testenv.Receive(s.t, s.peer.Messages)
		require.NoError(s.t, m.Err)
		if heartbeat.Is(m.Event) { // As a stock peer drops them.
			continue
		}
		message, err := codec.Decode(m.Event)
		require.NoError(s.t, err)
		if wanted, ok := message.(M); ok && fits(wanted) {
			return wanted, m.Event
		}
	}
}

func anything[M codec.Message](M) bool { return true }

func (s scripted) awaitApplied(version int32) codec.Status {
	s.t.Helper()
	status, _ := await(s, func(status codec.Status) bool {
		return fixture.Holds(status.Work.Conditions, workv1.WorkApplied, int64(version))
	})
	return status
}

func (s scripted) awaitDeleted() codec.Status {
	s.t.Helper()
	status, _ := await(s, codec.Status.IsDeleted)
	return status
}

func TestARepeatedOrOlderSpecCausesNoWrite(t *testing.T) {
	s := scriptedSource(t)
	s.send(s.version(5, "five"))
	applied := s.awaitApplied(5)
	writes := s.settledWrites()
	require.NotEmpty(t, writes)

	for _, spec := range []codec.Spec{s.version(5, "five"), s.version(4, "four"), s.version(0, "zero"), {Spec: fixture.Delete("shop", 3)}} {
		s.send(spec)
		answer, _ := await(s, anything[codec.Status])
		assert.Equal(t, applied.Header, answer.Header)
		assert.Equal(t, applied.Work, answer.Work)
	}
	s.awaitMetric(s.agent, `spokewire_agent_specs_total{verdict="duplicate"}`, 1)
	s.awaitMetric(s.agent, `spokewire_agent_specs_total{verdict="stale"}`, 3)

	// The agent takes events in order, so whatever those caused comes before this one's writes.
	s.send(s.version(6, "five"))
	s.awaitApplied(6)
	later := s.Writes()[len(writes):]
	require.Len(t, later, 1)
	assert.Contains(t, later[0], "appliedmanifestworks", "only the record's version changes")
	s.awaitMetric(s.agent, passesOK, 2)
}

func TestVersionsAndTombstonesSurviveKillingTheAgent(t *testing.T) {
	s := scriptedSource(t)
	s.send(s.version(1, "one"))
	s.awaitApplied(1)
	s.send(codec.Spec{Spec: fixture.Delete("shop", 2)})
	before := s.awaitDeleted()
	writes := s.Writes()

	s.agent.Kill()
	s.start(s.agent.Process)
	s.send(s.version(1, "one"))
	s.awaitMetric(s.agent, `spokewire_agent_specs_total{verdict="after_delete"}`, 1)
	after := s.awaitDeleted()
	assert.EqualValues(t, 2, after.Version)
	assert.True(t, fixture.Holds(after.Work.Conditions, bundle.ConditionDeleted, 2))
	assert.GreaterOrEqual(t, after.Sequence, before.Sequence)
	assert.Equal(t, writes, s.Writes())
	assert.Empty(t, s.Values())

	s.send(s.version(3, "three"))
	assert.Greater(t, s.awaitApplied(3).Sequence, after.Sequence)
}

func TestAMalformedEventIsAnsweredAndChangesNothing(t *testing.T) {
	s := scriptedSource(t)
	s.send(s.version(1, "one"))
	s.awaitApplied(1)
	writes := s.Writes()

	s.send(s.version(9, "nine"), func(e *event.Event) { e.SetType("com.example.other") })
	s.send(s.version(9, "nine"), func(e *event.Event) { e.SetExtension("clustername", "edge2") })
	s.send(s.version(9, "nine"), func(e *event.Event) { e.SetSource("other-hub") })
	for payload, cause := range map[string]string{
		`{"manifests": [`:   "payload",
		`{"manifests": []}`: "at least one manifest",
		`{"manifests": [{"apiVersion": "v1", "kind": "Pod"}]}`: "manifests[0].metadata.name",
	} {
		s.send(s.version(9, "nine"), func(e *event.Event) { e.DataEncoded = []byte(payload) })
		answer, _ := await(s, anything[codec.Status])
		assert.EqualValues(t, 9, answer.Version)
		assert.Empty(t, answer.Digest(), "the version does not count as received")
		applied := meta.FindStatusCondition(answer.Work.Conditions, workv1.WorkApplied)
		assert.Equal(t, metav1.ConditionFalse, applied.Status)
		assert.Contains(t, applied.Message, cause)
	}
	assert.Equal(t, 6, s.metric(s.agent, `spokewire_agent_specs_total{verdict="malformed"}`))
	assert.Contains(t, s.agent.Log(), "malformed event dropped")
	assert.Contains(t, s.agent.Log(), "malformed spec refused")
	assert.Equal(t, writes, s.Writes())

	s.send(s.version(2, "two"))
	s.awaitApplied(2)
	assert.Equal(t, map[string]string{"a": "two"}, s.Values())
}

func TestAManifestThatNamesNoObjectFailsAlone(t *testing.T) {
	s := scriptedSource(t)
	s.send(s.version(1, "one"))
	s.awaitApplied(1)
	s.send(codec.Spec{Spec: fixture.Spec("shop", 2, fixture.Work("", `{apiVersion: v1, kind: ConfigMap}`, `"no object"`, s.ConfigMap("b", "two")))})
	status, _ := await(s, func(status codec.Status) bool { return status.Version == 2 })
	assert.Regexp(t, `2 of 3 .* manifests\[0\]: .*metadata.name`, meta.FindStatusCondition(status.Work.Conditions, workv1.WorkApplied).Message)
	assert.Equal(t, map[string]string{"a": "one", "b": "two"}, s.Values())
}

func TestAStockSourceIsServed(t *testing.T) {
	s := scriptedSource(t)
	var sequences []int64
	check := func(status codec.Status, e event.Event) {
		hash, err := codec.StatusHash(status.Work)
		require.NoError(t, err)
		assert.Equal(t, hash, e.Extensions()["statushash"])
		assert.EqualValues(t, 1, status.Sequence>>12&1023, "the node in the sequence ID")
		sequences = append(sequences, status.Sequence)
	}
	// It sends no digest and no version.
	spec := s.version(0, "one")
	spec.Annotations = nil
	s.send(spec)
	check(await(s, anything[codec.Status]))
	assert.Equal(t, map[string]string{"a": "one"}, s.Values())

	s.send(codec.StatusResync{Source: fixture.Source})
	check(await(s, func(status codec.Status) bool { return status.Action == codec.ResyncResponse }))

	spec.Work = s.version(0, "two").Work
	s.send(spec)
	s.awaitMetric(s.agent, passesOK, 2)
	assert.Equal(t, map[string]string{"a": "two"}, s.Values())

	// The delete in its resync answer has no name.
	spec.Name, spec.DeletedAt = "", time.Now()
	s.send(spec)
	check(await(s, codec.Status.IsDeleted))
	assert.Empty(t, s.Values())
	assert.True(t, slices.IsSorted(sequences))
}

func TestTheHubSendsAgainUntilItIsAnswered(t *testing.T) {
	t.Parallel()
	s := newSite(t).withoutKeys().startHub("")
	agent := s.script(s.agentConfig(), specTopic, statusTopic)
	s.apply("", s.ConfigMap("a", "1"))
	first, _ := await(agent, anything[codec.Spec])
	second, _ := await(agent, anything[codec.Spec])
	assert.Equal(t, first, second)
	assert.Equal(t, codec.Create, first.Action)

	// As a stock agent does, it first says that it has the version, without having applied it.
	agent.send(codec.Status{Agent: "scripted", Status: bundle.Status{Header: first.Header, Sequence: 1, Work: fixture.Status(workv1.WorkApplied, "")}})
	s.awaitMetric(s.hub, "spokewire_hub_bundles_undelivered", 0)
	assert.NotNil(t, meta.FindStatusCondition(s.work().Status.Conditions, workv1.WorkApplied))
	assert.Regexp(t, `shop +1 +Pending`, s.run("get"))
}
