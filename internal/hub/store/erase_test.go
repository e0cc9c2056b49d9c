package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/hub/history"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/test/fixture"
)

const mark = "ERASED-BY-THE-HUB-"

var shopDB = v1alpha1.Erase{Namespace: "shop", Name: "db"}

func newKeeper(t *testing.T) keeper { return keeper{storetest.New(t), t} }

// erase checks that a dry run says the same, and returns a line for each thing that was erased or kept.
func (k keeper) erase(want v1alpha1.Erase) (lines []string) {
	k.t.Helper()
	events, blobs := k.Events(), k.blobs()
	planned, err := k.Erase(k.t.Context(), store.Request{DryRun: true}, want)
	require.NoError(k.t, err)
	require.Equal(k.t, []any{events, blobs}, []any{k.Events(), k.blobs()})
	result, err := k.Erase(k.t.Context(), storetest.Admin, want)
	require.NoError(k.t, err)
	planned.Sequence = result.Sequence
	require.Equal(k.t, planned, result)
	require.Equal(k.t, len(result.Erased) > 0, len(k.Events()) > len(events))
	require.Equal(k.t, events, k.Events()[:len(events)], "no event changes")
	requireRebuilds(k.t, k.Store)

	for _, o := range result.Erased {
		lines = append(lines, fmt.Sprintf("%s: %v, %d values, %d copies, %d statuses", o.Object, o.Versions, o.Values, o.LastApplied, o.Statuses))
	}
	for _, kept := range result.Kept {
		lines = append(lines, "kept "+kept.Object+": "+kept.Reason)
	}
	return lines
}

// holds reports whether someone with the key would find a word in the blobs.
func (k keeper) holds(word string) bool {
	return slices.ContainsFunc(k.blobs(), func(b eventlog.Blob) bool { return has(k.decrypted(b), word) })
}

// past returns all that reads show of what has happened.
func (k keeper) past() string {
	k.t.Helper()
	ctx, all := k.t.Context(), &bytes.Buffer{}
	add := func(value any, err error) {
		require.NoError(k.t, err)
		all.WriteString(asText(value, nil))
	}
	require.NoError(k.t, history.Export(ctx, k.Store.Store, history.Query{ShowSecrets: true}, all))
	add(history.Read(ctx, k.Store.Store, history.Query{Scope: store.Scope{Cluster: "edge1"}, ShowSecrets: true}))
	for _, e := range k.Events() {
		works, _, err := k.BundlesAt(ctx, store.Query{Kind: store.Bundles}, store.Point{Seq: e.Seq})
		add(works, err)
		for _, kind := range []store.Kind{store.Bundles, store.Clusters, store.Sets} {
			changes, _, err := k.Changes(ctx, store.Query{Kind: kind}, e.Seq)
			add(changes, err)
		}
	}
	return all.String()
}

func TestAnErasureTakesEveryOldValueAndLeavesAWorkingLog(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		db, ctx := open(t, format5(t)), t.Context()
		k := keeper{storetest.On(t, db.Log), t}
		old := slices.DeleteFunc(k.blobs(), func(b eventlog.Blob) bool { return !has(k.decrypted(b), "hunter2-old-") })
		inFiles := func() int {
			files := db.files()
			return len(slices.DeleteFunc(slices.Clone(old), func(b eventlog.Blob) bool { return !strings.Contains(files, string(b.Data[len(b.Data)-20:])) }))
		}
		require.NotZero(t, inFiles())
		require.True(t, has(k.past(), "hunter2-old-"))

		assert.Equal(t, []string{
			"bundle edge1/gone: [1], 0 values, 1 copies, 2 statuses",
			"bundle edge1/keys: [1], 0 values, 0 copies, 0 statuses",
			"bundle edge1/shop: [1], 0 values, 1 copies, 1 statuses",
			"cluster edge1: [], 1 values, 1 copies, 0 statuses",
			"set keys: [1], 0 values, 1 copies, 0 statuses",
			"kept bundle edge1/shop: version 2 is the current one", // The user's name, which "gone" had too.
		}, k.erase(shopDB))
		assert.False(t, k.holds("hunter2-old-"))
		assert.Zero(t, inFiles(), "the key would still open these")
		k.requireSealed(db, "hunter2-new-")
		past := k.past()
		assert.False(t, has(past, "hunter2-old-"))
		assert.Contains(t, past, mark)
		assert.Empty(t, k.erase(shopDB), "a second erasure has nothing to do")

		first := asText(k.GetVersion(ctx, "edge1", "shop", 1, false))
		assert.Contains(t, first, `"password":"`+mark)
		assert.Contains(t, first, encoded("untouched"))
		assert.Regexp(t, `"a":"\w+=*".*"value":"3"`, asText(k.GetVersion(ctx, "edge1", "keys", 1, false)))
		const entry = `"type":"erase","[^{]*actor":"admin","message":"old values of Secret shop/db were erased`
		assert.Regexp(t, `\.data\.password \\"`+mark+`\w+\\" -\\u003e \\"REDACTED.*`+entry,
			asText(history.Read(ctx, k.Store.Store, history.Query{Scope: store.Scope{Cluster: "edge1", Bundle: "shop"}})))
		assert.Regexp(t, entry, asText(history.OfSet(ctx, k.Store.Store, "keys", 0)))

		_, undoErr := k.Undo(ctx, storetest.Admin, "keys", 0)
		_, rollbackErr := k.Rollback(ctx, storetest.Admin, "edge1", "shop", 0)
		_, revivalErr := k.Rollback(ctx, storetest.Admin, "edge1", "gone", 0)
		for _, err := range []error{undoErr, rollbackErr, revivalErr} {
			assert.True(t, apierrors.IsConflict(err))
			require.ErrorContains(t, err, `1 has lost the values of a Secret to "hub log erase"`)
		}

		k.putEverywhere("hunter2-old-")
		k.requireSealed(db, "hunter2-old-")
	})
}

