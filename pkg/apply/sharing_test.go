package apply_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// Three bundles want random values for one ConfigMap, under random strategies, while someone edits it.
func TestBundlesThatShareAnObjectAlwaysComeToRest(t *testing.T) {
	t.Parallel()
	strategies := []string{
		"", fixture.Strategy("type: CreateOnly"), fixture.ServerSide(""), fixture.ServerSide("force: true"),
		fixture.ServerSide("fieldManager: work-agent-b"), fixture.ServerSide("fieldManager: work-agent-b, force: true"),
	}
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, r := newSpoke(t), rand.New(rand.NewPCG(seed, 0))
			bundles := []*testBundle{s.bundle("x"), s.bundle("y"), s.bundle("z")}
			// wanted has the values that each bundle enforces. A deleted bundle has no entry.
			wanted := map[*testBundle]map[string]any{}
			for step := range 20 {
				b, exists := bundles[r.IntN(len(bundles))], s.Get(testenv.ConfigMaps, "a") != nil
				switch dice := r.IntN(10); {
				case dice == 0:
					b.delete()
					b.memory = []byte("null")
					delete(wanted, b)
				case dice == 1 && exists:
					s.Delete(testenv.ConfigMaps, "a")
				case dice == 2 && exists:
					s.Patch(testenv.ConfigMaps, "a", fmt.Sprintf("data: {k%d: %s}", r.IntN(3), []string{"null", "edited"}[r.IntN(2)]))
				default:
					options, data, entries := strategies[r.IntN(len(strategies))], map[string]any{}, ""
					for _, key := range r.Perm(3)[:r.IntN(3)] {
						value := fmt.Sprint("v", r.IntN(2))
						data[fmt.Sprint("k", key)], entries = value, entries+fmt.Sprintf("k%d: %s, ", key, value)
					}
					if b.apply(options, s.Manifest("v1 ConfigMap", "a", "data: {"+entries+"}")); strings.Contains(options, "CreateOnly") {
						clear(data)
					}
					wanted[b] = data
				}
				requireRest(t, bundles, wanted, step)
			}
			for _, b := range bundles {
				b.delete()
			}
			require.Empty(t, s.Values())
		})
	}
}

// requireRest runs passes until a round of them changes nothing. Each bundle must then have its values, or a conflict.
func requireRest(t *testing.T, bundles []*testBundle, wanted map[*testBundle]map[string]any, step int) {
	t.Helper()
	const enough = 5
	for round, isQuiet := 0, false; !isQuiet; round++ {
		require.Less(t, round, enough, "step %d", step)
		before := bundles[0].Get(testenv.ConfigMaps, "a")
		for _, b := range bundles {
			if wanted[b] == nil {
				continue
			}
			if outcome := b.again().Outcomes[0]; outcome.Action == apply.Failed {
				conflicts(t, outcome.Err)
			} else if data, _ := outcome.Live.Object["data"].(map[string]any); len(wanted[b]) > 0 {
				require.Subset(t, data, wanted[b], "step %d", step)
			}
		}
		after := bundles[0].Get(testenv.ConfigMaps, "a")
		isQuiet = fmt.Sprint(before) == fmt.Sprint(after)
	}
}

// withTwoBundles tries each way in which two bundles can write on equal terms.
func withTwoBundles(t *testing.T, test func(t *testing.T, first, second *testBundle, firstOptions, secondOptions string)) {
	t.Helper()
	t.Parallel()
	for name, options := range map[string][2]string{
		"Update":         {"", ""},
		"one manager":    {fixture.ServerSide(""), fixture.ServerSide("")},
		"two managers":   {fixture.ServerSide(""), fixture.ServerSide("fieldManager: work-agent-b")},
		"both forced":    {fixture.ServerSide("force: true"), fixture.ServerSide("force: true, fieldManager: work-agent-b")},
		"Update, apply":  {"", fixture.ServerSide("")},
		"forced, Update": {fixture.ServerSide("force: true"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpoke(t)
			test(t, s.bundle("first"), s.bundle("second"), options[0], options[1])
		})
	}
}

func TestAFieldStaysWithTheBundleThatHadIt(t *testing.T) {
	withTwoBundles(t, func(t *testing.T, first, second *testBundle, firstOptions, secondOptions string) {
		first.mustApply(firstOptions, first.ConfigMap("a", "1"))
		err := second.fails(secondOptions, first.ConfigMap("a", "2"))
		assert.Equal(t, []string{".data.value work-agent first"}, conflicts(t, err))
		require.ErrorContains(t, err, `bundle "first"`)
		first.mustRest()

		// Neither a restart nor a deletion of the object lets the other one in.
		second.intercepted(func(*rest.Config) {})
		first.engine = second.engine
		for _, b := range []*testBundle{first, second} {
			var memory apply.Memory
			require.NoError(t, json.Unmarshal(b.memory, &memory))
			b.engine.Recall(b.spec.Header, memory)
		}
		first.Delete(testenv.ConfigMaps, "a")
		for range 2 {
			require.Error(t, second.again().Outcomes[0].Err)
			require.NoError(t, first.again().Outcomes[0].Err)
		}
		assert.Equal(t, map[string]string{"a": "1"}, first.Values())

		uid := first.Get(testenv.ConfigMaps, "a").GetUID()
		unblocked := first.delete().Unblocked
		require.Len(t, unblocked, 1)
		assert.Equal(t, "second", unblocked[0].Name)
		require.NoError(t, second.again().Outcomes[0].Err)
		assert.Equal(t, map[string]string{"a": "2"}, first.Values())
		assert.Equal(t, uid, first.Get(testenv.ConfigMaps, "a").GetUID())
	})
}

