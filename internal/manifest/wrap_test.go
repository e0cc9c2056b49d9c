package manifest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/test/fixture"
)

func object(apiVersion, kind, metadata string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {%s}}\n", apiVersion, kind, metadata)
}

func hook(kind, name, events string) string {
	return object("v1", kind, fmt.Sprintf("name: %s, annotations: {helm.sh/hook: %q}", name, events))
}

func titlesIn(b Bundle) string {
	var documents []document
	for _, m := range b.Spec.Workload.Manifests {
		documents = append(documents, document{Unstructured: fixture.Object(string(m.Raw))})
	}
	return titlesOf(documents)
}

func with(plain PlainOptions) Options {
	o := shop
	o.Plain = plain
	return o
}

func TestPlainManifestsBecomeOneBundle(t *testing.T) {
	a, web := fixture.ConfigMap("", "a", "1"), fixture.Deployment("shop", 1)
	for strategy, plain := range map[string]PlainOptions{
		"type: ServerSideApply":                                 {},
		"type: ServerSideApply, serverSideApply: {force: true}": {Force: true},
		"type: Update":     {Strategy: workv1.UpdateStrategyTypeUpdate},
		"type: CreateOnly": {Strategy: workv1.UpdateStrategyTypeCreateOnly},
		"type: ReadOnly":   {Strategy: workv1.UpdateStrategyTypeReadOnly},
	} {
		b, warnings := load(t, with(plain), a+"\n---\n"+web)
		assert.Empty(t, warnings)
		assert.Equal(t, fixture.ManifestWork("edge1", "shop", fixture.Work(fmt.Sprintf(`manifestConfigs:
- {resourceIdentifier: {resource: configmaps, namespace: "*", name: "*"}, updateStrategy: {%s}}
- {resourceIdentifier: {group: apps, resource: deployments, namespace: "*", name: "*"}, updateStrategy: {%[1]s}, feedbackRules: [{type: WellKnownStatus}]}`,
			strategy), a, web)), b.ManifestWork)
	}
}

func TestANamespaceIsGivenToWhatNeedsOne(t *testing.T) {
	b, warnings := load(t, with(PlainOptions{Namespace: "shop"}), `{apiVersion: v1, kind: List, items: [
		{apiVersion: v1, kind: ConfigMap, metadata: &shared {name: a}}, {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: *shared}]}`+"\n"+
		object("v1", "Secret", `name: empty, namespace: ""`)+object("v1", "Secret", "name: own, namespace: kube-system")+
		object("example.com/v1", "Widget", "name: w")+object("other.example.com/v1", "Widget", "name: unknown")+
		"---\n"+strings.Replace(fixture.WidgetCRD("example.com", "v1"), "Namespaced", "Cluster", 1))
	assert.Equal(t, "ConfigMap shop/a, ClusterRole a, Secret shop/empty, Secret kube-system/own, Widget w, Widget shop/unknown, CustomResourceDefinition widgets.example.com", titlesIn(b))
	assert.Equal(t, []string{"these keep their own namespace, and are not in shop: Secret kube-system/own"}, warnings)
}

func TestFlagsThatCannotHoldAreRefused(t *testing.T) {
	for _, tc := range []struct {
		options    Options
		text, want string
	}{
		{Options{}, first, "standard input:1: a ConfigMap is not a ManifestWork; give --cluster and --name"},
		{with(PlainOptions{Namespace: "test"}), fixture.ConfigMap("prod", "a", "1"), "standard input:1: ConfigMap prod/a has a namespace of its own, and no object is in that of --namespace test"},
		{with(PlainOptions{Namespace: "Shop"}), first, `--namespace "Shop": a lowercase`},
		{with(PlainOptions{CreateNamespace: true}), first, "--create-namespace needs --namespace"},
		{with(PlainOptions{Namespace: "a", CreateNamespace: true, Strategy: workv1.UpdateStrategyTypeReadOnly}), first, "ReadOnly creates nothing"},
		{with(PlainOptions{Force: true, Strategy: workv1.UpdateStrategyTypeUpdate}), first, "leave it out with --strategy Update"},
		{with(PlainOptions{Namespace: "edge1"}), work, "a ManifestWork's own namespace is its cluster, which --cluster gives"},
		{with(PlainOptions{Strategy: workv1.UpdateStrategyTypeUpdate}), work, "in a ManifestWork, set updateStrategy.type"},
		{with(PlainOptions{Force: true}), work, "in a ManifestWork, set updateStrategy.serverSideApply.force"},
	} {
		_, _, err := loadPaths(tc.options, tc.text, "-")
		assert.ErrorContains(t, err, tc.want)
	}
}

