package e2e

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/envelope"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// rogue is a broker's owner, who reads every event, with its chunks put together, and can publish any.
type rogue struct {
	scripted
	mu   sync.Mutex
	seen []transport.Message
}

func (s *site) rogue(brokerConfig string) *rogue {
	s.t.Helper()
	config, err := mqtt.LoadConfig(brokerConfig)
	require.NoError(s.t, err)
	client, err := mqtt.New(config, mqtt.Options{ClientID: "rogue", Logger: testenv.Logger(s.t)})
	require.NoError(s.t, err)
	listener := testenv.Subscribe(s.t, envelope.Wrap(client, nil), transport.Subscription{Filters: []string{"#"}})
	r := &rogue{scripted: scripted{s, &testenv.Peer{Transport: client}, ""}}
	testenv.Background(s.t, func(ctx context.Context) error {
		for {
			select {
			case m := <-listener.Messages:
				r.mu.Lock()
				r.seen = append(r.seen, m)
				r.mu.Unlock()
			case <-ctx.Done():
				return nil
			}
		}
	})
	return r
}

// saw waits for an event on a topic that has every part in its text.
func (r *rogue) saw(topic string, parts ...string) (found event.Event) {
	r.t.Helper()
	testenv.Eventually(r.t, func(c *assert.CollectT) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, m := range r.seen {
			if text := m.Event.String(); m.Topic == topic && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
				found = m.Event.Clone()
				return
			}
		}
		c.Errorf("no event on %s has %q", topic, parts)
	})
	return found
}

func (r *rogue) publish(topic string, e event.Event, changes ...func(*event.Event)) {
	r.t.Helper()
	e = e.Clone()
	for _, change := range changes {
		change(&e)
	}
	require.NoError(r.t, r.peer.Publish(r.t.Context(), topic, e))
}

func (s *site) awaitRefusals(of server, side, reason string, want int) {
	s.t.Helper()
	s.awaitMetric(of, fmt.Sprintf(`spokewire_%s_events_refused_total{reason=%q}`, side, reason), want)
}

func TestABrokerCannotForgeAlterRedirectOrReplay(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	config := s.startMosquitto()
	r := s.rogue(config)
	s.startHub(config).startAgent()
	s.run("cluster", "add", "edge2", "--out", t.TempDir())
	s.run("apply", "-f", s.file("other.yaml", s.ConfigMap("b", "for edge2")), "--cluster", "edge2", "--name", "shop")
	s.applyAndWait(s.ConfigMap("a", "old"))
	oldSpec, oldStatus := r.saw(specTopic, `"old"`), r.saw(statusTopic, `"Applied"`)
	s.applyAndWait(s.ConfigMap("a", "new"))
	const edge2Specs, edge2Statuses = "sources/hub/clusters/edge2/sourceevents", "sources/hub/clusters/edge2/agentevents"
	set := func(name string, value any) func(*event.Event) {
		return func(e *event.Event) { e.SetExtension(name, value) }
	}

	r.to = specTopic
	r.send(r.version(9, "forged"))
	r.send(codec.Spec{Spec: fixture.Delete("shop", 9)})
	r.publish(specTopic, oldSpec, set("resourceversion", 9), set(envelope.SignatureExtension, nil))
	s.awaitRefusals(s.agent, "agent", "unsigned", 3)
	r.publish(specTopic, oldSpec, set("resourceversion", 9))
	r.publish(specTopic, oldSpec, set("spokewire", nil))
	r.publish(specTopic, r.saw(edge2Specs, "for edge2"))
	s.awaitRefusals(s.agent, "agent", "signature", 3)
	r.publish(specTopic, oldSpec)
	s.awaitMetric(s.agent, `spokewire_agent_specs_total{verdict="stale"}`, 1)
	assert.Equal(t, map[string]string{"a": "new"}, s.Values())

	r.to = statusTopic
	r.send(codec.Status{Agent: "rogue", Status: bundle.Status{Header: fixture.Delete("shop", 9).Header, Sequence: 1 << 62, Work: fixture.Status(workv1.WorkDegraded, "forged")}})
	s.awaitRefusals(s.hub, "hub", "unsigned", 1)
	r.publish(statusTopic, oldStatus, set("resourceversion", 2), set("sequenceid", "4611686018427387904"))
	r.publish(edge2Statuses, oldStatus)
	s.awaitRefusals(s.hub, "hub", "signature", 2)
	r.publish(statusTopic, oldStatus)
	testenv.Eventually(t, func(c *assert.CollectT) {
		assert.Positive(c, s.metric(s.hub, `spokewire_hub_agent_events_total{verdict="stale"}`))
	})
	assert.Regexp(t, `edge1 +shop +2 +True +True.*\nedge2 +shop +1 +Pending`, s.run("get"))
	s.awaitListed(`edge1 .* Connected .*\nedge2 .* NeverHeard`)

	// A deleted bundle stays deleted.
	s.delete("--wait")
	r.publish(specTopic, r.saw(specTopic, `"new"`))
	s.awaitMetric(s.agent, `spokewire_agent_specs_total{verdict="after_delete"}`, 1)
	assert.Empty(t, s.Values())

	// This broker goes on letting a revoked agent in, but the hub is through with it.
	s.run("cluster", "revoke", fixture.Cluster)
	s.apply("", s.ConfigMap("a", "after the theft"))
	require.NoError(t, s.agent.Stop())
	s.start(s.agent.Process)
	testenv.Eventually(t, func(c *assert.CollectT) {
		assert.Greater(c, s.metric(s.hub, `spokewire_hub_events_refused_total{reason="closed"}`), 1)
	})
	assert.Regexp(t, `(?s)has not been sent.*revoked`, s.onShop("explain"))
	assert.Empty(t, s.Values())
}

