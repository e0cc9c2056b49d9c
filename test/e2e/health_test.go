package e2e

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// awaitPods returns the names of the sandbox's Pods, once the controllers have made so many.
func (s *site) awaitPods(count int) (names []string) {
	s.t.Helper()
	testenv.Eventually(s.t, func(c *assert.CollectT) {
		pods, err := s.Client(testenv.Pods).List(s.t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		names = nil
		for _, pod := range pods.Items {
			names = append(names, pod.GetName())
		}
		assert.Len(c, names, count)
	})
	return names
}

func TestADeploymentsTreeGoesFromInProgressToCurrent(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Limit(`{apiGroups: [apps], resources: [deployments], verbs: ["*"]}, {apiGroups: ["", apps], resources: [pods, replicasets], verbs: [list, watch]}`,
		`{apiGroups: [work.open-cluster-management.io], resources: ["*"], verbs: ["*"]}, {apiGroups: [apiextensions.k8s.io], resources: ["*"], verbs: [create]}`)
	s.startHub("").startAgent()
	file := s.workFile("manifestConfigs:"+config("deployments.apps", "web", "feedbackRules: [{type: WellKnownStatus}]"), fixture.Deployment(s.Name, 2))
	s.run("apply", "-f", file)
	pods := s.awaitPods(2)
	s.awaitShown(`shop +1 +True +True +InProgress(?s:.*)\nDeployment \S+/web +True +True +InProgress +Available: 0/2\n` +
		`└─ ReplicaSet web-\S+ +InProgress +Available: 0/2\n +├─ Pod ` + pods[0] + ` +InProgress .*\n +└─ Pod ` + pods[1] + ` +InProgress`)

	// The second Pod is the worse, and comes first.
	s.SetStatus(testenv.Pods, pods[0], fixture.PodReady)
	s.SetStatus(testenv.Pods, pods[1], fixture.PodCannotPull)
	s.awaitShown(`InProgress +Available: 1/2\n└─ ReplicaSet.*\n +├─ Pod ` + pods[1] + ` +InProgress .*ImagePullBackOff.*\n +└─ Pod ` + pods[0] + ` +Current(?s:.*)ReadyReplicas=1`)
	cause := fmt.Sprintf(`Healthy is False: Deployment %s/web: Available: 1/2; Pod %s: container web: ImagePullBackOff: Back-off pulling image "web"`, s.Name, pods[1])
	assert.Contains(t, s.run("get", "shop"), cause)
	_, err := s.try("apply", "--wait", "--timeout", "1ms", "-f", file)
	require.ErrorContains(t, err, "exit status 1")
	require.ErrorContains(t, err, "is not applied and healthy: timed out after 1ms: "+cause)

	progress := s.file("progress", "")
	waiting := s.hub.Command(t.Context(), "apply", "--wait", "-f", file)
	waiting.Stderr, err = os.Create(progress)
	require.NoError(t, err)
	require.NoError(t, waiting.Start())
	testenv.Eventually(t, func(c *assert.CollectT) {
		shown, _ := os.ReadFile(progress)
		assert.Contains(c, string(shown), cause)
	})
	s.SetStatus(testenv.Pods, pods[1], fixture.PodReady)
	require.NoError(t, waiting.Wait())
	s.awaitShown(`shop +1 +True +True +Current(?s:.*)web +True +True +Current .*\n└─ ReplicaSet \S+ +Current .*\n +├─ Pod \S+ +Current .*\n +└─ Pod \S+ +Current`)
	assert.NotContains(t, s.agent.Log(), "cannot watch", "rights in one namespace are enough")
}

func TestOtherWorkloadsHaveTreesToo(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("").startAgent("--watch-scope", "root")
	s.Create(testenv.Nodes, `{apiVersion: v1, kind: Node, metadata: {name: `+s.Name+`, labels: {site: `+s.Name+`}}}`)
	workload := func(kind, name string) string {
		return s.Manifest("apps/v1 "+kind, name, fmt.Sprintf(`spec: {selector: {matchLabels: {app: %s}},
			template: {metadata: {labels: {app: %[1]s}}, spec: {nodeSelector: {site: %s}, tolerations: [{operator: Exists}], %s}}}`, name, s.Name, fixture.PodSpec))
	}
	s.apply("", workload("StatefulSet", "db"), workload("DaemonSet", "logs"), fixture.Job(s.Name, "web", ""))
	for _, pod := range s.awaitPods(3) {
		s.SetStatus(testenv.Pods, pod, fixture.PodCannotPull)
	}
	s.bundle(t, "shop").await(func(c *assert.CollectT, status workv1.ManifestWorkStatus) {
		require.Len(c, status.ResourceStatus.Manifests, 3)
		for _, m := range status.ResourceStatus.Manifests {
			tree, err := bundle.TreeOf(m)
			require.NoError(c, err)
			require.Len(c, tree.Objects, 1)
			assert.Regexp(c, "Pod "+m.ResourceMeta.Name+`-\S+: container web: ImagePullBackOff`, meta.FindStatusCondition(m.Conditions, bundle.ConditionHealthy).Message)
		}
	})
	// The status may have come from the list that precedes the watch.
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, s.Watches(), "/api/v1/pods") })
}

