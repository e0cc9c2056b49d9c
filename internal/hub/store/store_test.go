package store_test

import (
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

func TestNewsAfterANumberThatTheLogHasLostIsWhole(t *testing.T) {
	s := storetest.New(t)
	news, err := s.FleetSince(t.Context(), 100)
	require.NoError(t, err)
	assert.True(t, news.Whole)
	assert.Len(t, news.Clusters, 1)
}
