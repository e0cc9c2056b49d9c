package apply_test

import (
	"crypto/md5" //nolint:gosec // OCM's digest.
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const hashAnnotation = "open-cluster-management.io/config-spec-hash"

func ignoring(condition, expressions, settings string) string {
	return fixture.ServerSide("ignoreFields: [{condition: " + condition + ", " + expressions + "}], " + settings)
}

func (s spoke) web(image string, replicas int) string {
	return fixture.Pods(s.Name, "containers: [{name: web, image: "+image+"}]", fmt.Sprint("replicas: ", replicas))
}

func (s spoke) requireWeb(image string, replicas int) {
	s.t.Helper()
	require.Equal(s.t, []any{image, int64(replicas)},
		[]any{s.Field(testenv.Deployments, "web", container+"image"), s.Field(testenv.Deployments, "web", "spec.replicas")})
}

func TestAFieldIgnoredOnSpokePresentIsSetOnce(t *testing.T) {
	t.Parallel()
	for _, expression := range []string{"jsonPaths: [.spec.replicas]", "jsonPointers: [/spec/replicas]", "jqPathExpressions: [.spec.replicas]"} {
		t.Run(expression, func(t *testing.T) {
			b, options := newSpoke(t).bundle("shop"), ignoring("OnSpokePresent", expression, "")
			b.mustApply(options, b.web("one", 2))
			b.mustApply(options, b.web("two", 3))
			b.requireWeb("two", 2) // Though only the agent owns it, it falls back to no default.
			b.memory = []byte("null")
			b.again()
			b.requireWeb("two", 2)

			b.Patch(testenv.Deployments, "web", `spec: {replicas: 5}`, "scale")
			b.mustRest()
			b.mustApply(options, b.web("three", 4))
			b.requireWeb("three", 5)
			assert.NotContains(t, b.Get(testenv.Deployments, "web").GetManagedFields()[0].FieldsV1.String(), "f:replicas", "it is not claimed back")

			b.mustApply(fixture.ServerSide("force: true"), b.web("three", 4))
			b.requireWeb("three", 4)
			assert.NotContains(t, b.Get(testenv.Deployments, "web").GetAnnotations(), hashAnnotation)
		})
	}
}

func TestOnlyTheIgnoredFieldIsExemptFromRepair(t *testing.T) {
	t.Parallel()
	for _, condition := range []string{"OnSpokePresent", "OnSpokeChange"} {
		t.Run(condition, func(t *testing.T) {
			b := newSpoke(t).bundle("shop")
			b.mustApply(ignoring(condition, "jsonPaths: [.spec.replicas]", "force: true"), b.web("one", 2))
			b.Edit(testenv.Deployments, "web", `[{op: replace, path: /spec/replicas, value: 5}, {op: replace, path: /spec/template/spec/containers/0/image, value: edited},
				{op: remove, path: /metadata/annotations}]`)
			assert.Len(t, b.mustRepair().Fields, 1)
			b.requireWeb("one", 5)
		})
	}
}

func TestAFieldIgnoredOnSpokeChangeReturnsWithTheNextManifest(t *testing.T) {
	b, options := newSpoke(t).bundle("shop"), ignoring("OnSpokeChange", "jsonPaths: [.data.value]", "force: true")
	manifest := func(other string) string {
		return b.Manifest("v1 ConfigMap", "a", "data: {value: ours, other: "+other+"}")
	}
	b.mustApply(options, manifest("one"))
	b.Patch(testenv.ConfigMaps, "a", `data: {value: null}`)
	b.mustRest()
	b.memory = []byte("null")
	b.again()
	assert.Equal(t, map[string]string{"a": ""}, b.Values())
	b.mustApply(options, manifest("two"))
	assert.Equal(t, map[string]string{"a": "ours"}, b.Values())
}

func TestAnIgnoredItemKeepsItsValueAndItsPlace(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	options := ignoring("OnSpokePresent", `jqPathExpressions: ['.spec.template.spec.containers[].env[]? | select(.name == "JAVA_OPTS")']`, "")
	manifest := func(image, heap, more string) string {
		return fixture.Pods(b.Name, `containers: [{name: web, image: `+image+`, env: [{name: A}, {name: JAVA_OPTS, value: `+heap+`}, {name: Z}]}`+more+`]`, "")
	}
	requireHeap := func(want string) {
		t.Helper()
		require.Equal(t, map[string]any{"name": "JAVA_OPTS", "value": want}, b.Field(testenv.Deployments, "web", container+"env.1"))
	}
	b.mustApply(options, manifest("one", "-Xmx512m", ""))
	b.mustApply(options, manifest("two", "-Xmx2048m", ""))
	requireHeap("-Xmx512m")
	b.Edit(testenv.Deployments, "web", `[{op: replace, path: /spec/template/spec/containers/0/env/1/value, value: -Xmx1024m}]`)
	b.mustRest()
	b.mustApply(options, manifest("three", "-Xmx2048m", ", {name: new, image: a, env: [{name: JAVA_OPTS, value: first}]}"))
	requireHeap("-Xmx1024m")
	assert.Equal(t, "first", b.Field(testenv.Deployments, "web", "spec.template.spec.containers.1.env.0.value"))
	b.mustRest()
}

func TestAPartOfAListWithoutKeysCanBeIgnored(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	options := ignoring("OnSpokePresent", `jsonPointers: [/spec/template/spec/containers/0/args/1],
		jqPathExpressions: ['.spec.template.spec.tolerations[] | select(.key == "added")']`, "force: true")
	manifest := func(first string) string {
		return fixture.Pods(b.Name, `tolerations: [{key: `+first+`}], containers: [{name: web, image: a, args: [`+first+`, ours, last]}]`, "")
	}
	b.mustApply(options, manifest("one"))
	b.Edit(testenv.Deployments, "web", `[{op: replace, path: /spec/template/spec/containers/0/args/1, value: theirs}, {op: add, path: /spec/template/spec/tolerations/-, value: {key: added}}]`)
	b.mustRest()
	b.mustApply(options, manifest("two"))
	assert.Equal(t, []any{"two", "theirs", "last"}, b.Field(testenv.Deployments, "web", container+"args"))
	assert.Equal(t, "[map[key:two] map[key:added]]", fmt.Sprint(b.Field(testenv.Deployments, "web", "spec.template.spec.tolerations")))
}

func TestAnIgnoredValueMovesWithItsItem(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	options := ignoring("OnSpokePresent", `jqPathExpressions: ['.spec.template.spec.tolerations[] | select(.key == "b") | .value']`, "")
	for _, list := range []string{"{key: a, value: a}, {key: b, value: first}", "{key: c, value: c}, {key: a, value: a}, {key: b, value: later}", "{key: b, value: later}"} {
		b.mustApply(options, fixture.Pods(b.Name, `tolerations: [`+list+`], containers: [{name: web, image: a}]`, ""))
		assert.Equal(t, fixture.Parse[[]any]("["+strings.Replace(list, "later", "first", 1)+"]"), b.Field(testenv.Deployments, "web", "spec.template.spec.tolerations"))
	}
}

func TestAnIgnoredMapKeepsEveryonesEntries(t *testing.T) {
	t.Parallel()
	for _, expression := range []string{"jsonPaths: [.data]", "jsonPaths: [.stringData.a, .stringData.b, .stringData.c]"} {
		t.Run(expression, func(t *testing.T) {
			b, options := newSpoke(t).bundle("shop"), ignoring("OnSpokePresent", expression, "")
			b.mustApply(options, b.Manifest("v1 Secret", "a", "stringData: {a: a, b: a}"))
			b.Patch(testenv.Secrets, "a", `stringData: {b: b, c: b}`)
			b.mustApply(options, b.Manifest("v1 Secret", "a, labels: {new: a}", "stringData: {a: c, b: c}"))
			assert.Equal(t, map[string]any{"a": "YQ==", "b": "Yg==", "c": "Yg=="}, b.Field(testenv.Secrets, "a", "data"))
			b.mustRest()
		})
	}
}

func TestABadExpressionFailsItsManifestAlone(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	for _, expression := range []string{"jsonPaths: [data]", "jsonPointers: [data]", "jqPathExpressions: ['.data[']", "jqPathExpressions: ['.data.value[]']", "jsonPaths: [.metadata.name]", "jqPathExpressions: ['.']"} {
		for _, condition := range []string{"OnSpokePresent", "OnSpokeChange"} {
			outcomes := b.apply(ignoring(condition, expression, ""), b.ConfigMap("a", "1"), b.Manifest("v1 Endpoints", "a", "")).Outcomes
			require.ErrorIs(t, outcomes[0].Err, apply.ErrIgnoreFields, expression)
			assert.False(t, apply.Retryable(outcomes[0].Err))
			require.NoError(t, outcomes[1].Err)
		}
	}
	assert.Empty(t, b.Values())
}

func TestTakingOverFromAStockAgentResetsNoIgnoredField(t *testing.T) {
	b, options := newSpoke(t).bundle("shop"), ignoring("OnSpokeChange", "jsonPaths: [.data.value]", "force: true")
	digest := fmt.Sprintf("%x", md5.Sum([]byte("&{map[apiVersion:v1 data:map[value:ours] kind:ConfigMap metadata:map[name:a namespace:"+b.Name+"]]}"))) //nolint:gosec // See the import.
	b.ApplyAs("work-agent", testenv.ConfigMaps, b.Manifest("v1 ConfigMap", "a, annotations: {"+hashAnnotation+": '"+digest+"'}", "data: {value: ours}"))
	b.Patch(testenv.ConfigMaps, "a", `data: {value: theirs}`)
	b.mustApply(options, b.ConfigMap("a", "ours"))
	assert.Equal(t, map[string]string{"a": "theirs"}, b.Values())
	assert.Equal(t, digest, b.Get(testenv.ConfigMaps, "a").GetAnnotations()[hashAnnotation])
}

func TestValuesThatPrintAlikeAreAChange(t *testing.T) {
	b, options := newSpoke(t).bundle("shop"), ignoring("OnSpokeChange", "jsonPaths: [.spec.replicas]", "force: true")
	manifest := fixture.Pods(b.Name, `containers: [{name: web, image: one, args: ["a b"]}]`, "replicas: 2")
	b.mustApply(options, manifest)
	b.Patch(testenv.Deployments, "web", `spec: {replicas: 5}`)
	b.mustApply(options, strings.Replace(manifest, `"a b"`, "a, b", 1))
	b.requireWeb("one", 2)
}
