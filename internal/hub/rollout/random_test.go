package rollout_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/test/fixture"
)

var seeds = flag.Uint64("seeds", 16, "how many random stories to tell")

// Whatever happens in whatever order, a revision that fails everywhere stays with the canaries,
// none is newly received while it is halted, and a good one then reaches all.
func TestRandomStories(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, "a1 a2 b1 b2 b3", func(w *world) { tellStory(w, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func tellStory(w *world, random *rand.Rand) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	spec := staged(pick("", "maxConcurrency: 1", "maxConcurrency: 2, soak: 2m", "autoUndo: true")) +
		"\nclusterSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [out]}]}"
	w.apply(spec, "first")
	for step := range 60 {
		switch cluster := pick(w.clusters()...); random.IntN(14) {
		case 0, 1:
			value := fmt.Sprint(pick("v", "v", "bad", "slow"), step)
			w.must(w.try(spec, fixture.Work(pick("", "", fixture.Orphan), fixture.ConfigMap("shop", pick("a", "b"), value))))
		case 2, 3:
			w.connect(w.offline[cluster], cluster)
		case 4:
			w.relabel(cluster, pick(cluster[:1], cluster[:1], "out"))
		case 5:
			w.wait(time.Duration(random.IntN(12)) * time.Minute)
		case 6:
			w.stop()
			w.start()
		case 7:
			w.must(w.Pause(w.ctx, admin, name))
		case 8, 9:
			w.must(w.Resume(w.ctx, admin, name))
		case 10:
			if _, err := w.Undo(w.ctx, admin, name, 0); err != nil {
				require.ErrorContains(w.t, err, "no good revision")
			}
		default:
			for _, cluster := range w.clusters() {
				deliverAndCheck(w, cluster)
			}
		}
	}

	for _, cluster := range w.clusters() {
		w.relabel(cluster, cluster[:1])
		w.connect(true, cluster)
	}
	w.apply(spec, "last")
	w.must(w.Resume(w.ctx, admin, name))
	for range 3 {
		w.run()
		w.wait(3 * time.Minute)
	}
	w.is(v1alpha1.Complete, "5 of 5 healthy")
	w.wants("last last last last last")
	for _, cluster := range []string{"b1", "b2", "b3"} {
		require.NotRegexp(w.t, "bad|slow", w.seen(cluster))
	}
}

func deliverAndCheck(w *world, cluster string) {
	set, err := w.GetSet(w.ctx, name)
	require.NoError(w.t, err)
	before, target := w.seen(cluster), valueOf(set.Spec.Template.Spec)
	w.deliver(cluster)
	if set.Status.Phase == v1alpha1.Halted && !strings.Contains(before, target) {
		require.NotContains(w.t, strings.Fields(w.seen(cluster)), target)
	}
}
