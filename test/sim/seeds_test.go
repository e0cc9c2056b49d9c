package sim

import (
	"flag"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

var (
	seeds     = flag.Uint64("seeds", 40, "how many seeds to simulate")
	firstSeed = flag.Uint64("seed", 0, "the first seed")
)

func simulate(t *testing.T, seed uint64, stock bool, s sabotage) (w *world) {
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, seed)
		(&chaos{world: w, stock: stock}).run(s)
	})
	return w
}

func sweep(t *testing.T, count uint64, stock bool) {
	name, shards := t.Name(), uint64(runtime.GOMAXPROCS(0))
	for shard := range shards {
		t.Run(strconv.FormatUint(shard, 10), func(t *testing.T) {
			t.Parallel()
			for seed := *firstSeed + shard; seed < *firstSeed+count; seed += shards {
				if w := simulate(t, seed, stock, none); len(w.violations) > 0 {
					t.Fatalf("%s\n\nseed %d: %s\nrun it again: go test ./test/sim -run %s -seeds 1 -seed %d",
						strings.Join(w.trace, "\n"), seed, w.violations[0], name, seed)
				}
			}
		})
	}
}

func TestEveryPromiseHoldsUnderChaos(t *testing.T) { sweep(t, *seeds, false) }

func TestAStockAgentConvergesAfterChaos(t *testing.T) { sweep(t, max(*seeds/10, 1), true) }

func TestTheSimulationCatchesABrokenSafeguard(t *testing.T) {
	for broken, symptom := range map[sabotage]string{noDedup: "falls from version", noTombstones: "has come back"} {
		caught := false
		for seed := uint64(0); seed < 200 && !caught; seed++ {
			caught = slices.ContainsFunc(simulate(t, seed, false, broken).violations, func(v string) bool { return strings.Contains(v, symptom) })
		}
		assert.True(t, caught, symptom)
	}
}
