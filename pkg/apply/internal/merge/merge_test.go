package merge_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
	"github.com/spokewire/spokewire/test/fixture"
)

// deployment has a few fields of each sort, written as the API server does.
var deployment = func() *merge.Schema {
	kinds, err := merge.ParseOpenAPI(fixture.Parse[json.RawMessage](`components: {schemas: {
	Deployment: {x-kubernetes-group-version-kind: [{kind: Deployment}], properties: {metadata: {}, spec: {allOf: [{$ref: "#/components/schemas/Spec"}]}}},
	api.resource.Quantity: {},
	Port: {properties: {name: {}, port: {default: 0}, protocol: {default: TCP}}},
	Spec: {additionalProperties: true, properties: {
		replicas: {}, paused: {}, pds: {}, rhl: {}, args: {items: {}}, probe: {properties: {}},
		again: {$ref: "#/components/schemas/Spec"},
		limits: {additionalProperties: {$ref: "#/components/schemas/api.resource.Quantity"}},
		strategy: {x-kubernetes-patch-strategy: retainKeys},
		env: {x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: {}},
		tags: {x-kubernetes-list-type: set, items: {}},
		ports: {x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [protocol, port], items: {allOf: [{$ref: "#/components/schemas/Port"}]}}}}}}`))
	if err != nil {
		panic(err)
	}
	return kinds["Deployment"]
}()

func spec(fields string) map[string]any {
	return fixture.Object(`{apiVersion: apps/v1beta1, kind: Deployment, spec: {` + fields + `}}`).Object
}

type row struct{ name, last, live, desired, want string }

func (r row) check(t *testing.T, schema *merge.Schema) {
	t.Helper()
	t.Run(r.name, func(t *testing.T) {
		live := spec(r.live)
		assert.Equal(t, spec(r.want), schema.ThreeWay(spec(r.last), spec(r.desired), live))
		assert.Equal(t, spec(r.live), live)
	})
}

func TestFieldsMergeThreeWays(t *testing.T) {
	require.NotNil(t, deployment)
	for i, r := range []row{
		{"remove all", "paused: true, pds: 1", "replicas: 3, paused: true, pds: 2", "replicas: null", ""},
		{"remove some", "paused: true, pds: 1", "replicas: 3, paused: true, pds: 2, rhl: 1", "replicas: null, rhl: 1", "rhl: 1"},
		{"add", "paused: true, pds: 1", "", "replicas: 3, paused: true, pds: 2", "replicas: 3, paused: true, pds: 2"},
		{"override drift", "paused: true, pds: 1", "replicas: 2, paused: false, pds: 3", "replicas: 3, paused: true, pds: 2", "replicas: 3, paused: true, pds: 2"},
		{"change", "replicas: 2", "replicas: 2", "replicas: 3", "replicas: 3"},
	} {
		name := r.name
		r.name = fmt.Sprintf("T%d %s with a schema", i+1, name)
		r.check(t, deployment)
		r.name = fmt.Sprintf("T%d %s without", i+6, name)
		r.check(t, nil)
	}
	for _, r := range []row{
		{"T11 remove all unknown", "foo: true, bar: 1", "baz: 3, foo: true, bar: 2", "baz: null", ""},
		{"T12 remove some unknown", "foo: true, bar: 1", "bar: 3, foo: true, baz: 2, biz: 1", "baz: null, biz: 1", "biz: 1"},
		{"T13 add unknown", "foo: true, biz: 1", "", "baz: 3, foo: true, biz: 2", "baz: 3, foo: true, biz: 2"},
		{"T14 override unknown drift", "foo: true, baz: 1", "bar: 2, foo: false, baz: 3", "bar: 3, foo: true, baz: 2", "bar: 3, foo: true, baz: 2"},
	} {
		r.check(t, deployment)
	}
	onlyLive := row{"a field that only the cluster has stays", "replicas: 2", "replicas: 2, rhl: 1, foo: {a: 1}", "replicas: 3, foo: {b: 2}", "replicas: 3, rhl: 1, foo: {a: 1, b: 2}"}
	onlyLive.check(t, deployment)
	onlyLive.check(t, nil)
}

