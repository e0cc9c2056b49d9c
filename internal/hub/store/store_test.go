package store_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

func get(t *testing.T, s storetest.Store) *workv1.ManifestWork {
	t.Helper()
	work, err := s.GetBundle(t.Context(), fixture.Cluster, "shop")
	require.NoError(t, err)
	return work
}

// asAgent changes the bundle "shop", or its tombstone, as ingest would.
func asAgent(t *testing.T, s storetest.Store, change func(*store.Tx, *store.Bundle) error) {
	t.Helper()
	require.NoError(t, s.Transact(t.Context(), store.Request{}, func(tx *store.Tx) error {
		b, err := tx.BundleByID(fixture.Cluster, bundle.ResourceID(fixture.Source, fixture.Cluster, "shop"))
		require.NoError(t, err)
		return change(tx, b)
	}))
}

func receive(tx *store.Tx, b *store.Bundle) error {
	return tx.RecordReceived(b, b.Unreceived()[0].Version)
}

func finishDelete(tx *store.Tx, b *store.Bundle) error {
	return tx.RecordDeleted(b, store.Report{Version: b.Current.Version})
}

func TestOnlyANewSpecOrADeleteRaisesTheVersion(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", "", "1")
	first, events := get(t, s), s.Events()

	respelt := first.DeepCopy()
	respelt.Spec.Workload.Manifests[0].Raw = []byte(`{"metadata": {"name": "a", "namespace": "shop"}, "kind": "ConfigMap", "data": {"value": "\u0031"}, "apiVersion": "v1"}`)
	_, err := s.UpdateBundle(t.Context(), storetest.Admin, respelt)
	require.NoError(t, err)
	assert.Equal(t, events, s.Events())

	respelt.Labels = map[string]string{"team": "web"}
	labelled, err := s.UpdateBundle(t.Context(), storetest.Admin, respelt)
	require.NoError(t, err)
	assert.EqualValues(t, 1, labelled.Generation)
	assert.NotEqual(t, first.ResourceVersion, labelled.ResourceVersion)

	s.Put("shop", "", "2")
	s.Delete("shop")
	s.Delete("shop")
	assert.EqualValues(t, 3, get(t, s).Generation)
	_, err = s.CreateBundle(t.Context(), storetest.Admin, first)
	require.ErrorContains(t, err, "being deleted")

	asAgent(t, s, finishDelete)
	s.Put("shop", "", "1")
	assert.EqualValues(t, 4, get(t, s).Generation)
	assert.NotEqual(t, first.UID, get(t, s).UID)
}

func TestOnlyTheNewestVersionIsDueUnlessAnEarlierOneProtects(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", "", "1")
	s.Put("shop", "", "2")
	assert.EqualValues(t, 2, s.Due("shop"))
	asAgent(t, s, receive)
	assert.Zero(t, s.Due("shop"))

	s.Put("shop", fixture.Orphan, "3")
	s.Put("shop", fixture.Orphan, "4")
	s.Delete("shop")
	assert.EqualValues(t, 4, s.Due("shop"))
	asAgent(t, s, receive)
	asAgent(t, s, receive)
	assert.EqualValues(t, 5, s.Due("shop"), "a delete is due until it is finished")
	asAgent(t, s, finishDelete)
	assert.Zero(t, s.Due("shop"))
}

