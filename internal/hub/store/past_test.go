package store_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

var seeds = flag.Uint64("seeds", 6, "random command sequences to try")

var fleet = store.Query{Kind: store.Bundles}

// world gives a store random commands, of users and of agents.
type world struct {
	storetest.Store
	*rand.Rand
	t    *testing.T
	step int
}

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

// refusable lets the store say no to a user.
func (w *world) refusable(_ any, err error) {
	if apierrors.ReasonForError(err) == metav1.StatusReasonUnknown {
		require.NoError(w.t, err)
	}
}

func (w *world) act() {
	w.step++
	ctx, cluster, name := w.t.Context(), pick(w, fixture.Cluster, fixture.Cluster, fixture.Cluster, "edge10"), pick(w, "shop", "shop", "shop2")
	work := fixture.ManifestWork(cluster, name, fixture.Work(pick(w, "", "", fixture.Orphan), fixture.ConfigMap("shop", "a", strconv.Itoa(w.IntN(3)))))
	work.Labels = map[string]string{"team": pick(w, "a", "b")}
	switch choice := w.IntN(40); {
	case choice < 3:
		w.refusable(w.CreateCluster(ctx, storetest.Admin, &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: cluster}}))
		w.refusable(w.CreateBundle(ctx, storetest.Admin, work))
	case choice < 7:
		w.refusable(w.UpdateBundle(ctx, storetest.Admin, work))
	case choice < 9:
		w.refusable(w.DeleteBundle(ctx, storetest.Admin, cluster, name, store.Preconditions{}))
	case choice < 11:
		w.refusable(w.Rollback(ctx, storetest.Admin, cluster, name, w.Int32N(3)))
	case choice < 12:
		w.refusable(w.Overrule(ctx, storetest.Admin, cluster, name, store.Preconditions{}))
	case choice < 13 && w.IntN(2) == 0:
		w.refusable(w.DeleteCluster(ctx, storetest.Admin, cluster, pick(w, v1alpha1.Wipe, v1alpha1.Detach, v1alpha1.Forget), store.Preconditions{}))
	case choice < 15:
		if spec, _, _ := w.DueSpec(ctx, cluster, name); spec != nil {
			require.NoError(w.t, w.RecordObstacle(ctx, storetest.Admin, cluster, name, spec.Version, "too large"))
		}
	default:
		require.NoError(w.t, w.Transact(ctx, store.Request{}, func(tx *store.Tx) error { return w.actAsAgent(tx, cluster, name) }))
	}
}