func TestAClusterWithoutKeysKeepsToItsOwnNameAndRate(t *testing.T) {
	t.Parallel()
	s := newSite(t).withoutKeys()
	s.hubFlags = []string{"--cluster-event-rate", "5"}
	config := s.startMosquitto()
	r := s.rogue(config)
	s.startHub(config).startAgent()
	assert.Equal(t, "NoKeys", s.enrolment())
	s.run("cluster", "add", "edge2")

	r.to = "sources/hub/clusters/edge2/agentevents"
	forged := codec.Status{Agent: "edge2", Status: bundle.Status{Header: fixture.Delete("shop", 9).Header, Sequence: 1, Work: fixture.Status(workv1.WorkApplied, "")}}
	r.send(forged)
	s.awaitLog(s.hub.Process, `names cluster .*edge1.*, and its topic does not`)
	for range 1000 {
		r.send(forged)
	}
	s.awaitLog(s.hub.Process, "event refused.*edge2.*--cluster-event-rate")
	assert.Contains(t, s.applyAndWait(s.ConfigMap("a", "1")), "created (version 1)")
	assert.Greater(t, s.metric(s.hub, `spokewire_hub_events_refused_total{reason="rate"}`), 400)
}

func TestOnTheEmbeddedBrokerAClusterHasOnlyItsOwnTopics(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	s.run("cluster", "add", "edge2")
	config, err := mqtt.LoadConfig(s.agentConfig())
	require.NoError(t, err)
	for _, filter := range []string{
		"sources/hub/clusters/edge2/sourceevents", "sources/hub/clusters/edge2/agentevents", "sources/hub/clusters/+/sourceevents",
		"sources/hub/clusters/edge1/#", "clusters/+/agentbroadcast", "+/+/+/+/+", "#",
	} {
		client, err := mqtt.New(config, mqtt.Options{ClientID: "thief", Logger: testenv.Logger(t)})
		require.NoError(t, err)
		causes := make(chan error, 100)
		stop := testenv.Background(t, func(ctx context.Context) error {
			return client.Run(ctx, transport.Subscription{Filters: []string{filter}, OnDisconnect: func(cause error) { causes <- cause }})
		})
		require.ErrorContains(t, testenv.Receive(t, causes), "refused a subscription to "+filter)
		stop()
	}
	thief := testenv.Connect(t, config, "thief", specTopic, "sources/hub/sourcebroadcast")
	e, err := codec.Encode(codec.SpecResync{Agent: "thief", Cluster: "edge2"})
	require.NoError(t, err)
	for _, topic := range []string{
		"sources/hub/clusters/edge2/agentevents", "sources/hub/clusters/edge2/sourceevents", "clusters/edge2/agentbroadcast", "sources/hub/sourcebroadcast", specTopic,
	} {
		require.ErrorContains(t, thief.Publish(t.Context(), topic, e), "not authorized", topic)
	}
	require.NoError(t, thief.Publish(t.Context(), statusTopic, e))
}