func TestWhatWasReadFromAnErasedVersionCannotBeApplied(t *testing.T) {
	k, ctx := newKeeper(t), t.Context()
	k.putEverywhere("hunter2-old-")
	k.putCluster("edge1", "{password: replaced}")
	k.rollOut()
	k.putWork("edge1", "", secret("db", "replaced"))
	k.erase(shopDB)
	for _, name := range []string{"shop", "keys"} { // In the second, the mark is in base64.
		erased, err := k.GetVersion(ctx, "edge1", name, 1, false)
		require.NoError(t, err)
		_, err = k.CreateBundle(ctx, storetest.Admin, fixture.ManifestWork("edge1", "copy", erased.Spec))
		require.ErrorContains(t, err, "spec.workload.manifests[0]: Invalid value: has the mark")
	}
	_, err := k.CreateSet(ctx, storetest.Admin, fixture.Set("template: {defaults: {a: "+mark+"01234567}}", fixture.Work("", secret("db", "a"))))
	require.ErrorContains(t, err, "spec.template.defaults[a]: Invalid value: has the mark")
	k.putCluster("edge1", "{password: "+mark+"01234567}")
	roll, err := k.ReadRoll(ctx, "keys")
	require.NoError(t, err)
	assert.Contains(t, roll.Members[0].Obstacle, "one of the values has the mark")
	assert.False(t, roll.Members[0].Outdated)
}

func TestAValueThatIsStillNeededIsKeptAndNamed(t *testing.T) {
	k := newKeeper(t)
	k.putCluster("edge2", "{}")
	k.putWork("edge1", fixture.Orphan, secret("db", "leaked"))
	k.putWork("edge2", "", secret("db", "leaked"))
	assert.Empty(t, k.erase(shopDB), "nothing has been replaced")

	k.putWork("edge1", "", secret("db", "replaced"))
	assert.Equal(t, []string{
		"bundle edge1/shop: [], 0 values, 1 copies, 0 statuses",
		"kept bundle edge1/shop: version 1 has yet to reach the cluster, before a later one may",
		"kept bundle edge2/shop: version 1 is the current one",
	}, k.erase(shopDB))
	for _, cluster := range []string{"edge1", "edge2"} {
		spec, _, err := k.DueSpec(t.Context(), cluster, "shop")
		assert.Contains(t, asText(spec, err), encoded("leaked"))
	}

	k.asAgent(receive)
	k.putWork("edge2", "", secret("db", "replaced"))
	assert.Equal(t, []string{
		"bundle edge1/shop: [1], 0 values, 0 copies, 0 statuses", // They share the manifest.
		"bundle edge2/shop: [1], 0 values, 1 copies, 0 statuses",
	}, k.erase(v1alpha1.Erase{Namespace: "shop", Name: "db", Cluster: "edge2"}))
	assert.False(t, k.holds("leaked"))
}

func TestASecretWhoseNameHasAPlaceholderIsErasedOnItsClusterOnly(t *testing.T) {
	k := newKeeper(t)
	for _, round := range []string{"old", "new"} {
		k.putCluster("edge1", "{password: first-"+round+"}")
		k.putCluster("edge2", "{password: other-"+round+"}")
		k.putSet("${spokewire:name}-db", "literal", "fallback")
		k.rollOut()
	}
	assert.Equal(t, []string{"bundle edge1/keys: [1], 0 values, 0 copies, 0 statuses", "cluster edge1: [], 1 values, 1 copies, 0 statuses"},
		k.erase(v1alpha1.Erase{Namespace: "shop", Name: "edge1-db"}))
	assert.Equal(t, []bool{false, true}, []bool{k.holds("first-old"), k.holds("other-old")})

	for _, want := range []v1alpha1.Erase{shopDB, {Namespace: "shop", Name: "edge2-db", Cluster: "edge3"}} {
		_, err := k.Erase(t.Context(), storetest.Admin, want)
		require.ErrorContains(t, err, `the log has no Secret "shop/`+want.Name)
	}
}

