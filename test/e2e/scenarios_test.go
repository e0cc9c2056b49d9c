package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// scenario has a namespace and a bundle of its own, on a site that it shares.
type scenario struct {
	*testenv.Sandbox
	*work
	site *site
}

func (s scenario) deploy(account, spec string) string {
	manifest := fixture.Pods(s.Name, "serviceAccountName: "+account+", containers: [{name: nginx, image: nginx}]", spec)
	return strings.Replace(manifest, "template: {metadata: {", "template: {metadata: {creationTimestamp: null, ", 1)
}

func (s scenario) replicas(n int) string { return s.deploy("sa", fmt.Sprint("replicas: ", n)) }

func (s scenario) requireReplicas(want int) {
	s.t.Helper()
	require.EqualValues(s.t, want, s.Field(testenv.Deployments, "web", "spec.replicas"))
}

func (s scenario) requireHash() {
	s.t.Helper()
	require.NotEmpty(s.t, s.Get(testenv.Deployments, "web").GetAnnotations()[workv1.ManifestConfigSpecHashAnnotationKey])
}

// shareDeployment applies a Deployment, and most of it again through another bundle and manager.
func (s scenario) shareDeployment() {
	s.put(serverSide, s.replicas(1)).applied()
	s.site.bundle(s.t, s.Name+"-b").put(fixture.ServerSide("force: true, fieldManager: work-agent-another"), s.deploy("sa", "")).applied()
}

func (s scenario) onSpokePresent(expression string) {
	options := fixture.ServerSide("ignoreFields: [{condition: OnSpokePresent, " + expression + "}]")
	s.put(options, s.replicas(1)).applied()
	s.requireHash()
	s.Patch(testenv.Deployments, "web", `spec: {replicas: 2}`)
	s.applied().put(options, s.replicas(3)).applied()
	s.requireReplicas(2)
}

func (s scenario) widgets(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: s.Name + ".example.com", Version: version, Resource: "widgets"}
}

func (s scenario) widget(version, body string) string {
	return s.Manifest(s.widgets(version).GroupVersion().String()+" Widget", "a", body)
}

var serverSide = fixture.Strategy("type: ServerSideApply")

func runScenarios(t *testing.T, scenarios map[string]func(scenario)) {
	t.Helper()
	t.Parallel()
	shared := embeddedSite(t)
	for name, run := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sandbox := cluster.Sandbox(t)
			run(scenario{sandbox, shared.bundle(t, sandbox.Name), shared})
		})
	}
}