func TestManifestsLiveOnlyInSharedBlobs(t *testing.T) {
	s := storetest.New(t)
	s.Put("other", "", "hunter2")
	want := fixture.ManifestWork(fixture.Cluster, "shop", fixture.Work("", fixture.ConfigMap("shop", "a", "hunter2")))
	want.Annotations = map[string]string{"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
	_, err := s.CreateBundle(t.Context(), storetest.Admin, want)
	require.NoError(t, err)

	assert.Equal(t, want.Spec, get(t, s).Spec)
	assert.Equal(t, want.Annotations, get(t, s).Annotations)
	for _, e := range s.Events() {
		assert.NotContains(t, string(e.Data), "hunter2")
	}
	bundles, err := s.ClusterBundles(t.Context(), fixture.Cluster)
	require.NoError(t, err)
	assert.Equal(t, bundles[0].Current.Manifests, bundles[1].Current.Manifests)
}

func TestAClusterWithBundlesStays(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", "", "1")
	s.Delete("shop")
	_, err := s.DeleteCluster(t.Context(), storetest.Admin, fixture.Cluster, "", store.Preconditions{})
	assert.True(t, apierrors.IsConflict(err), err)
	asAgent(t, s, finishDelete)
	_, err = s.DeleteCluster(t.Context(), storetest.Admin, fixture.Cluster, "", store.Preconditions{})
	assert.NoError(t, err)
}

func TestALogKeepsItsKeyAndSource(t *testing.T) {
	s := storetest.New(t)
	_, err := store.Open(t.Context(), s.Log, []byte("other"), "")
	require.ErrorIs(t, err, store.ErrWrongKey)
	_, err = store.Open(t.Context(), s.Log, []byte("key"), "other")
	assert.ErrorContains(t, err, `source ID is "hub"`)
}

func TestProjectionsAndWatchesFollowFromTheLogAlone(t *testing.T) {
	asJSON := func(value any) string {
		encoded, err := json.Marshal(value)
		require.NoError(t, err)
		return string(encoded)
	}
	for seed := range uint64(8) {
		random, s := rand.New(rand.NewPCG(seed, 0)), storetest.New(t)
		s.Put("shop", "", "0")
		shown := map[string]string{} // By resource version: the bundle as the API showed it then.
		for step := range 80 {
			var b *store.Bundle
			asAgent(t, s, func(_ *store.Tx, stored *store.Bundle) error {
				b = stored
				return nil
			})
			rebuilt, err := store.Fold(s.Events(), fixture.Cluster, "shop")
			require.NoError(t, err)
			require.JSONEq(t, asJSON(b), asJSON(rebuilt), "seed %d, step %d", seed, step)
			summary, err := s.Summary(t.Context(), fixture.Cluster)
			require.NoError(t, err)
			require.Equal(t, store.SummaryOf(b), summary, "seed %d, step %d", seed, step)
			if b.Exists {
				shown[get(t, s).ResourceVersion] = asJSON(get(t, s))
			}

			switch choice := random.IntN(10); {
			case choice == 9:
				setLink(t, s, []store.Link{store.Online, store.Offline}[random.IntN(2)])
			case choice == 8 && !b.Exists:
				asAgent(t, s, func(tx *store.Tx, b *store.Bundle) error { return tx.RecordLingering(b, 0) })
			case choice == 7 && b.Diverged == nil:
				diverge(t, s, b.Current.Version+2)
			case choice == 6 && b.Exists:
				require.NoError(t, s.RecordObstacle(t.Context(), storetest.Admin, fixture.Cluster, "shop", s.Due("shop"), "too large"))
			case b.Diverged != nil && choice > 1:
				s.Delete("shop")
			case !b.Exists, choice < 2 && !b.Current.Delete:
				s.Put("shop", []string{"", fixture.Orphan}[random.IntN(2)], fmt.Sprint(step))
			case choice < 2:
				asAgent(t, s, finishDelete)
			case choice == 2:
				s.Delete("shop")
			case choice == 3:
				asAgent(t, s, func(tx *store.Tx, b *store.Bundle) error {
					return tx.RecordStatus(b, store.Report{Version: b.Current.Version, Hash: fmt.Sprint(step), Status: fixture.Status("Applied", fmt.Sprint(step))})
				})
			case b.Received:
				asAgent(t, s, (*store.Tx).RecordMissing)
			default:
				asAgent(t, s, receive)
			}
		}

		for cursor, next := int64(-1), int64(0); next != cursor; {
			cursor = next
			var changes []store.Change
			var err error
			changes, next, err = s.Changes(t.Context(), store.Query{Kind: store.Bundles}, cursor)
			require.NoError(t, err)
			for _, change := range changes {
				if want, seen := shown[change.Object.GetResourceVersion()]; seen {
					require.JSONEq(t, want, asJSON(change.Object), "seed %d", seed)
					delete(shown, change.Object.GetResourceVersion())
				}
			}
		}
		assert.Empty(t, shown, "seed %d: states that no watch saw", seed)
	}
}
