package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

var jobRule = fixture.Rules("jobs.batch", fixture.CompleteRule)

func TestAFinishedJobDoesNotRunAgainAfterARestartOffline(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	w := s.bundle(t, "shop").put(jobRule, fixture.Job(s.Name, "one", ""), s.ConfigMap("a", "1"))
	w.awaitCondition(workv1.WorkComplete, metav1.ConditionFalse)
	require.NoError(t, s.hub.Stop())
	s.finishJob()
	s.Delete(testenv.Jobs, "migrate")
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, s.agent.Log(), "objects complete") })

	s.agent.Kill()
	require.NoError(t, s.agent.Launch(t.Context()))
	s.start(s.hub.Process)
	w.put(jobRule, fixture.Job(s.Name, "two", ""), s.ConfigMap("a", "2")).awaitCondition(bundle.ConditionHeldBack, metav1.ConditionTrue)
	s.awaitShown(`shop +2 +True +False +Current(?s:.*)migrate +Complete +True +Job is finished(?s:.*)HeldBack is True`)
	assert.Nil(t, s.Get(testenv.Jobs, "migrate"))
	assert.Equal(t, map[string]string{"a": "2"}, s.Values(), "the rest of the bundle goes on")
	output, err := s.hub.Command(t.Context(), "apply", "--wait", "-f", s.workFile(jobRule, fixture.Job(s.Name, "two", ""), s.ConfigMap("a", "2"))).CombinedOutput()
	require.NoError(t, err)
	assert.Regexp(t, `Warning: .*give it a new name\n.*applied and healthy`, string(output))

	w.delete()
	s.bundle(t, "shop").put(jobRule, fixture.Job(s.Name, "two", "")).awaitCondition(workv1.WorkComplete, metav1.ConditionFalse)
	assert.NotNil(t, s.Get(testenv.Jobs, "migrate"), "a new bundle starts afresh")
}

func TestAChangeThatWasHeldBackIsAppliedWhenCompleteClears(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	rule := fixture.Rules("services", `{type: CEL, condition: Complete, celExpressions: ["!hasConditions(object.status)"]}`)
	service := func(port string) string { return s.Manifest("v1 Service", "a", "spec: {ports: [{port: "+port+"}]}") }
	w := s.bundle(t, "shop").put(rule, service("1"))
	w.awaitCondition(workv1.WorkComplete, metav1.ConditionTrue)
	w.put(rule, service("2")).awaitCondition(bundle.ConditionHeldBack, metav1.ConditionTrue)
	assert.EqualValues(t, 1, s.Field(testenv.Services, "a", "spec.ports.0.port"))

	// A change of status alone is no drift, and would start no repair.
	s.SetStatus(testenv.Services, "a", `status: {conditions: [{type: Busy, status: "True", reason: Busy, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]}`)
	w.awaitCondition(workv1.WorkComplete, metav1.ConditionFalse)
	testenv.Eventually(t, func(c *assert.CollectT) {
		assert.EqualValues(c, 2, s.Field(testenv.Services, "a", "spec.ports.0.port"))
		assert.NotContains(c, s.run("get", "shop"), "HeldBack")
	})
}

func TestTheChangeThatCompletesAnObjectIsNotUndone(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	w := s.bundle(t, "shop").put(fixture.Rules("configmaps", `{type: CEL, condition: Complete, celExpressions: ["object.data.value == 'done'"]}`), s.ConfigMap("a", "due"))
	w.awaitCondition(workv1.WorkComplete, metav1.ConditionFalse)
	s.Patch(testenv.ConfigMaps, "a", `data: {value: done}`)
	w.awaitCondition(workv1.WorkComplete, metav1.ConditionTrue)
	assert.Equal(t, map[string]string{"a": "done"}, s.Values())
}

func TestTheHubDeletesABundleWhoseJobHasFinished(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.apply(jobRule+"\ndeleteOption: {ttlSecondsAfterFinished: 1}", fixture.Job(s.Name, "one", ""), s.ConfigMap("a", "1"))
	pod := s.awaitPods(1)[0]
	s.awaitShown(`Complete +False`)
	s.SetStatus(testenv.Pods, pod, fixture.PodFailed)
	s.awaitShown(`bundle "shop" not found`)
	assert.Empty(t, s.Values())
}

func TestTheJobExampleRunsToItsEnd(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	example, err := os.ReadFile("../../examples/jobs/migrate.yaml")
	require.NoError(t, err)
	file := s.file("migrate.yaml", strings.ReplaceAll(string(example), "namespace: default", "namespace: "+s.Name))
	s.run("apply", "--cluster", fixture.Cluster, "-f", file)
	s.SetStatus(testenv.Pods, s.awaitPods(1)[0], fixture.PodSucceeded)
	s.run("apply", "--wait", "--cluster", fixture.Cluster, "-f", file)
	assert.Regexp(t, `Complete +True +Job is finished\n.*Degraded +False +0 attempts have failed`, s.run("get", "migrate"))
}

func TestAJobThatFinishesWhileTheAgentIsDownIsNotRecreated(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	job := func(image string) string {
		return strings.Replace(fixture.Job(s.Name, image, ""), "name: migrate", `name: migrate, annotations: {spokewire.io/recreate: "true"}`, 1)
	}
	w := s.bundle(t, "shop").put(jobRule, job("one")).applied()
	require.NoError(t, s.agent.Stop())
	uid := s.finishJob()
	w.put(jobRule, job("two"))
	s.start(s.agent.Process)
	w.awaitCondition(bundle.ConditionHeldBack, metav1.ConditionTrue)
	assert.Equal(t, uid, s.Get(testenv.Jobs, "migrate").GetUID())
}

func TestAJobThatEndsDuringItsPassDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	_, removeWebhook := s.hangCreates()
	later := s.hung("batch/v1 CronJob", "later", `spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, `+fixture.PodSpec+`}}}}}`)
	w := s.bundle(t, "shop").put(jobRule, fixture.Job(s.Name, "one", ""), later)
	s.finishJob()
	s.Delete(testenv.Jobs, "migrate")
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Nil(c, s.Get(testenv.Jobs, "migrate")) })
	removeWebhook()
	w.applied().awaitCondition(workv1.WorkComplete, metav1.ConditionTrue)
	assert.Nil(t, s.Get(testenv.Jobs, "migrate"))
}

func TestAJobThatItsOwnTTLRemovesStaysHealthy(t *testing.T) {
	for name, options := range map[string]string{"with a rule": jobRule, "without": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := embeddedSite(t)
			s.apply(options, fixture.Job(s.Name, "one", "ttlSecondsAfterFinished: 0"))
			s.awaitShown("InProgress")
			s.SetStatus(testenv.Pods, s.awaitPods(1)[0], fixture.PodSucceeded)
			s.awaitShown(`shop +1 +True +False +Current`)
			s.wait()
			assert.NotContains(t, s.agent.Log(), "bundle failed")
		})
	}
}

// finishJob lets the Job succeed.
func (s *site) finishJob() types.UID {
	s.t.Helper()
	s.SetStatus(testenv.Pods, s.awaitPods(1)[0], fixture.PodSucceeded)
	testenv.Eventually(s.t, func(c *assert.CollectT) { assert.NotNil(c, s.Field(testenv.Jobs, "migrate", "status.completionTime")) })
	return s.Get(testenv.Jobs, "migrate").GetUID()
}