// These restate what OCM tests of its own agent.
func TestUpdateStrategies(t *testing.T) {
	runScenarios(t, map[string]func(scenario){
		"S1 CreateOnly": func(s scenario) {
			options := fixture.Strategy("type: CreateOnly")
			s.put(options, s.replicas(1)).applied().put(options, s.replicas(3)).applied()
			s.requireReplicas(1)
		},
		"S2 ReadOnly": func(s scenario) {
			s.Create(testenv.ConfigMaps, s.ConfigMap("cm1", "testdata"))
			s.put("manifestConfigs:"+config("configmaps", "cm1", "updateStrategy: {type: ReadOnly}, "+feedback("test", ".data.value")), s.Manifest("v1 ConfigMap", "cm1", ""))
			s.applied().awaitFeedback("[test=testdata]")
			s.Patch(testenv.ConfigMaps, "cm1", `data: {value: testdata-updated}`)
			s.awaitFeedback("[test=testdata-updated]")
		},
		"S3 server-side update": func(s scenario) {
			s.put(serverSide, s.replicas(1)).applied().put(serverSide, s.replicas(3)).applied()
			s.requireReplicas(3)
		},
		"S4 conflict and recovery": func(s scenario) {
			s.put(serverSide, s.replicas(1)).applied()
			s.ApplyAs("test-integration", testenv.Deployments, s.replicas(2))
			refusal := s.put(serverSide, s.replicas(3)).refused()
			assert.Equal(s.t, workv1.AppliedManifestFailed, refusal.Reason)
			assert.Regexp(s.t, `"test-integration".* over .spec.replicas; .*force`, refusal.Message)
			s.put(serverSide, s.deploy("sa", "")).applied()
			s.requireReplicas(2)
		},
		"S5 two bundles, two managers": func(s scenario) {
			s.shareDeployment()
			s.put(serverSide, s.replicas(3)).applied()
			s.requireReplicas(3)
			assert.Regexp(s.t, `bundle "`+s.Name+`-b".*serviceAccountName`, s.put(serverSide, s.deploy("another-sa", "replicas: 3")).refused().Message)
		},
		"S6 orphaning a shared object": func(s scenario) {
			s.shareDeployment()
			require.Len(s.t, s.Get(testenv.Deployments, "web").GetOwnerReferences(), 2)
			s.put(serverSide+"\n"+fixture.Orphan, s.replicas(1)).applied()
			assert.Len(s.t, s.Get(testenv.Deployments, "web").GetOwnerReferences(), 1)
		},
		"S7 OnSpokeChange": func(s scenario) {
			const ignore = "ignoreFields: [{condition: OnSpokeChange, jsonPaths: [.spec.replicas]}]"
			s.put(fixture.ServerSide(ignore), s.replicas(1)).applied()
			s.requireHash()
			s.Patch(testenv.Deployments, "web", `spec: {replicas: 2}`)
			s.put(fixture.ServerSide(ignore+", force: true"), s.replicas(1)).applied()
			s.requireHash()
			s.requireReplicas(2)
			s.put(fixture.ServerSide(ignore+", force: true"), s.replicas(3)).applied()
			s.requireReplicas(3)
		},
		"S8 OnSpokePresent":            func(s scenario) { s.onSpokePresent("jsonPaths: [.spec.replicas]") },
		"S8 OnSpokePresent by pointer": func(s scenario) { s.onSpokePresent("jsonPointers: [/spec/replicas]") },
		"S8 invalid jq": func(s scenario) {
			refusal := s.put(fixture.ServerSide("ignoreFields: [{jqPathExpressions: ['.spec[']}]"), s.replicas(1)).refused()
			assert.Equal(s.t, workv1.AppliedManifestSSAIgnoreFieldError, refusal.Reason)
		},
		"S9 no needless generations": func(s scenario) {
			works := schema.GroupVersionResource{Group: s.Name + ".example.com", Version: "v1", Resource: "manifestworks"}
			crd := strings.NewReplacer("Widget", "ManifestWork", "widgets", works.Resource).Replace(fixture.WidgetCRD(works.Group, "v1"))
			inner := s.Manifest(works.Group+"/v1 ManifestWork", "inner, creationTimestamp: null",
				`spec: {workload: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: cm-test, creationTimestamp: null}, data: {a: b}}]}}`)
			for pass := range 4 { // A new manager makes even the apply happen again.
				s.put(fixture.ServerSide(fmt.Sprint("force: true, fieldManager: work-agent-", pass/2), works.GroupResource().String()), inner, crd, s.ConfigMap("pass", fmt.Sprint(pass))).applied()
				require.EqualValues(s.t, 1, s.Get(works, "inner").GetGeneration())
			}
			assert.NotContains(s.t, fmt.Sprint(s.Field(works, "inner", "spec")), "creationTimestamp")
		},
		"S10 wildcards, first match": func(s scenario) {
			const readOnly = "updateStrategy: {type: ReadOnly}, "
			manifests := []string{s.Manifest("v1 ConfigMap", "cm1", "data: {test1: testdata, test2: test2}"), s.Manifest("v1 ConfigMap", "cm2", "data: {test1: testdata, test2: test2}")}
			s.Create(testenv.ConfigMaps, manifests[0])
			s.Create(testenv.ConfigMaps, manifests[1])
			s.put("manifestConfigs:"+config("configmaps", "*", readOnly+feedback("test1", ".data.test1"))+config("configmaps", "cm*", readOnly+feedback("test2", ".data.test2")), manifests...)
			s.applied().awaitFeedback("[test1=testdata]", "[test1=testdata]")
			s.Patch(testenv.ConfigMaps, "cm1", `data: {test1: testdata-updated}`)
			s.Patch(testenv.ConfigMaps, "cm2", `data: {test1: testdata-updated}`)
			s.awaitFeedback("[test1=testdata-updated]", "[test1=testdata-updated]")
		},
	})
}

// moveWidgets applies a Widget at v1, and then moves its CRD to v2.
func (s scenario) moveWidgets() (options string) {
	group := s.widgets("v1").Group
	options = "manifestConfigs:" + config("widgets."+group, "a", feedback("seen", ".seen"))
	s.Create(testenv.CRDs, fixture.WidgetCRD(group, "v1"))
	s.put(options, s.widget("v1", "bar: [a]")).applied()
	s.ApplyAs("admin", testenv.CRDs, fixture.MovedWidgetCRD(group))
	assert.Contains(s.t, s.refused().Message, "not served")
	return options
}

