package bundle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

var settings = fixture.ConfigMap("shop", "settings", "a")

func faults(spec bundle.Spec) (messages []string) {
	ineffective := bundle.ValidateRules(spec.Work)
	bundle.Default(&spec.Work)
	for _, err := range slices.Concat(bundle.Validate(spec), ineffective) {
		messages = append(messages, err.Error())
	}
	return messages
}

func requireOneFault(t *testing.T, spec bundle.Spec, field, cause string) {
	t.Helper()
	found := faults(spec)
	require.Len(t, found, 1)
	assert.True(t, strings.HasPrefix(found[0], field+": "), found[0])
	assert.Contains(t, found[0], cause)
}

func TestValidateNamesTheFaultOfAManifest(t *testing.T) {
	for _, tc := range []struct{ name, manifest, field, cause string }{
		{"not an object", `[1]`, "", "must be a Kubernetes object"},
		{"null", `null`, "", "must be a Kubernetes object"},
		{"no apiVersion", `{kind: Pod, metadata: {name: a}}`, ".apiVersion", "Required"},
		{"apiVersion that leaves its path", `{apiVersion: ../v1, kind: Pod, metadata: {name: a}}`, ".apiVersion", "GROUP/VERSION"},
		{"no kind", `{apiVersion: v1, metadata: {name: a}}`, ".kind", "Required"},
		{"impossible kind", `{apiVersion: v1, kind: Pod., metadata: {name: a}}`, ".kind", "one word"},
		{"no name", `{apiVersion: v1, kind: Pod}`, ".metadata.name", "Required"},
		{"number for a name", `{apiVersion: v1, kind: Pod, metadata: {name: 7}}`, ".metadata.name", "in quotes"},
		{"name that leaves its path", `{apiVersion: v1, kind: Pod, metadata: {name: a/b}}`, ".metadata.name", "may not contain"},
		{"generated name", `{apiVersion: v1, kind: Pod, metadata: {generateName: a-}}`, ".metadata.generateName", "fixed name"},
		{"bad namespace", `{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: A_B}}`, ".metadata.namespace", "RFC 1123"},
		{"boolean label", `{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {x: true}}}`, ".metadata.labels[x]", "in quotes"},
		{"too deep", `{apiVersion: v1, kind: Pod, x: ` + strings.Repeat("[", 1000) + strings.Repeat("]", 1000) + `}`, "", "1000 levels"},
		{"list", `{apiVersion: v1, kind: List, items: []}`, "", "each of its items"},
		{"duplicate", settings, "", "manifests[0] is the same object"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			requireOneFault(t, fixture.Spec("shop", 1, fixture.Work("", settings, tc.manifest)), "spec.workload.manifests[1]"+tc.field, tc.cause)
		})
	}
}

func TestValidateFindsDuplicatesAcrossSpellings(t *testing.T) {
	requireOneFault(t, fixture.Spec("shop", 1, fixture.Work("",
		`{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web}}`,
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web, namespace: default}}`,
	)), "spec.workload.manifests[1]", "HorizontalPodAutoscaler default/web")

	assert.Empty(t, faults(fixture.Spec("shop", 1, fixture.Work("", settings,
		fixture.ConfigMap("other", "settings", "a"),
		`{apiVersion: v1, kind: Secret, metadata: {name: settings, namespace: shop}}`,
		`{apiVersion: example.com/v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}}`,
	))))
}

func TestValidateRefusesARepeatedKey(t *testing.T) {
	work := fixture.Work("", settings)
	work.Workload.Manifests[0].Raw = []byte(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a","name":"b"}}`)
	requireOneFault(t, fixture.Spec("shop", 1, work), "spec.workload.manifests[0]", `duplicate field "metadata.name"`)
}