func TestABadRuleIsRefusedAtTheHub(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	for options, cause := range map[string]string{
		fixture.Rules("configmaps", `{type: CEL, condition: Ready, celExpressions: ["object.data.("]}`): "conditionRules[0].celExpressions[0]",
		"manifestConfigs:" + config("configmaps", "a", feedback("bad", ".data[")):                       "jsonPaths[0].path",
	} {
		_, err := s.try("apply", "-f", s.workFile(options, s.ConfigMap("a", "1")))
		require.ErrorContains(t, err, cause)
	}
	assert.Empty(t, s.run("get"))
}

func TestABadRuleFromAnotherSourceFailsAlone(t *testing.T) {
	s := scriptedSource(t)
	s.send(codec.Spec{Spec: fixture.Spec("shop", 1, fixture.Work("manifestConfigs:"+config("configmaps", "a", `
		feedbackRules: [{type: JSONPaths, jsonPaths: [{name: bad, path: ".data["}, {name: good, path: .data.value}]}],
		conditionRules: [{type: CEL, condition: Bad, celExpressions: ["("]}, {type: Lua, condition: Odd}, {type: CEL, condition: Good}]`), s.ConfigMap("a", "1")))})
	m := s.awaitApplied(1).Work.ResourceStatus.Manifests[0]
	reasons := map[string]string{}
	for _, c := range m.Conditions {
		reasons[c.Type] = c.Reason
	}
	assert.Equal(t, map[string]string{
		"Applied": "AppliedManifestComplete", "Available": "ResourceAvailable", "Healthy": "Current", "StatusFeedbackSynced": "StatusFeedbackSyncFailed",
		"Bad": "ConditionRuleExpressionError", "Odd": "ConditionRuleInvalid", "Good": "ConditionRuleEvaluated",
	}, reasons)
	assert.Len(t, m.StatusFeedbacks.Values, 1)
}

func TestABurstOfChangesEndsOnTheLast(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.Create(testenv.ConfigMaps, s.ConfigMap("a", "first"))
	w := s.bundle(t, "shop").put("manifestConfigs:"+config("configmaps", "a", "updateStrategy: {type: ReadOnly}, "+feedback("v", ".data.value")), s.ConfigMap("a", ""))
	w.awaitFeedback("[v=first]")
	for i := range 200 {
		s.Patch(testenv.ConfigMaps, "a", fmt.Sprintf(`data: {value: "%d"}`, i))
	}
	w.awaitFeedback("[v=199]")
}

func TestHealthIsWithdrawnByAnAgentThatStartsWithoutItsAPIServer(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.applyAndWait(s.ConfigMap("a", "1"))
	require.NoError(t, s.agent.Stop())
	restore := s.cutOffSpoke()
	require.NoError(t, s.agent.Launch(t.Context()))
	s.awaitShown(`shop +1 +True +True +Unknown(?s:.*)cannot use its API server`)

	require.NoError(t, s.agent.Stop())
	restore()
	s.start(s.agent.Process)
	s.awaitShown(`shop +1 +True +True +Current`)
}

// cutOffSpoke points the agent's kubeconfig at a loopback port where nothing listens.
func (s *site) cutOffSpoke() (restore func()) {
	s.t.Helper()
	kubeconfig, err := os.ReadFile(s.User.Kubeconfig)
	require.NoError(s.t, err)
	require.NoError(s.t, os.WriteFile(s.User.Kubeconfig, bytes.ReplaceAll(kubeconfig, []byte(s.User.Config.Host), []byte("https://"+testenv.FreeAddress())), 0o600))
	return func() { require.NoError(s.t, os.WriteFile(s.User.Kubeconfig, kubeconfig, 0o600)) }
}

func TestAnAgentThatReportsNoHealthIsWaitedForAsBefore(t *testing.T) {
	t.Parallel()
	s := newSite(t).withoutKeys().startHub("")
	agent := s.script(s.agentConfig(), specTopic, statusTopic)
	s.apply("", s.ConfigMap("a", "1"))
	spec, _ := await(agent, anything[codec.Spec])
	status := fixture.Status(workv1.WorkApplied, "")
	status.Conditions = append(status.Conditions, fixture.Status(workv1.WorkAvailable, "").Conditions...)
	status.Conditions[0].ObservedGeneration, status.Conditions[1].ObservedGeneration = 1, 1
	agent.send(codec.Status{Agent: "scripted", Status: bundle.Status{Header: spec.Header, Sequence: 1, Work: status}})
	assert.True(t, strings.HasSuffix(s.run("apply", "--wait", "-f", s.dir+"/shop.json"), "applied and available\n"))
	assert.Regexp(t, `shop +1 +True +True +- `, s.run("get"))
}