func TestAnAPIVersionChangesWithoutARestart(t *testing.T) {
	runScenarios(t, map[string]func(scenario){
		"V1 the manifest follows": func(s scenario) {
			options, widgets := s.moveWidgets(), s.widgets("v2")
			before := s.Get(widgets, "a")
			s.put(options, s.widget("v2", "bar: [b]")).applied().awaitCondition(workv1.WorkAvailable, metav1.ConditionTrue)
			assert.Equal(s.t, before.GetUID(), s.Get(widgets, "a").GetUID())
			assert.Equal(s.t, "v2", s.Field(testenv.Records, before.GetOwnerReferences()[0].Name, "status.appliedResources.0.version"))

			s.Patch(widgets, "a", `{seen: again, bar: [edited]}`)
			s.awaitFeedback("[seen=again]")
			testenv.Eventually(s.t, func(c *assert.CollectT) { assert.Equal(c, "b", s.Field(widgets, "a", "bar.0")) })
			s.delete()
			assert.Nil(s.t, s.Get(widgets, "a"))
		},
		"V1 the manifest stays behind": func(s scenario) {
			s.moveWidgets()
			require.NotNil(s.t, s.Get(s.widgets("v2"), "a"))
			s.delete()
			assert.Nil(s.t, s.Get(s.widgets("v2"), "a"))
		},
	})
}

func TestBundlesThatShareOrRepeatObjects(t *testing.T) {
	runScenarios(t, map[string]func(scenario){
		"a shared object goes with its last bundle": func(s scenario) {
			namespace, other := s.Manifest("v1 Namespace", s.Name, ""), s.site.bundle(s.t, s.Name+"-b")
			s.put("", namespace, s.ConfigMap("shared", "1"), s.ConfigMap("a", "1"))
			other.put("", namespace, s.ConfigMap("shared", "1"), s.ConfigMap("b", "1")).applied()
			s.applied()
			uid := s.Get(testenv.ConfigMaps, "shared").GetUID()
			s.put("", namespace, s.ConfigMap("a", "1")).applied()
			assert.Equal(s.t, uid, s.Get(testenv.ConfigMaps, "shared").GetUID())
			other.delete()
			assert.Equal(s.t, map[string]string{"a": "1"}, s.Values())
			assert.Nil(s.t, s.Get(testenv.Namespaces, s.Name).GetDeletionTimestamp())
		},
		"a conflict ends when the other bundle goes": func(s scenario) {
			// Neither is an owner, so the object itself gives no sign of it.
			holder := s.site.bundle(s.t, s.Name+"-b").put(fixture.Orphan, s.ConfigMap("a", "1")).applied()
			assert.Contains(s.t, s.put(fixture.Orphan, s.ConfigMap("a", "2")).refused().Message, `bundle "`+s.Name+`-b"`)
			holder.delete()
			s.applied()
			assert.Equal(s.t, map[string]string{"a": "2"}, s.Values())
		},
		"a conflict ends when the other bundle skips ahead": func(s scenario) {
			holder := s.site.bundle(s.t, s.Name+"-b").put(fixture.Orphan, s.ConfigMap("a", "1")).applied()
			s.put(fixture.Orphan, s.ConfigMap("a", "2")).refused()
			holder.put(fixture.Orphan, s.Manifest("v1 Typo", "a", ""), s.ConfigMap("a", "1")).refused()
			holder.put(fixture.Orphan, s.ConfigMap("b", "1"))
			s.applied()
		},
		"a duplicate is refused whole": func(s scenario) {
			s.put("", s.ConfigMap("a", "1")).applied()
			require.ErrorContains(s.t, s.try("", s.ConfigMap("a", "2"), s.ConfigMap("b", "2"), s.ConfigMap("a", "3")), "ConfigMap "+s.Name+"/a")
			s.applied()
			assert.Equal(s.t, map[string]string{"a": "1"}, s.Values())
		},
		"a refused executor gets no feedback": func(s scenario) {
			s.Create(testenv.ConfigMaps, s.ConfigMap("a", "private"))
			s.put("executor: {subject: {type: ServiceAccount, serviceAccount: {namespace: a, name: a}}}\nmanifestConfigs:"+
				config("configmaps", "a", "updateStrategy: {type: ReadOnly}, "+feedback("value", ".data.value")), s.ConfigMap("a", ""))
			assert.Contains(s.t, s.refused().Message, "not allowed to get")
			s.awaitFeedback("[]")
		},
	})
}