func TestValidateNamesTheFaultOfAnOption(t *testing.T) {
	config := func(fields string) string {
		return `manifestConfigs: [{resourceIdentifier: {resource: pods, name: a}, ` + fields + `}]`
	}
	const first = "spec.manifestConfigs[0]."
	for _, tc := range []struct{ options, field, cause string }{
		{`deleteOption: {propagationPolicy: orphan}`, "spec.deleteOption.propagationPolicy", `"Orphan"`},
		{`manifestConfigs: [{resourceIdentifier: {name: a}}]`, first + "resourceIdentifier.resource", "plural"},
		{`deleteOption: {selectivelyOrphans: {orphaningRules: [{resource: pods, name: a}]}}`, "spec.deleteOption.propagationPolicy", "only under SelectivelyOrphan"},
		{fixture.OrphanOnly("resource: Pod, name: a"), "spec.deleteOption.selectivelyOrphans.orphaningRules[0].resource", "not the kind"},
		{`manifestConfigs: [{resourceIdentifier: {resource: Pod, name: a}}]`, first + "resourceIdentifier.resource", "not the kind"},
		{`executor: {subject: {type: ServiceAccount}}`, "spec.executor.subject.serviceAccount", "Required"},
		{config(`updateStrategy: {type: Replace}`), first + "updateStrategy.type", `"ServerSideApply"`},
		{config(`updateStrategy: {type: ServerSideApply, serverSideApply: {fieldManager: me}}`), first + "updateStrategy.serverSideApply.fieldManager", "work-agent"},
		{config(`feedbackRules: [{type: JSONPaths, jsonPaths: [{name: a, path: status}]}]`), first + "feedbackRules[0].jsonPaths[0].path", "starts with a dot"},
		{config(`feedbackRules: [{type: JSONPaths, jsonPaths: [{name: a, path: .a}, {name: a, path: .b}]}]`), first + "feedbackRules[0].jsonPaths[1].name", "Duplicate"},
		{config(`conditionRules: [{type: CEL, condition: A, celExpressions: ["true", "1 +"]}]`), first + "conditionRules[0].celExpressions[1]", "Syntax error"},
		{config(`conditionRules: [{type: CEL, condition: A, celExpressions: ["'text'"]}]`), first + "conditionRules[0].celExpressions[0]", "bool"},
		{config(`conditionRules: [{type: CEL, condition: A, messageExpression: "nothing"}]`), first + "conditionRules[0].messageExpression", "undeclared"},
		{config(`conditionRules: [{type: CEL, condition: Deleted}]`), first + "conditionRules[0].condition", "only the agent sets"},
		{config(`conditionRules: [{type: CEL}]`), first + "conditionRules[0].condition", "must be a name"},
		{config(`conditionRules: [{type: CEL, condition: A}, {type: CEL, condition: A}]`), first + "conditionRules[1].condition", "Duplicate"},
		{config(`conditionRules: [{type: Lua, condition: A}]`), first + "conditionRules[0].type", `"CEL"`},
		{config(`conditionRules: [{type: CEL, condition: A, celExpressions: [` + strings.Repeat("x", 300_000) + `]}]`), "spec.manifestConfigs", "the limits are"},
		{`deleteOption: {ttlSecondsAfterFinished: -1}`, "spec.deleteOption.ttlSecondsAfterFinished", "greater than or equal to 0"},
	} {
		t.Run(tc.field, func(t *testing.T) {
			requireOneFault(t, fixture.Spec("shop", 1, fixture.Work(tc.options, settings)), tc.field, tc.cause)
		})
	}
}

func TestValidateHoldsTheStatedLimits(t *testing.T) {
	sized := func(bytes int) workv1.ManifestWorkSpec {
		work := fixture.Work("", settings)
		work.Workload.Manifests[0].Raw = fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a"},"x":%q}`, strings.Repeat("x", bytes))
		return work
	}
	assert.Empty(t, faults(fixture.Spec(strings.Repeat("a", 188), 1, sized(8<<20-200))))
	requireOneFault(t, fixture.Spec("shop", 1, sized(8<<20)), "spec.workload.manifests", "size limit is 8388608 (8 MiB)")
	requireOneFault(t, fixture.Spec(strings.Repeat("a", 189), 1, sized(1)), "metadata.name", "188")
	requireOneFault(t, fixture.Spec("shop", 1, fixture.Work("")), "spec.workload.manifests", "at least one manifest")

	many := sized(1)
	many.Workload.Manifests = slices.Repeat(many.Workload.Manifests, 5001)
	requireOneFault(t, fixture.Spec("shop", 1, many), "spec.workload.manifests", "5000")

	labelled := fixture.Spec("shop", 1, sized(1))
	labelled.Labels = map[string]string{}
	for i := range 600 {
		labelled.Labels[fmt.Sprint("k", i)] = strings.Repeat("v", 63)
	}
	requireOneFault(t, labelled, "metadata.labels", "32768")
}

func TestValidateNeedsNoManifestsInADelete(t *testing.T) {
	assert.Empty(t, faults(fixture.Delete("shop", 2)))
}

func TestAnAgentLetsOnlyAManifestThatCanFailAlonePass(t *testing.T) {
	good, nameless := fixture.ConfigMap("a", "a", "1"), `{apiVersion: v1, kind: ConfigMap}`
	received := func(manifests ...string) error {
		return bundle.ValidateReceived(fixture.Spec("shop", 1, fixture.Work("", manifests...))).ToAggregate()
	}
	require.NoError(t, received(nameless, good))
	require.ErrorContains(t, received(nameless), "metadata.name")
	require.ErrorContains(t, received(good, good), "same object")
	require.ErrorContains(t, received(good, strings.Repeat("[", 1001)+strings.Repeat("]", 1001)), "nested")
}
