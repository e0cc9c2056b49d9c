package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/recording"
	"github.com/spokewire/spokewire/internal/replay"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

type replayed struct {
	Events []replay.Step
	replay.Report
}

func (s *site) replay(path string, flags ...string) (r replayed) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.run(append([]string{"replay", path, "-o", "json"}, flags...)...)), &r))
	return r
}

func (r replayed) verdicts() (verdicts []string) {
	for _, step := range r.Events {
		if step.Verdict != "" {
			verdicts = append(verdicts, string(step.Verdict))
		}
	}
	return verdicts
}

func (r replayed) comparisons() map[string]string {
	results := map[string]string{}
	for _, b := range r.Bundles {
		results[b.Bundle] = strings.Join(append([]string{b.Spoke.Result}, b.Spoke.Differences...), "\n")
	}
	return results
}

// ownVerdicts are those that the agent has written in its journal.
func (s *site) ownVerdicts() (verdicts []string) {
	for item, err := range recording.Read(strings.NewReader(s.journal())) {
		require.NoError(s.t, err)
		if item.Verdict != "" && !item.Baseline {
			verdicts = append(verdicts, item.Verdict)
		}
	}
	return verdicts
}

func TestAFaultyRunReplaysIntoAFreshClusterAsItHappened(t *testing.T) {
	s := scriptedSource(t)
	r := s.withoutHub().record("--broker-config", s.agentConfig())
	namespace, secret := s.Manifest("v1 Namespace", s.Name, ""), s.Manifest("v1 Secret", "s", "stringData: {password: hunter2}")
	spec := func(name string, version int32, manifests ...string) codec.Spec {
		options := "manifestConfigs:" + config("configmaps", "a", feedback("value", ".data.value"))
		return codec.Spec{Spec: fixture.Spec(name, version, fixture.Work(options, manifests...))}
	}
	shop1, shop2, shop3 := spec("shop", 1, s.ConfigMap("a", "1"), s.ConfigMap("pruned", "1")), spec("shop", 2, s.ConfigMap("a", "2")), spec("shop", 3, s.ConfigMap("a", "3"), secret)
	restored := spec("shop", 3, s.ConfigMap("a", "restored"))
	restored.Annotations = map[string]string{bundle.DigestAnnotation: "other"}
	till := spec("till", 1, s.ConfigMap("till", "1"))
	// The Namespace comes last, so on a fresh cluster the others fail at first.
	base := spec("base", 7, namespace, s.Manifest("v1 Service", "broken", "spec: {ports: [{port: 0}]}"))
	for _, message := range []codec.Spec{shop1, shop1, till, shop3, shop2, {Spec: fixture.Delete("till", 2)}, till, shop3, restored, base} {
		s.send(message)
	}
	for _, ending := range []string{`"resourceversion":"3".*"string":"3"`, `"type":"Deleted"`, `"resourceversion":"7".*AppliedManifestWorkFailed`} {
		r.await(ending)
	}
	s.send(spec("shop", 4), func(e *event.Event) { e.DataEncoded = []byte(`{"manifests": [`) })
	text := r.await("The agent refused this version")
	r.stop()
	want := []string{"accepted", "duplicate", "accepted", "accepted", "stale", "accepted", "after_delete", "duplicate", "diverged", "accepted", "malformed"}
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, want, s.ownVerdicts()) })
	assert.Equal(t, s.run("replay", r.path), s.run("replay", s.file("windows.jsonl", "\uFEFF"+strings.ReplaceAll(mustRead(t, r.path), "\n", "\r\n"))))

	writes := s.settledWrites()
	_, err := s.try("replay", r.path, "--spoke-kubeconfig", s.User.Kubeconfig)
	require.ErrorContains(t, err, "an agent manages this cluster")
	assert.NotContains(t, strings.Join(s.Writes()[len(writes):], "\n"), "appliedmanifestworks")

	fresh, _ := newSiteApart(t)
	_, err = s.try("replay", s.file("two.jsonl", text+strings.ReplaceAll(text, "edge1", "edge2")), "--spoke-kubeconfig", fresh.User.Kubeconfig)
	require.ErrorContains(t, err, "choose one with --cluster")
	assert.Empty(t, fresh.Writes())
	fresh.Name = s.Name
	for range 2 {
		again := s.replay(r.path, "--spoke-kubeconfig", fresh.User.Kubeconfig)
		assert.Equal(t, want, again.verdicts())
		assert.Equal(t, map[string]string{"base": "same", "shop": "same", "till": "same"}, again.comparisons())
		assert.Equal(t, map[string]string{"a": "3"}, fresh.Values())
		assert.Equal(t, s.Values(), fresh.Values())
	}
	assert.NotEqual(t, s.Field(testenv.Secrets, "s", "data.password"), fresh.Field(testenv.Secrets, "s", "data.password"))

	fresh.Create(testenv.Records, `{apiVersion: work.open-cluster-management.io/v1, kind: AppliedManifestWork, metadata: {name: stock-web}}`)
	edited := s.file("edited.jsonl", strings.ReplaceAll(text, `"string":"3"`, `"string":"4"`))
	output, err := s.hub.Command(t.Context(), "replay", edited, "--bundle", "shop", "--spoke-kubeconfig", fresh.User.Kubeconfig, "--force", "--timeout", "1ms").CombinedOutput()
	require.NoError(t, err)
	assert.Regexp(t, fmt.Sprintf(`(?s)placeholders.*an agent manages.*ConfigMap %s/a: feedback value: recorded "4"; here "3"`, s.Name), string(output))
}

func mustRead(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
