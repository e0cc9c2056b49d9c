package apply_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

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
