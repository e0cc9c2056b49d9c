package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/deploy"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const (
	agentName   = "spokewire-agent"
	strictApply = "apply --validate=strict"
)

// The installations share a control plane, in turn, so each also shows that it replaces the one before: its token, or its rights.
func TestTheShippedAgent(t *testing.T) {
	t.Parallel()
	_, plane := newSiteWith(t, testenv.Options{Controllers: true})
	kube := newInstaller(t, plane)
	kube.run(strictApply+" -k", deployDir+"agent/whole-cluster")

	t.Run("with a join token", func(t *testing.T) {
		s := &site{Sandbox: plane.Sandbox(t), t: t, dir: t.TempDir()}
		s.hub = testenv.NewHub(quickBinDir, s.dir, "")
		s.manage(s.hub.Process)
		kube := newInstaller(t, plane)
		kube.pipe(s.run("token", "create", "--cluster", fixture.Cluster), "create secret generic --save-config -n", agentName, agentName,
			"--from-literal=SPOKEWIRE_SPOKE_CLUSTER_NAME="+fixture.Cluster, "--from-file=SPOKEWIRE_JOIN_TOKEN=/dev/stdin")
		s.doMainJob(s.startAgentPod(kube))
	})

	var first *pod
	t.Run("on the whole cluster", func(t *testing.T) {
		s := &site{Sandbox: plane.Sandbox(t), t: t, dir: t.TempDir(), bin: quickBinDir}
		first = s.startHub("").installAgent(plane, "")
		assert.Empty(t, first.variables["SPOKEWIRE_JOIN_TOKEN"], "the earlier token must go")
		s.doMainJob(first)

		// The Role grants a verb that the agent lacks. The second version is checked in its account's name.
		rights := []string{
			s.Manifest("v1 ServiceAccount", "deployer", ""),
			s.Manifest("rbac.authorization.k8s.io/v1 Role", "all", `rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]`),
			s.roleBinding("all", "deployer"),
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: shop}, rules: [{nonResourceURLs: [/metrics], verbs: [get]}]}`,
		}
		s.applyAndWait(rights...)
		executor := "executor: {subject: {type: ServiceAccount, serviceAccount: {namespace: " + s.Name + ", name: deployer}}}"
		s.run("apply", "--wait", "-f", s.workFile(executor, rights[:3]...))
		s.delete("--wait")
		assert.NotRegexp(t, "forbidden|cannot watch", first.Log())
	})

	t.Run("in one namespace", func(t *testing.T) {
		kube := newInstaller(t, plane)
		kube.run("delete crd appliedmanifestworks.work.open-cluster-management.io")
		s := &site{Sandbox: plane.Sandbox(t), t: t, dir: t.TempDir(), bin: quickBinDir}
		other := s.Name
		s.Name = "shop" // It does not exist yet.
		agent := s.startHub("").installAgent(plane, s.Name)
		require.NotNil(t, first)
		assert.NotEqual(t, first.Annotations, agent.Annotations, "new credentials must restart the pod")
		s.doMainJob(agent)
		s.apply("", s.everyGroup()...)
		s.awaitShown(`edge1 +shop +\d+ +True +True`)
		assert.NotRegexp(t, "forbidden|cannot watch", agent.Log())

		s.delete("--wait")
		outside := []string{
			fixture.ConfigMap(other, "a", "1"),
			`{apiVersion: v1, kind: Secret, metadata: {namespace: ` + agentName + `, name: a}}`,
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}}`,
			`{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: privileged}}}`,
			s.Manifest("rbac.authorization.k8s.io/v1 Role", "all", `rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]`),
			s.Manifest("v1 Pod", "host", "spec: {hostPID: true, "+fixture.PodSpec+"}"),
		}
		s.apply("", append(outside, s.ConfigMap("inside", "1"))...)
		s.awaitShown(`ConfigMap shop/inside +True`)
		statuses := s.work().Status.ResourceStatus.Manifests
		require.Len(t, statuses, len(outside)+1)
		for i, manifest := range outside {
			applied := meta.FindStatusCondition(statuses[i].Conditions, workv1.ManifestApplied)
			assert.Equal(t, metav1.ConditionFalse, applied.Status, manifest)
			assert.Contains(t, applied.Message, "forbidden", manifest)
		}
		assert.Empty(t, kube.run("get configmaps -o name -n", other))
	})
	kube.run(strictApply+" -k", deployDir+"agent/one-namespace")
}