func TestHooksAndTestsAreLeftOutByName(t *testing.T) {
	chart := first + hook("Job", "migrate", "pre-install, pre-upgrade") + hook("Pod", "probe", "test") + hook("Pod", "old", "test-success") + hook("Secret", "both", "test,pre-install")
	const tests = "Helm tests are left out: Pod probe, Pod old"
	b, warnings := load(t, shop, chart)
	assert.Equal(t, "ConfigMap a", titlesIn(b))
	assert.Equal(t, []string{"Helm hooks are left out: Job migrate, Secret both; --include-hooks applies them as ordinary objects", tests}, warnings)

	o := shop
	o.IncludeHooks = true
	b, warnings = load(t, o, chart)
	assert.Equal(t, "ConfigMap a, Job migrate, Secret both", titlesIn(b))
	assert.Equal(t, []string{tests}, warnings)
}

func TestWhatHelmKeepsIsOrphaned(t *testing.T) {
	const keep = ", annotations: {helm.sh/resource-policy: keep}"
	o := with(PlainOptions{Namespace: "shop", CreateNamespace: true})
	b, warnings := load(t, o, first+object("v1", "PersistentVolumeClaim", "name: data"+keep)+
		object("v1", "PersistentVolume", "name: disk, namespace: shop"+keep)+object("example.com/v1", "Widget", "name: w"+keep))
	assert.Equal(t, "ConfigMap shop/a, PersistentVolumeClaim shop/data, PersistentVolume shop/disk, Widget shop/w, Namespace shop", titlesIn(b))
	assert.Equal(t, fixture.Parse[[]workv1.OrphaningRule](`[
		{resource: persistentvolumeclaims, namespace: shop, name: data}, {resource: persistentvolumes, name: disk},
		{group: example.com, resource: widgets, name: w}, {group: example.com, resource: widgets, namespace: shop, name: w},
		{resource: namespaces, name: shop}]`), b.Spec.DeleteOption.SelectivelyOrphan.OrphaningRules)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], `the input has no CRD for Widget.example.com, so its plural is taken to be "widgets"`)

	b, _ = load(t, o, first+object("v1", "Namespace", "name: shop"))
	assert.Equal(t, "ConfigMap shop/a, Namespace shop", titlesIn(b))
	assert.Nil(t, b.Spec.DeleteOption)
}

func TestAnExportFromAClusterIsWarnedOfWhatHoldsOnlyThere(t *testing.T) {
	b, warnings := load(t, shop, object("v1", "Pod", "name: p, uid: a, managedFields: [{manager: m}], ownerReferences: [{kind: ReplicaSet, name: web}]")+
		object("v1", "Secret", "name: ours, uid: b, ownerReferences: [{kind: AppliedManifestWork, name: shop}]")+
		"---\n{apiVersion: v1, kind: Service, metadata: {name: web, uid: c}, spec: {clusterIP: 10.96.0.7}}\n"+
		"---\n{apiVersion: v1, kind: Service, metadata: {name: headless, uid: d}, spec: {clusterIP: None}}\n"+
		"---\n{apiVersion: v1, kind: Service, metadata: {name: written}, spec: {clusterIP: 10.96.0.10}}\n")
	assert.NotContains(t, manifestsOf(t, b), "managedFields")
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], "standard input:2: Pod p belongs to ReplicaSet web")
	assert.Contains(t, warnings[1], "standard input:6: Service web has the clusterIP of the cluster that it was exported from")
}

func TestAWorkExportedFromOCMLosesWhatItsHubWrote(t *testing.T) {
	exported, err := os.ReadFile("testdata/exported.yaml")
	require.NoError(t, err)
	b, warnings := load(t, Options{}, string(exported))
	assert.Empty(t, warnings)
	want := fixture.ManifestWork("edge1", "shop", fixture.Work("", fixture.ConfigMap("shop", "a", "1")))
	want.Labels, want.Finalizers = map[string]string{"team": "web"}, []string{workv1.ManifestWorkFinalizer}
	want.Annotations = map[string]string{"kubectl.kubernetes.io/last-applied-configuration": `{"kind":"ManifestWork"}` + "\n"}
	assert.Equal(t, want, b.ManifestWork)
}