func (w *world) actAsAgent(tx *store.Tx, cluster, name string) error {
	h := bundle.Header{Cluster: cluster, Name: name, ID: bundle.ResourceID(fixture.Source, cluster, name)}
	b, err := tx.BundleByID(cluster, h.ID)
	require.NoError(w.t, err)
	held := store.Holding{Version: w.Int32N(9) + 1, Sequence: int64(w.step), Hash: strconv.Itoa(w.step)}
	switch choice := w.IntN(20); {
	case choice < 3:
		link := pick(w, store.Online, store.Online, store.Offline, store.Offline, store.NoHeartbeat)
		return tx.RecordPresence(cluster, store.Presence{Link: link, Cause: store.CauseSilent, LastSeen: fixture.Time.Add(time.Duration(w.step) * time.Hour)})
	case b == nil || b.Forgotten || (!b.Exists && choice < 8):
		_, err := tx.RecordFound(h, held)
		return err
	case !b.Exists && b.IsStray():
		return nil
	case !b.Exists:
		return tx.RecordLingering(b, 0)
	case choice < 4 || (b.Diverged != nil && choice < 12):
		return tx.RecordDiverged(b, held)
	case b.IsStray() || (b.Current.Delete && choice < 12):
		return tx.RecordDeleted(b, store.Report{Version: held.Version, Sequence: held.Sequence})
	case b.Diverged != nil:
		return tx.RecordResolved(b)
	case choice < 13:
		// OCM's agent numbers statuses by a clock that may step back.
		report := store.Report{Version: b.Current.Version, Sequence: held.Sequence - w.Int64N(8), Hash: held.Hash, Status: fixture.Status(bundle.ConditionHealthy, held.Hash)}
		return tx.RecordStatus(b, report)
	case b.Received:
		return tx.RecordMissing(b)
	case choice < 17:
		return tx.RecordSent(cluster, name, b.Unreceived()[0].Version, 1)
	}
	return receive(tx, b)
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

var tables = []string{"clusters", "bundles", "bundle-ids", "due", "summaries"}

func projections(t *testing.T, s storetest.Store) map[string][]eventlog.Row {
	t.Helper()
	rows := map[string][]eventlog.Row{}
	require.NoError(t, s.Log.View(t.Context(), func(r eventlog.Reader) (err error) {
		for i := 0; err == nil && i < len(tables); i++ {
			rows[tables[i]], err = r.Scan(tables[i], "")
		}
		return err
	}))
	return rows
}

// requireRebuilds drops every projection, and wants the same again.
func requireRebuilds(t *testing.T, s storetest.Store) {
	t.Helper()
	audit, err := s.Verify(t.Context())
	require.NoError(t, err)
	require.Empty(t, append(audit.Damage.First, audit.Mismatches.First...))

	live, dropped := projections(t, s), 0
	require.NoError(t, s.Log.Update(t.Context(), func(tx eventlog.Tx) error {
		for table, rows := range live {
			for _, row := range rows {
				require.NoError(t, tx.Delete(table, row.Key))
				dropped++
			}
		}
		return nil
	}))
	repaired, err := s.Rebuild(t.Context(), storetest.Admin)
	require.NoError(t, err)
	require.Equal(t, dropped, repaired)
	require.Equal(t, live, projections(t, s))
}

// snapshot is what a list returned.
type snapshot struct {
	seq   int64
	time  time.Time
	works []metav1.Object
}

func TestThePastIsWhatWasShownAndProjectionsAreAFold(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			w := &world{Store: storetest.New(t), Rand: rand.New(rand.NewPCG(seed, 0)), t: t}
			w.Put("shop", "", "0")
			var shown []snapshot
			for len(shown) < 70 {
				w.act()
				works, head, err := w.List(t.Context(), fleet)
				require.NoError(t, err)
				if len(shown) == 0 || shown[len(shown)-1].seq != head {
					shown = append(shown, snapshot{head, time.Now(), works})
				}
			}
			at := func(p store.Point) []metav1.Object {
				works, _, err := w.BundlesAt(t.Context(), fleet, p)
				require.NoError(t, err)
				return works
			}
			for i, then := range shown {
				point := store.Point{Seq: then.seq}
				if i%4 == 0 {
					point = store.Point{Time: then.time}
				}
				require.Equal(t, asJSON(t, then.works), asJSON(t, at(point)), "at %d", then.seq)
			}
			requireWatchShows(t, w.Store, shown)
			requireRebuilds(t, w.Store)

			// In two rounds, since the second must account for what the first has removed.
			for _, cut := range []snapshot{shown[len(shown)/3], shown[len(shown)*3/4]} {
				_, _, err := w.Compact(t.Context(), cut.time, 0)
				require.NoError(t, err)
			}
			for _, then := range shown[len(shown)/2:] {
				works := at(store.Point{Seq: then.seq})
				forgotten, err := w.Forgotten(t.Context(), then.seq)
				require.NoError(t, err)
				if len(forgotten) == 0 {
					require.Equal(t, asJSON(t, then.works), asJSON(t, works), "at %d, after compaction", then.seq)
					continue
				}
				require.Less(t, then.seq, shown[len(shown)*3/4].seq)
				require.Len(t, works, len(then.works))
				for i, work := range works {
					require.Equal(t, then.works[i].(*workv1.ManifestWork).Spec, work.(*workv1.ManifestWork).Spec)
					require.Equal(t, v1alpha1.BundleStatusCompacted, work.(*workv1.ManifestWork).Status.Conditions[0].Type)
				}
			}
			requireRebuilds(t, w.Store)
		})
	}
}

func requireWatchShows(t *testing.T, s storetest.Store, shown []snapshot) {
	t.Helper()
	key := func(o metav1.Object) string {
		return o.GetNamespace() + "/" + o.GetName() + "@" + o.GetResourceVersion()
	}
	unseen := map[string]string{}
	for _, then := range shown {
		for _, work := range then.works {
			if _, listed := unseen[key(work)]; !listed {
				unseen[key(work)] = asJSON(t, work)
			}
		}
	}
	for cursor, next := int64(-1), int64(0); next != cursor; {
		cursor = next
		var changes []store.Change
		var err error
		changes, next, err = s.Changes(t.Context(), fleet, cursor)
		require.NoError(t, err)
		for _, change := range changes {
			if want, listed := unseen[key(change.Object)]; listed {
				require.Equal(t, want, asJSON(t, change.Object))
				delete(unseen, key(change.Object))
			}
		}
	}
	assert.Empty(t, unseen, "states that no watch saw")
}

func TestAPointOutsideTheLogSaysSo(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", "", "1")
	_, err := s.Moment(t.Context(), store.Point{Seq: 99})
	require.ErrorContains(t, err, "the log ends at 3")
	works, moment, err := s.BundlesAt(t.Context(), fleet, store.Point{Time: fixture.Time.AddDate(-30, 0, 0)})
	require.NoError(t, err)
	assert.Empty(t, works)
	assert.Zero(t, moment.Sequence)

	backedUp := time.Now()
	lost := time.Now().Add(time.Nanosecond)
	require.NoError(t, s.Log.SkipTo(t.Context(), 1<<40))
	require.NoError(t, s.RecordRestore(t.Context(), 3, backedUp))
	s.Put("shop", "", "2")
	for _, point := range []store.Point{{Seq: 4}, {Time: lost}} {
		works, moment, err = s.BundlesAt(t.Context(), fleet, point)
		require.NoError(t, err)
		assert.EqualValues(t, 1, works[0].GetGeneration())
		assert.Contains(t, fmt.Sprint(moment.Unknown), "the hub was restored")
		assert.True(t, backedUp.Equal(moment.Time))
	}
	moment, err = s.Moment(t.Context(), store.Point{Time: time.Now()})
	require.NoError(t, err)
	assert.Equal(t, v1alpha1.Moment{Sequence: 1<<40 + 1, Time: moment.Time}, moment)
	requireRebuilds(t, s)
}
