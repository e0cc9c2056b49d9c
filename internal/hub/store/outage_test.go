package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

func setLink(t *testing.T, s storetest.Store, link store.Link) {
	t.Helper()
	require.NoError(t, s.Transact(t.Context(), store.Request{}, func(tx *store.Tx) error {
		return tx.RecordPresence(fixture.Cluster, store.Presence{Link: link, Cause: store.CauseSilent, LastSeen: fixture.Time})
	}))
}

func diverge(t *testing.T, s storetest.Store, version int32) {
	t.Helper()
	held := store.Holding{Version: version, Hash: "held"}
	asAgent(t, s, func(tx *store.Tx, b *store.Bundle) error {
		if b.Exists {
			return tx.RecordDiverged(b, held)
		}
		_, err := tx.RecordFound(bundle.Header{Cluster: b.Cluster, ID: b.ID, Name: b.Name}, held)
		return err
	})
}

func removeCluster(t *testing.T, s storetest.Store, mode v1alpha1.Removal) error {
	t.Helper()
	_, err := s.DeleteCluster(t.Context(), storetest.Admin, fixture.Cluster, mode, store.Preconditions{})
	return err
}

func TestASilentClusterNeverLooksHealthyToAReadOrAWatch(t *testing.T) {
	s := storetest.New(t)
	s.Put("other", "", "1")
	s.Put("shop", "", "1")
	setLink(t, s, store.Online)
	asAgent(t, s, func(tx *store.Tx, b *store.Bundle) error {
		status := fixture.Status(bundle.ConditionHealthy, "")
		status.ResourceStatus.Manifests = []workv1.ManifestCondition{{Conditions: status.Conditions}}
		return tx.RecordStatus(b, store.Report{Version: 1, Status: status})
	})
	healthy := get(t, s)
	require.True(t, meta.IsStatusConditionTrue(healthy.Status.Conditions, v1alpha1.BundleReported))

	before, err := s.Head(t.Context())
	require.NoError(t, err)
	setLink(t, s, store.Offline)
	silent := get(t, s)
	assert.NotEqual(t, healthy.ResourceVersion, silent.ResourceVersion)
	for _, conditions := range [][]metav1.Condition{silent.Status.Conditions, silent.Status.ResourceStatus.Manifests[0].Conditions} {
		assert.True(t, meta.IsStatusConditionPresentAndEqual(conditions, bundle.ConditionHealthy, metav1.ConditionUnknown))
	}
	_, err = s.UpdateBundle(t.Context(), storetest.Admin, silent)
	require.NoError(t, err, "its resource version is one that a write takes")

	changes, at, err := s.Changes(t.Context(), store.Query{Kind: store.Bundles}, before)
	require.NoError(t, err)
	require.Len(t, changes, 2)
	assert.Equal(t, silent, changes[1].Object)
	resumed, err := s.SharedChanges(t.Context(), store.Query{Kind: store.Bundles}, at)
	require.NoError(t, err)
	assert.Equal(t, changes, resumed, "a watch may have been cut between the two")

	setLink(t, s, store.Online)
	assert.Equal(t, healthy.Status, get(t, s).Status)
}

func TestOnlyAPersonEndsADivergence(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", fixture.Orphan, "1")
	s.Put("shop", "", "2")
	diverge(t, s, 7)
	s.Put("shop", "", "2")
	assert.Zero(t, s.Due("shop"), "the same spec again is no edit")

	work, err := s.Overrule(t.Context(), storetest.Admin, fixture.Cluster, "shop", store.Preconditions{})
	require.NoError(t, err)
	assert.EqualValues(t, 9, work.Generation)
	assert.EqualValues(t, 8, s.Due("shop"), "the version that orphans still goes first")
	_, err = s.Overrule(t.Context(), storetest.Admin, fixture.Cluster, "shop", store.Preconditions{})
	assert.True(t, apierrors.IsConflict(err), err)

	diverge(t, s, 1<<31-1)
	_, err = s.Overrule(t.Context(), storetest.Admin, fixture.Cluster, "shop", store.Preconditions{})
	assert.ErrorContains(t, err, "used up the versions")
}

func TestALabelDoesNotTakeBackTheDeleteOfADivergedBundle(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", "", "1")
	s.Delete("shop")
	diverge(t, s, 7)
	labelled := get(t, s)
	labelled.Labels = map[string]string{"team": "web"}
	work, err := s.UpdateBundle(t.Context(), store.Request{Patch: true}, labelled)
	require.NoError(t, err)
	assert.NotNil(t, work.DeletionTimestamp)
	assert.Zero(t, s.Due("shop"))
}

func TestADetachOrphansFirstAndCannotBecomeAWipe(t *testing.T) {
	s := storetest.New(t)
	var deleted []string
	s.OnCluster(func(name string) { deleted = append(deleted, name) }, store.ClusterDeleted)
	s.Put("shop", "", "1")
	require.NoError(t, removeCluster(t, s, v1alpha1.Detach))
	spec, _, err := s.DueSpec(t.Context(), fixture.Cluster, "shop")
	require.NoError(t, err)
	assert.Equal(t, workv1.DeletePropagationPolicyTypeOrphan, spec.Work.DeleteOption.PropagationPolicy)

	require.NoError(t, removeCluster(t, s, v1alpha1.Detach))
	require.ErrorContains(t, removeCluster(t, s, v1alpha1.Wipe), "cannot be taken back")
	require.ErrorContains(t, removeCluster(t, s, "wipe"), "choose Wipe")
	_, err = s.CreateBundle(t.Context(), storetest.Admin, fixture.ManifestWork(fixture.Cluster, "new", spec.Work))
	require.ErrorContains(t, err, "is being removed")

	assert.Empty(t, deleted)
	asAgent(t, s, finishDelete)
	assert.Equal(t, []string{fixture.Cluster}, deleted)
}

func TestADetachDoesNotRevertADivergedBundle(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", "", "1")
	diverge(t, s, 5)
	require.ErrorContains(t, removeCluster(t, s, v1alpha1.Detach), "has diverged")
	require.NoError(t, removeCluster(t, s, v1alpha1.Forget))
	assert.Zero(t, s.Due("shop"))
}

func TestAVersionThatNeverArrivedDoesNotHoldUpItsCure(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", fixture.Orphan, "large")
	require.NoError(t, s.RecordObstacle(t.Context(), storetest.Admin, fixture.Cluster, "shop", 1, "too large"))
	assert.Equal(t, "too large", meta.FindStatusCondition(get(t, s).Status.Conditions, workv1.WorkApplied).Message)
	s.Put("shop", "", "small")
	assert.EqualValues(t, 2, s.Due("shop"))
	assert.Empty(t, get(t, s).Status.Conditions)
}
