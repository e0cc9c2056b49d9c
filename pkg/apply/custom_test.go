package apply_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func (s spoke) widgets(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: s.Name + ".example.com", Version: version, Resource: "widgets"}
}

func (s spoke) widget(version, spec string) string {
	return s.Manifest(s.widgets(version).GroupVersion().String()+" Widget", "a", "spec: {"+spec+"}")
}

// widgetCRD has a schema with the given properties of its spec.
func (s spoke) widgetCRD(properties string) string {
	return strings.Replace(fixture.WidgetCRD(s.widgets("v1").Group, "v1"), "x-kubernetes-preserve-unknown-fields: true",
		"properties: {spec: {type: object, properties: {"+properties+"}}}", 1)
}

func withWidgets(t *testing.T, test func(t *testing.T, b *testBundle, options string)) {
	t.Helper()
	withBothStrategies(t, func(t *testing.T, b *testBundle, _ string) {
		_, strategy, _ := strings.Cut(t.Name(), "/")
		test(t, b, fixture.Strategy("type: "+strategy, b.widgets("v1").GroupResource().String()))
	})
}

func TestALargeCRDAndItsObjectsTakeOnePass(t *testing.T) {
	withWidgets(t, func(t *testing.T, b *testBundle, options string) {
		old := "old: {type: string, description: " + strings.Repeat("x", 300_000) + "}"
		b.mustApply(options, b.widget("v1", "old: a"), b.widgetCRD(old))
		assert.Empty(t, b.Get(testenv.CRDs, "widgets."+b.widgets("v1").Group).GetAnnotations())
		b.mustRest()

		b.mustApply(options, b.widget("v1", "old: a, new: b"), b.widgetCRD(old+", new: {type: string}"))
		assert.Equal(t, "b", b.Field(b.widgets("v1"), "a", "spec.new"))
		b.mustRest()
	})
}

func TestACustomObjectMergesByItsOwnSchema(t *testing.T) {
	withWidgets(t, func(t *testing.T, b *testBundle, options string) {
		crd := b.widgetCRD(`note: {type: string}, parts: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id],
			items: {type: object, required: [id], properties: {id: {type: integer}, size: {type: integer, default: 1}}}}`)
		b.mustApply(options, crd, b.widget("v1", "note: null, parts: [{id: 1}, {id: 2}]"))
		b.Edit(b.widgets("v1"), "a", `[{op: add, path: /spec/parts/-, value: {id: 9}}]`)
		b.mustRest()
		b.mustApply(options, crd, b.widget("v1", "note: null, parts: [{id: 1, size: 5}]"))
		assert.Equal(t, "map[parts:[map[id:1 size:5] map[id:9 size:1]]]", fmt.Sprint(b.Field(b.widgets("v1"), "a", "spec")))
	})
}

func TestUpdateMergesThreeWaysWithoutASchema(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	crd := fixture.WidgetCRD(b.widgets("v1").Group, "v1")
	b.mustApply("", crd, b.widget("v1", "paused: true, pds: 1, list: [a]"))
	b.Patch(b.widgets("v1"), "a", `spec: {replicas: 3, pds: 2, theirs: 1, list: [b]}`)
	b.mustApply("", crd, b.widget("v1", "replicas: null, rhl: 1, list: [a]"))
	assert.Equal(t, "map[list:[a] rhl:1 theirs:1]", fmt.Sprint(b.Field(b.widgets("v1"), "a", "spec")))
	b.mustRest()
}

func TestAnApplyKeepsANullThatTheServerWouldStore(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply(fixture.ServerSide("", b.widgets("v1").GroupResource().String()), b.widget("v1", "typed: null, nullable: null, values: {a: null}"),
		b.widgetCRD(`typed: {type: string}, nullable: {type: string, nullable: true}, values: {type: object, x-kubernetes-preserve-unknown-fields: true}`))
	assert.Equal(t, map[string]any{"nullable": nil, "values": map[string]any{"a": nil}}, b.Field(b.widgets("v1"), "a", "spec"))
	b.mustRest()
}

func TestAnObjectOutlivesItsAPIVersion(t *testing.T) {
	withWidgets(t, func(t *testing.T, b *testBundle, options string) {
		group := b.widgets("v1").Group
		uid := b.apply(options, b.widget("v1", "dropped: a"), fixture.WidgetCRD(group, "v1")).Outcomes[0].Live.GetUID()

		// A manifest that stays behind says so, and is not pruned.
		b.apply(options, b.widget("v1", "dropped: a"), fixture.MovedWidgetCRD(group))
		testenv.Eventually(t, func(c *assert.CollectT) { assert.ErrorIs(c, b.again().Outcomes[0].Err, kube.ErrNotServed) })

		assert.Equal(t, apply.Updated, b.mustApply(options, b.widget("v2", "new: a"), fixture.MovedWidgetCRD(group))[0])
		assert.Equal(t, uid, b.Get(b.widgets("v2"), "a").GetUID())
		assert.Equal(t, map[string]any{"new": "a"}, b.Field(b.widgets("v2"), "a", "spec"))
		b.mustRest()
	})
}

func TestWhatCameWithACRDStaysUntilItsObjectsAreGone(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"), b.web("operator", 1), fixture.WidgetCRD(b.widgets("v1").Group, "v1"), b.widget("v1", ""))
	b.Patch(b.widgets("v1"), "a", `metadata: {finalizers: [example.com/operator]}`)
	require.Len(t, b.delete().Terminating, 1)
	require.NotNil(t, b.Get(testenv.Deployments, "web"))

	b.Patch(b.widgets("v1"), "a", `metadata: {finalizers: null}`)
	b.delete()
	assert.Regexp(t, `(?s)delete \S+/widgets/a.*delete \S+/deployments/.*delete \S+/configmaps/.*delete \S+/customresourcedefinitions/`, strings.Join(b.Writes(), "\n"))
}

func TestABrokenAggregatedAPIFailsOnlyItsOwnObjects(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	group := b.widgets("v1").Group
	b.Create(testenv.APIServices, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.`+group+`}, spec: {group: `+group+`, version: v1,
		groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: `+b.Name+`, name: absent}}}`)
	defer b.Delete(testenv.APIServices, "v1."+group)
	testenv.Eventually(t, func(c *assert.CollectT) {
		outcomes := b.apply("", b.widget("v1", ""), b.ConfigMap("a", "1")).Outcomes
		assert.ErrorContains(c, outcomes[0].Err, "discover /apis/"+group+"/v1")
	})
	require.NoError(t, b.apply("", b.widget("v1", ""), b.ConfigMap("a", "2"), b.web("one", 1)).Outcomes[2].Err)
	assert.Equal(t, map[string]string{"a": "2"}, b.Values())
}