func TestTwoBundlesCanChangeAFieldInTurn(t *testing.T) {
	withTwoBundles(t, func(t *testing.T, first, second *testBundle, firstOptions, secondOptions string) {
		first.mustApply(firstOptions, first.ConfigMap("a", "1"))
		second.mustApply(secondOptions, first.ConfigMap("a", "1"))
		assert.Contains(t, conflicts(t, second.fails(secondOptions, first.ConfigMap("a", "2")))[0], " first")
		assert.Len(t, first.apply(firstOptions, first.ConfigMap("a", "2")).Unblocked, 1)
		require.NoError(t, second.again().Outcomes[0].Err)
		assert.Equal(t, map[string]string{"a": "2"}, first.Values())
		first.mustRest()
		second.mustRest()
	})
}

func TestTwoBundlesKeepEachOthersFields(t *testing.T) {
	withTwoBundles(t, func(t *testing.T, first, second *testBundle, firstOptions, secondOptions string) {
		manifest := func(cpu, env string) string {
			return fixture.Pods(first.Name, `containers: [{name: a, image: a, resources: {limits: {cpu: `+cpu+`}}, env: [`+env+`]}]`, "")
		}
		first.mustApply(firstOptions, manifest("500m", "{name: BOTH}, {name: FIRST}"))
		second.mustApply(secondOptions, manifest("500m", "{name: BOTH}, {name: SECOND}"))
		first.mustRest()
		first.mustApply(firstOptions, manifest("500m", "{name: FIRST}"))
		second.mustRest()
		assert.Len(t, first.Field(testenv.Deployments, "web", container+"env"), 3)
		assert.Len(t, first.Get(testenv.Deployments, "web").GetOwnerReferences(), 2)

		second.mustApply(secondOptions, manifest("0.5", "{name: BOTH}, {name: SECOND}"))
		first.mustRest()
	})
}

func TestForceWinsOverABundleWithoutIt(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, first *testBundle, options string) {
		second := first.bundle("second")
		first.mustApply(options, first.ConfigMap("a", "1"))
		second.mustApply(fixture.ServerSide("force: true"), first.ConfigMap("a", "2"))
		assert.Equal(t, []string{".data.value work-agent second"}, conflicts(t, first.again().Outcomes[0].Err))
		second.mustRest()
	})
}

func TestAFieldThatOneBundleIgnoresIsTheOthersToSet(t *testing.T) {
	s := newSpoke(t)
	first, second := s.bundle("first"), s.bundle("second")
	first.mustApply(ignoring("OnSpokePresent", "jsonPaths: [.spec.replicas]", ""), s.web("one", 2))
	second.mustApply("", s.web("one", 3))
	first.mustRest()
	s.requireWeb("one", 3)
}

func TestAnotherAgentsBundleIsNamedByItsRecord(t *testing.T) {
	s := newSpoke(t)
	first, second := s.bundle("first"), s.bundle("second").intercepted(func(*rest.Config) {})
	first.mustApply(fixture.ServerSide(""), s.ConfigMap("a", "1"))
	assert.Equal(t, []string{".data.value work-agent first"}, conflicts(t, second.fails(fixture.ServerSide("fieldManager: work-agent-b"), s.ConfigMap("a", "2"))))
}

func TestValuesThatExcludeEachOtherAreAConflict(t *testing.T) {
	withTwoBundles(t, func(t *testing.T, first, second *testBundle, firstOptions, secondOptions string) {
		service := func(selector string, port int) string {
			return first.Manifest("v1 Service", "a", fmt.Sprintf("spec: {selector: {%s}, ports: [{name: web, port: %d}]}", selector, port))
		}
		first.mustApply(firstOptions, service("a: a", 80))
		assert.Equal(t, []string{`.spec.ports[port=81,protocol="TCP"] work-agent first`}, conflicts(t, second.fails(secondOptions, service("a: a", 81))))
		if firstOptions+secondOptions != "" { // An apply sets a selector whole.
			assert.Equal(t, []string{".spec.selector work-agent first"}, conflicts(t, second.fails(secondOptions, service("a: a, b: b", 80))))
		}
		first.mustRest()
	})
}