// installAgent applies the printed manifests, and runs their Deployment's container with a token of its service account.
func (s *site) installAgent(plane *testenv.ControlPlane, onlyNamespace string) *pod {
	s.t.Helper()
	manifests := s.run("cluster", "add", fixture.Cluster, "--manifests", "--only-namespace", onlyNamespace)
	kube := newInstaller(s.t, plane)
	kube.pipe(manifests, strictApply+" -f -")
	kube.pipe(manifests, strictApply+" --server-side -f -")
	return s.startAgentPod(kube)
}

func (s *site) startAgentPod(kube installer) *pod {
	s.t.Helper()
	plan, admin := kube.plan(agentName, "deployment/"+agentName), kube.plane.Admin.Config
	token := strings.TrimSpace(kube.run("create token -n", agentName, plan.Spec.ServiceAccountName))
	kubeconfig := filepath.Join(s.dir, "account.kubeconfig")
	require.NoError(s.t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"spoke": {Server: admin.Host, CertificateAuthorityData: admin.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"account": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"pod": {Cluster: "spoke", AuthInfo: "account"}},
		CurrentContext: "pod",
	}, kubeconfig))
	agent := s.newPod(plan, "SPOKEWIRE_SPOKE_KUBECONFIG="+kubeconfig) // A pod finds the token at a fixed path.
	s.manage(agent.Process)
	return agent
}

// doMainJob applies, reads the status down to a Pod, repairs drift, restarts the agent, prunes and deletes.
func (s *site) doMainJob(agent *pod) {
	s.t.Helper()
	defer s.PlayKubelet()()
	s.applyAndWait(s.ConfigMap("a", "1"), s.ConfigMap("b", "1"), fixture.Deployment(s.Name, 1))
	s.awaitShown(`(?s)ReplicaSet web-.*Pod web-\S+ +Current`)

	s.Patch(testenv.ConfigMaps, "a", `{data: {value: drifted}}`)
	s.Delete(testenv.ConfigMaps, "b")
	testenv.Eventually(s.t, func(c *assert.CollectT) { assert.Equal(c, map[string]string{"a": "1", "b": "1"}, s.Values()) })

	require.NoError(s.t, agent.Stop())
	s.start(agent.Process)
	s.applyAndWait(s.ConfigMap("a", "2"))
	s.delete("--wait")
	assert.Empty(s.t, s.Values())
	assert.Nil(s.t, s.Get(testenv.Deployments, "web"))
}

func (s *site) roleBinding(role, account string) string {
	return s.Manifest("rbac.authorization.k8s.io/v1 RoleBinding", role,
		fmt.Sprintf(`roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %s}, subjects: [{kind: ServiceAccount, name: %s}]`, role, account))
}

// everyGroup has a kind from each API group that the namespace's Role names, beside those of the main job.
func (s *site) everyGroup() []string {
	return []string{
		s.Manifest("v1 Secret", "a", "stringData: {a: b}"),
		s.Manifest("v1 ServiceAccount", "a", ""),
		s.Manifest("rbac.authorization.k8s.io/v1 Role", "a", `rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]`),
		s.roleBinding("a", "a"),
		s.Manifest("batch/v1 CronJob", "a", `spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, `+fixture.PodSpec+`}}}}}`),
		s.Manifest("autoscaling/v2 HorizontalPodAutoscaler", "a", `spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}`),
		s.Manifest("networking.k8s.io/v1 NetworkPolicy", "a", `spec: {podSelector: {}}`),
		s.Manifest("policy/v1 PodDisruptionBudget", "a", `spec: {maxUnavailable: 1}`),
	}
}

func TestThePrintedManifestsAreWhatKustomizeBuilds(t *testing.T) {
	t.Parallel()
	for base, namespace := range map[string]string{"whole-cluster": "", "one-namespace": "workloads"} {
		printed, err := deploy.Agent{Cluster: fixture.Cluster, OnlyNamespace: namespace, Driver: "mqtt", Files: map[string][]byte{"mqtt.yaml": []byte("{}")}}.Manifests()
		require.NoError(t, err)
		assert.ElementsMatch(t, withoutCredentials(newInstaller(t, cluster).run("kustomize", deployDir+"agent/"+base)), withoutCredentials(string(printed)), base)
	}
}

func withoutCredentials(manifests string) (objects []*unstructured.Unstructured) {
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		if object := fixture.Object(document); object.GetKind() != "Secret" {
			unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "annotations")
			objects = append(objects, object)
		}
	}
	return objects
}
