package bundle_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

func configMapID(name string) workv1.ResourceIdentifier {
	return workv1.ResourceIdentifier{Resource: "configmaps", Namespace: "shop", Name: name}
}

func TestConfigForMatchesWildcards(t *testing.T) {
	for _, tc := range []struct {
		pattern, name string
		matches       bool
	}{
		{"web", "web", true}, {"web", "web-1", false}, {"*", "system:web", true}, {"web-*", "web-", true}, {"web-*", "web", false},
		{"*-a-*", "x-a-y", true}, {"a*a", "a", false}, {"a*b*c", "acb", false}, {"we?", "web", false}, {"w.b", "web", false},
	} {
		work := fixture.Work(fmt.Sprintf(`manifestConfigs: [{resourceIdentifier: {resource: configmaps, namespace: shop, name: %q}, updateStrategy: {type: CreateOnly}}]`, tc.pattern))
		strategy := bundle.ConfigFor(work, configMapID(tc.name)).UpdateStrategy.Type
		assert.Equal(t, tc.matches, strategy == workv1.UpdateStrategyTypeCreateOnly, "%q against %q", tc.pattern, tc.name)
	}
}

func TestConfigForTakesEachSettingFromTheFirstEntryThatHasIt(t *testing.T) {
	work := fixture.Work(`manifestConfigs:
- {resourceIdentifier: {resource: configmaps, namespace: shop, name: a}, feedbackRules: [{type: WellKnownStatus}]}
- {resourceIdentifier: {resource: configmaps, namespace: "*", name: "*"}, updateStrategy: {type: CreateOnly}, feedbackRules: [{type: JSONPaths}]}
- {resourceIdentifier: {resource: configmaps, namespace: shop, name: a}, updateStrategy: {type: ReadOnly}}`)

	config := bundle.ConfigFor(work, configMapID("a"))
	assert.Equal(t, workv1.UpdateStrategyTypeCreateOnly, config.UpdateStrategy.Type)
	assert.Equal(t, []workv1.FeedbackRule{{Type: workv1.WellKnownStatusType}}, config.FeedbackRules)
	assert.Equal(t, workv1.UpdateStrategyTypeUpdate, bundle.ConfigFor(work, workv1.ResourceIdentifier{Resource: "secrets", Name: "a"}).UpdateStrategy.Type)
}

func TestCanSkipOnlyWhatProtectsNothingFromTheNextVersion(t *testing.T) {
	a, b := fixture.ConfigMap("shop", "a", "1"), fixture.ConfigMap("shop", "b", "1")
	version := func(options string, manifests ...string) bundle.Spec {
		return fixture.Spec("shop", 1, fixture.Work(options, manifests...))
	}
	orphanA := fixture.OrphanOnly("resource: configmaps, namespace: shop, name: a")
	for _, tc := range []struct {
		name          string
		version, next bundle.Spec
		skippable     bool
	}{
		{"plain, then pruned", version("", a, b), version("", b), true},
		{"plain, then deleted", version("", a), fixture.Delete("shop", 2), true},
		{"orphaned, then only changed", version(fixture.Orphan, a), version(fixture.Orphan, fixture.ConfigMap("shop", "a", "2"), b), true},
		{"orphaned, then deleted", version(fixture.Orphan, a), fixture.Delete("shop", 2), false},
		{"one orphaned, then dropped with its rule", version(orphanA, a, b), version("", b), false},
		{"read only, then dropped", version(fixture.ReadOnly, a, b), version(fixture.ReadOnly, b), false},
	} {
		assert.Equal(t, tc.skippable, bundle.CanSkip(tc.version, tc.next), tc.name)
	}
}

func TestProtects(t *testing.T) {
	widget := fixture.OrphanOnly("group: example.com, resource: widgets, namespace: shop, name: a")
	const readOnlyA = `manifestConfigs: [{resourceIdentifier: {resource: configmaps, name: a}, updateStrategy: {type: ReadOnly}}]`
	for _, tc := range []struct {
		options, object string
		protected       bool
	}{
		{widget, "group: example.com, resource: widgets, namespace: shop, name: a", true},
		{widget, "group: example.com, resource: widgets, namespace: shop, name: b", false},
		{widget, "resource: namespaces, name: shop", true},
		{widget, "resource: namespaces, name: other", false},
		{widget, "group: apiextensions.k8s.io, resource: customresourcedefinitions, name: widgets.example.com", true},
		{fixture.OrphanOnly("resource: configmaps, name: a"), "resource: configmaps, namespace: default, name: a", true},
		{fixture.OrphanOnly("resource: configmaps, name: a"), "resource: configmaps, namespace: shop, name: a", false},
		{readOnlyA, "resource: configmaps, namespace: default, name: a", true},
		{readOnlyA, "resource: configmaps, namespace: shop, name: a", false},
		{"", "resource: namespaces, name: kube-system", true},
	} {
		id := fixture.Parse[workv1.ResourceIdentifier]("{" + tc.object + "}")
		assert.Equal(t, tc.protected, bundle.Protects(fixture.Work(tc.options), id), "%s: %s", tc.options, tc.object)
	}
}