func TestTheSchemaSaysHowCollectionsMerge(t *testing.T) {
	for _, r := range []row{
		{"items merge by key", "env: [{name: a, v: 1}, {name: b}]", "env: [{name: x}, {name: a, v: 1, w: 1}, {name: b}, {name: z}]", "env: [{name: a, v: 2}, {name: c}]",
			"env: [{name: x}, {name: a, v: 2, w: 1}, {name: z}, {name: c}]"},
		{"the manifest sets the order", "", "env: [{name: a}, {name: b}]", "env: [{name: b}, {name: a}]", "env: [{name: b}, {name: a}]"},
		{"a key has a default", "", "ports: [{port: 53, protocol: UDP, node: 1}, {port: 53, protocol: TCP, node: 2}]", "ports: [{port: 53, protocol: UDP}, {port: 53, to: 1}]",
			"ports: [{port: 53, protocol: UDP, node: 1}, {port: 53, protocol: TCP, node: 2, to: 1}]"},
		{"an edited key is no new item", "ports: [{name: web, port: 80}]", "ports: [{name: web, port: 81}, {name: x, port: 9}]", "ports: [{name: web, port: 80}]",
			"ports: [{name: x, port: 9}, {name: web, port: 80}]"},
		{"a repeated key makes the list one value", "", "env: [{name: x}]", "env: [{name: a, v: 1}, {name: a, v: 2}]", "env: [{name: a, v: 1}, {name: a, v: 2}]"},
		{"a set", "tags: [a, b]", "tags: [a, b, x]", "tags: [a]", "tags: [a, x]"},
		{"a list without keys", "args: [a]", "args: [a, x]", "args: [a]", "args: [a]"},
		{"a dropped collection keeps others' entries", "env: [{name: a}], limits: {a: 1}", "env: [{name: a}, {name: x}], limits: {a: 1, x: 1}", "limits: null", "env: [{name: x}], limits: {x: 1}"},
		{"a dropped collection that is only ours goes", "env: [{name: a}], limits: {a: 1}", "env: [{name: a}], limits: {a: 1}", "", ""},
		{"a dropped struct goes with its defaults", "probe: {path: a}", "probe: {path: a, timeout: 1}", "", ""},
		{"a changed union keeps only our fields", "", "strategy: {type: a, a: {}}", "strategy: {type: b}", "strategy: {type: b}"},
		{"an unchanged union stays", "", "strategy: {type: a, a: {}}", "strategy: {type: a}", "strategy: {type: a, a: {}}"},
		{"quantities compare by amount", "", "again: {limits: {cpu: 500m, memory: 1Gi}}", "again: {limits: {cpu: 0.5, memory: 1025Mi}}", "again: {limits: {cpu: 500m, memory: 1025Mi}}"},
	} {
		r.check(t, deployment)
	}
	row{"no schema replaces a list", "env: [{name: a}]", "env: [{name: a}, {name: x}]", "env: [{name: a}]", "env: [{name: a}]"}.check(t, nil)
}

func TestDifferencesAreNamedAsTheServerNamesFields(t *testing.T) {
	differences := deployment.Differences(
		spec("replicas: 1.0, paused: null, limits: {cpu: 0.5}, probe: {path: a}, env: [{name: a, v: 1}, {name: b}], ports: [{port: 80}]"),
		spec("replicas: 1, paused: true, limits: {cpu: 500m, x: 1}, env: [{name: b}, {name: x}, {name: a, v: 2}]"))
	assert.Equal(t, `[.spec.env[name="a"].v .spec.env .spec.paused .spec.ports[port=80,protocol="TCP"] .spec.probe.path]`, fmt.Sprint(differences))
}

func TestAPatchKeepsLargeIntegers(t *testing.T) {
	from, to := map[string]any{"a": int64(1 << 60), "b": "b", "c": "c"}, map[string]any{"a": int64(1<<60 + 1), "c": "c"}
	assert.Equal(t, map[string]any{"a": int64(1<<60 + 1), "b": nil}, merge.Patch(from, to))
}

func randomSpec(r *rand.Rand, depth int) map[string]any {
	fields := map[string]any{}
	var env, tags []any
	for _, i := range r.Perm(4)[:r.IntN(4)] {
		env, tags = append(env, map[string]any{"name": fmt.Sprint(i), fmt.Sprint(r.IntN(2)): r.Int64N(2)}), append(tags, int64(i))
	}
	names := []string{"replicas", "paused", "env", "tags", "args", "limits", "strategy"}
	values := []any{r.Int64N(2), nil, append([]any{}, env...), append([]any{}, tags...), append([]any{}, tags...),
		map[string]any{fmt.Sprint(r.IntN(2)): r.Int64N(2)}, map[string]any{fmt.Sprint(r.IntN(2)): r.Int64N(2)}}
	for i, name := range names {
		if r.IntN(2) == 0 {
			fields[name] = values[i]
		}
	}
	if depth > 0 && r.IntN(2) == 0 {
		fields["again"] = randomSpec(r, depth-1)
	}
	return fields
}

// Whatever the three objects, one merge leaves no difference, a second changes nothing, and none changes its input.
func TestAMergeSettles(t *testing.T) {
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 0))
		random := func() map[string]any { return map[string]any{"spec": randomSpec(r, 2)} }
		last, desired, live := random(), random(), merge.WithoutNulls(random())
		wantInputs := runtime.DeepCopyJSONValue([]any{last, desired, live})
		for _, schema := range []*merge.Schema{deployment, nil} {
			merged := schema.ThreeWay(last, desired, live)
			require.Empty(t, schema.Differences(desired, merged), "seed %d", seed)
			require.Empty(t, merge.Patch(merged, schema.ThreeWay(desired, desired, merged)), "seed %d", seed)
			require.True(t, merge.Equal(wantInputs, []any{last, desired, live}), "seed %d", seed)
		}
	}
}