func TestAStaleAnnotationAndACurrentStatusLoseOnlyAnOldValue(t *testing.T) {
	k, ctx := newKeeper(t), t.Context()
	k.putWork("edge1", "", secret("db", "leaked"))
	patched := get(t, k.Store)
	patched.Spec = fixture.Work("", secret("db", "replaced"))
	k.must(k.UpdateBundle(ctx, storetest.Admin, patched))
	status := quoting("db", "leaked")
	status.ResourceStatus.Manifests = append(status.ResourceStatus.Manifests, quoting("other", "untouched").ResourceStatus.Manifests...)
	k.report(status)

	assert.Equal(t, []string{"bundle edge1/shop: [1], 0 values, 1 copies, 1 statuses"}, k.erase(shopDB))
	assert.False(t, k.holds("leaked"))
	shown := get(t, k.Store)
	assert.Contains(t, shown.Annotations[lastApplied], `"password":"`+mark)
	assert.Regexp(t, mark+".*untouched", asText(shown.Status, nil))

	labelled := shown.DeepCopy()
	labelled.Labels = map[string]string{"team": "web"}
	k.must(k.UpdateBundle(ctx, store.Request{Basis: shown}, labelled))
}

func TestAnErasedVersionIsNotSentToProtectWhatLingers(t *testing.T) {
	k := newKeeper(t)
	k.putWork("edge1", "", secret("db", "first"))
	k.putWork("edge1", fixture.Orphan, secret("db", "leaked"))
	k.Delete("shop")
	k.asAgent(receive)
	k.asAgent(finishDelete)
	k.erase(shopDB)
	k.asAgent(func(tx *store.Tx, b *store.Bundle) error { return tx.RecordLingering(b, 1) })
	assert.Zero(t, k.Due("shop"), "nor is the delete, which would take what was orphaned")
	assert.Contains(t, asText(get(t, k.Store).Status, nil), "UnknownBundle")
}

func TestTheNextStartFinishesAnErasureThatCrashed(t *testing.T) {
	db := inSQLite(t, nil)
	k := keeper{storetest.On(t, db.Log), t}
	k.putEverywhere("hunter2-old-")
	leaked := k.blobs()[slices.IndexFunc(k.blobs(), func(b eventlog.Blob) bool { return has(k.decrypted(b), "hunter2-old-") })].Data[:100]
	k.putEverywhere("hunter2-new-")
	s, err := store.Open(t.Context(), dying{db.Log, new(2)}, storetest.Key, "")
	require.NoError(t, err)
	_, err = s.Erase(t.Context(), storetest.Admin, shopDB)
	require.ErrorContains(t, err, "may still be in its files")
	require.True(t, bytes.Contains([]byte(db.files()), leaked))
	storetest.On(t, db.Log)
	assert.False(t, bytes.Contains([]byte(db.files()), leaked))
}

func TestVerifyFindsABlobThatWasBlankedWithoutAnErasure(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		k := keeper{storetest.On(t, open(t, nil).Log), t}
		k.putEverywhere("hunter2-old-")
		k.putEverywhere("hunter2-new-")
		result, err := k.Erase(t.Context(), storetest.Admin, shopDB)
		require.NoError(t, err)
		blobs := k.blobs()
		remnant := blobs[slices.IndexFunc(blobs, func(b eventlog.Blob) bool { return b.Encoding == "erased" })]
		status := blobs[slices.IndexFunc(blobs, func(b eventlog.Blob) bool {
			return b.Encoding == "jwe" && has(k.decrypted(b), "resourceStatus\":{\"manifests")
		})]
		damage := func() string {
			audit, err := k.Verify(t.Context())
			require.NoError(t, err)
			return fmt.Sprint(audit.Damage.First)
		}
		for _, c := range []struct {
			encoding string
			data     []byte
			want     string
		}{
			{"erased", []byte{}, "is marked as erased, and no erasure has done that"},
			{"erased", status.Data, "is marked as erased, and no erasure has done that"},
			{"erased", remnant.Data, "is marked as erased, and no erasure has done that"},
			{"jwe", []byte{}, "cannot be decrypted"},
			{"jwe", remnant.Data, "fails its hash"},
			{"identity", []byte("{}"), "fails its hash"},
		} {
			tamper(t, k.Store, func(tx eventlog.Tx) error {
				return errors.Join(tx.RemoveBlob(status.Hash), tx.PutBlob(eventlog.Blob{Hash: status.Hash, Encoding: c.encoding, Data: c.data}))
			})
			assert.Regexp(t, `^\[the status of event \d+ \(bundles/edge1/shop\): blob \w+ `+c.want+`\]$`, damage())
		}
		tamper(t, k.Store, func(tx eventlog.Tx) error { return tx.Remove(result.Sequence) })
		assert.Contains(t, damage(), fmt.Sprintf("is erased, and event %d is no erasure", result.Sequence))
	})
}