// formsOf returns a value as it is and in base64, there at each offset.
func formsOf(value string) []string {
	forms := []string{value, base64.StdEncoding.EncodeToString([]byte(value))}
	for offset := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(value[offset:]))[:20])
	}
	return forms
}

func TestASecretsValueIsOnlyOnItsCluster(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.hubFlags = []string{"--log-level", "debug"}
	config := s.startMosquitto()
	r := s.rogue(config)
	s.startHub(config).startAgent("--log-level", "debug", "--allow-secret-feedback")
	recorders := []*recorder{s.record(), s.record("--broker-config", config, "--show-secrets")}

	value, padding := rand.Text(), make([]byte, 150<<10)
	_, _ = rand.Read(padding)
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	feedback := `manifestConfigs: [{resourceIdentifier: {resource: secrets, namespace: "*", name: fed}, feedbackRules: [{type: JSONPaths, jsonPaths: [{name: password, path: .data.password}]}]}]`
	s.kubectl().do("apply -f", s.workFile(feedback, s.Manifest("v1 Secret", "fed", "stringData: {password: "+value+"}"),
		s.Manifest("v1 Secret", "large", "data: {password: "+encoded+", padding: "+base64.StdEncoding.EncodeToString(padding)+"}")))
	s.awaitShown(`shop +1 +True`)
	testenv.Eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, s.run("get", "shop", "--cluster", fixture.Cluster, "-o", "json"), `"string": "`+encoded)
	})

	// The set matches the second cluster from the moment that it is added.
	s.run("cluster", "add", fixture.Cluster, "--label", "tier=gold", "--value", "password="+value)
	s.run("apply", "--selector", "tier=gold", "--name", "filled", "--wait", "-f", s.file("set.yaml", s.Manifest("v1 Secret", "filled", `stringData: {password: "${spokewire:values.password}"}`)))
	s.run("cluster", "add", "edge2", "--label", "tier=gold", "--value", "password="+value, "--out", t.TempDir())
	r.saw("sources/hub/clusters/edge2/sourceevents", "filled", "sealed")
	for _, name := range []string{"fed", "large", "filled"} {
		assert.Equal(t, encoded, s.Field(testenv.Secrets, name, "data.password"))
	}
	// The API server quotes some of what it refuses.
	for i, body := range []string{
		"data: {password: " + value + "!}", "stringData: {password: [" + value + "]}", "stringData: " + value,
		"type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: " + value + "}",
	} {
		for j, strategy := range []string{"type: Update", "type: ServerSideApply"} {
			s.apply(fixture.Strategy(strategy), s.Manifest("v1 Secret", "fed", body))
			s.awaitShown(fmt.Sprintf(`shop +%d +False`, 2+2*i+j))
		}
	}
	s.delete("--wait")
	r.saw(statusTopic, `"Deleted"`)

	places := map[string]string{"hub log": s.hub.Log(), "agent log": s.agent.Log(), "export": s.run("log", "export")}
	for i, recorder := range recorders {
		places[fmt.Sprint("recording ", i)] = recorder.await(`(?s)REDACTED.*"type":"Deleted"`)
		recorder.stop()
	}
	r.mu.Lock()
	for i, m := range r.seen {
		places[fmt.Sprint("event ", i, " on ", m.Topic)] = fmt.Sprint(m.Event.Extensions(), string(m.Event.Data()))
	}
	r.mu.Unlock()
	for _, dir := range []string{s.hub.DataDir, filepath.Join(s.agent.StateDir, "journal")} {
		for _, name := range testenv.NamesIn(t, dir) {
			places[filepath.Join(dir, name)] = readText(t, filepath.Join(dir, name))
		}
	}
	require.Contains(t, places[filepath.Join(s.hub.DataDir, "hub.db-wal")], "filled")
	for place, content := range places {
		for _, form := range formsOf(value) {
			assert.Zero(t, strings.Count(content, form), "%s has %s", place, form)
		}
	}
}
