package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/hub/history"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/test/fixture"
)

const (
	merge     = types.MergePatchType
	strategic = types.StrategicMergePatchType
	jsonPatch = types.JSONPatchType
	apply     = types.ApplyYAMLPatchType

	workType = `"apiVersion": "work.open-cluster-management.io/v1", "kind": "ManifestWork"`
)

// patch is of the bundle "shop". A manager that ends in "!" uses force.
func (h hub) patch(patchType types.PatchType, manager, body string) error {
	options := metav1.PatchOptions{FieldManager: strings.TrimSuffix(manager, "!")}
	if strings.HasSuffix(manager, "!") {
		options.Force = new(true)
	}
	_, err := h.client(works, fixture.Cluster).Patch(h.t.Context(), "shop", patchType, []byte(body), options)
	return err
}

func (h hub) shop() *workv1.ManifestWork {
	h.t.Helper()
	work, err := h.GetBundle(h.t.Context(), fixture.Cluster, "shop")
	require.NoError(h.t, err)
	return work
}

// report stores a status of the first bundle.
func (h hub) report(number int) error {
	return h.Transact(h.t.Context(), store.Request{Actor: "agent"}, func(tx *store.Tx) error {
		all, err := tx.Bundles(fixture.Cluster)
		if err != nil {
			return err
		}
		return tx.RecordStatus(all[0], store.Report{Version: 1, Hash: strconv.Itoa(number), Status: fixture.Status("Applied", strconv.Itoa(number))})
	})
}

func shopWith(manifest string) string {
	return fmt.Sprintf(`{%s, "metadata": {"name": "shop"}, "spec": {"workload": {"manifests": [%s]}}}`, workType, manifest)
}

func TestEveryKindOfPatchKeepsEachDigitAndNullOfAManifest(t *testing.T) {
	const manifest = `{"apiVersion":"example.com/v1","kind":"Counter","metadata":{"name":"a"},"spec":{"gone":null,"huge":123456789012345678901234567890,"max":9223372036854775807,"one":1.0}}`
	for patchType, patches := range map[types.PatchType][2]string{
		merge:     {shopWith(manifest), `{"metadata": {"labels": {"team": "web"}}}`},
		strategic: {shopWith(manifest), `{"metadata": {"labels": {"team": "web"}}}`},
		apply:     {shopWith(manifest), "{" + workType + `, "metadata": {"name": "shop", "labels": {"team": "web"}}}`},
		jsonPatch: {
			`[{"op": "replace", "path": "/spec/workload/manifests/0", "value": ` + manifest + `}]`,
			`[{"op": "add", "path": "/metadata/labels", "value": {"team": "web"}}]`,
		},
	} {
		t.Run(string(patchType), func(t *testing.T) {
			h := start(t)
			h.Put("shop", "", "1")
			manager := "author"
			if patchType == apply {
				manager += "!"
			}
			require.NoError(t, h.patch(patchType, manager, patches[0]))
			require.NoError(t, h.patch(patchType, "labeller", patches[1]))
			work := h.shop()
			assert.Equal(t, manifest, string(work.Spec.Workload.Manifests[0].Raw)) //nolint:testifylint // JSONEq rounds numbers.
			assert.Equal(t, map[string]string{"team": "web"}, work.Labels)
			assert.EqualValues(t, 2, work.Generation)
		})
	}
}

func TestARefusedPatchSaysWhyAndStoresNothing(t *testing.T) {
	h := start(t)
	h.Put("shop", "", "1")
	before := h.Events()
	doubling := `[{"op": "add", "path": "/a", "value": ["` + strings.Repeat("x", 1<<20) + `"]}` + strings.Repeat(`, {"op": "copy", "from": "/a", "path": "/a/-"}`, 40) + "]"
	for _, tc := range []struct {
		patchType     types.PatchType
		body, message string
		code          int32
	}{
		{merge, `{"spec": {"workloads": {}}}`, `unknown field "spec.workloads"`, 400},
		{merge, `{"spec": {}, "spec": {}}`, `duplicate field "spec"`, 400},
		{merge, `{"spec": {"workload": {"manifests": []}}}`, "at least one manifest", 422},
		{merge, `{"spec": null}`, "at least one manifest", 422},
		{merge, `{"metadata": {"name": "other"}}`, `metadata.name is "other"`, 400},
		{merge, `{"metadata": {"resourceVersion": "1", "labels": {"a": "b"}}}`, "has been modified", 409},
		{merge, `{"metadata": {"uid": "other"}}`, "its UID is", 409},
		{merge, `{"metadata": {"labels": {"a": "<b>\u001b"}}}`, "metadata.labels", 422},
		{merge, `[]`, "cannot read the body", 400},
		{merge, `null`, `metadata.name is ""`, 400},
		{merge, strings.Repeat(`{"a":`, 100) + "1" + strings.Repeat("}", 100), "64 levels", 400},
		{strategic, `{"spec": {"$patch": "delete"}}`, `unknown field "spec.$patch"`, 400},
		{jsonPatch, `{}`, "cannot read the body", 400},
		{jsonPatch, `[{"op": "test", "path": "/metadata/generation", "value": 7}]`, "does not apply", 422},
		{jsonPatch, `[{"op": "add", "path": "/spec/workloads", "value": 1}]`, `unknown field "spec.workloads"`, 400},
		{jsonPatch, `[{"op": "replace", "path": "/metadata/resourceVersion", "value": "1"}]`, "has been modified", 409},
		{jsonPatch, `[{"op": "remove", "path": "` + strings.Repeat("/a", 100) + `"}]`, "64 levels", 400},
		{jsonPatch, "[" + strings.Repeat(`{"op": "remove", "path": "/a"},`, 10_000) + `{"op": "remove", "path": "/a"}]`, "10000 operations", 413},
		{jsonPatch, `[{"op": "copy", "from": "/spec/nope", "path": "/spec/workload/manifests/0/data"}]`, "does not apply", 422},
		{jsonPatch, `[{"op": "replace", "path": "/spec/workload/manifests/0/date", "value": 1}]`, "does not apply", 422},
		{jsonPatch, `[{"op": "add", "path": "/a", "value": [null, {}]}, {"op": "test", "path": "/a", "value": [null, null]}]`, "does not apply", 422},
		{jsonPatch, `[{"op": "add", "path": "/a", "value": [{}, null]}, {"op": "test", "path": "/a", "value": [null, {}]}]`, "does not apply", 422},
		{jsonPatch, doubling, "exceeding the limit", 422},
		{apply, `{"metadata": {"name": "shop"}}`, "needs apiVersion", 400},
		{apply, "{" + workType + `, "metadata": {"name": "shop"}, "spec": {"workloads": {}}}`, `unknown field "spec.workloads"`, 400},
		{apply, "{" + workType + `, "metadata": {"name": "shop", "resourceVersion": "1"}}`, "has been modified", 409},
		{apply, "{" + workType + `, "metadata": {"name": "shop", "managedFields": [{}]}}`, "managedFields must be nil", 400},
		{apply, work("shop", "", fixture.ConfigMap("shop", "a", "2")), `conflict with "before-first-apply"`, 409},
		{apply, shopWith(""), `conflict with "before-first-apply"`, 409},
		{apply, "a: [", "body:1: not valid YAML", 400},
		{apply, "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 1000) + "]", "aliases may add 16 MiB", 400},
		{apply, "# Nothing.", "must hold one object, not 0", 400},
	} {
		var status *apierrors.StatusError
		require.ErrorAs(t, h.patch(tc.patchType, "tester", tc.body), &status, tc.message)
		assert.Equal(t, tc.code, status.ErrStatus.Code, tc.message)
		assert.Contains(t, status.Error(), tc.message)
	}
	require.ErrorContains(t, h.patch(apply, "", work("shop", "", settings)), "needs the parameter fieldManager")
	assert.Equal(t, before, h.Events())
}

func TestAServerSideApplyOwnsItsFields(t *testing.T) {
	h := start(t)
	// The rule has none of its defaults, and the status and the finalizer are as in a file from OCM.
	file := func(labels, value string) string {
		return fmt.Sprintf(`
apiVersion: work.open-cluster-management.io/v1
kind: ManifestWork
metadata: {name: shop, labels: {%s}, finalizers: [%s]}
spec:
  workload: {manifests: [%s]}
  deleteOption: {}
  manifestConfigs: [{resourceIdentifier: {resource: configmaps, name: a}, updateStrategy: {serverSideApply: {}}}]
status: {conditions: []}`, labels, workv1.ManifestWorkFinalizer, fixture.ConfigMap("shop", "a", value))
	}
	require.NoError(t, h.patch(apply, "ann", file("team: web", "1")))
	created := h.Events()
	require.NoError(t, h.patch(apply, "ann", file("team: web", "1")))
	assert.Equal(t, created, h.Events(), "to apply it again is no event")

	require.NoError(t, h.patch(apply, "ben", file("", "1")), "equal values are shared")
	timeline, err := history.Read(t.Context(), h.Store.Store, history.Query{Scope: store.Scope{Cluster: fixture.Cluster, Bundle: "shop"}, Limit: 1})
	require.NoError(t, err)
	assert.Contains(t, timeline.Items[0].Message, "managers of its fields changed")

	err = h.patch(apply, "ben", file("", "2"))
	assert.True(t, apierrors.IsConflict(err), err)
	require.ErrorContains(t, err, `conflict with "ann": .spec.workload.manifests`)
	require.NoError(t, h.patch(apply, "ben!", file("", "2")))
	require.NoError(t, h.patch(merge, "cem", `{"metadata": {"labels": {"tier": "1"}}}`))
	require.ErrorContains(t, h.patch(apply, "ann", file(`tier: "2"`, "2")), `conflict with "cem"`)

	require.NoError(t, h.patch(apply, "ann", file("", "2")))
	assert.Equal(t, map[string]string{"tier": "1"}, h.shop().Labels, "only the label that its owner dropped is gone")
	assert.EqualValues(t, 2, h.shop().Generation)
	owners, err := json.Marshal(h.shop().ManagedFields)
	require.NoError(t, err)
	assert.NotRegexp(t, "f:status|f:finalizers", string(owners))
}

func TestAnUpdateOwnsTheManifestsOnlyIfItChangesThem(t *testing.T) {
	h := start(t)
	const manifest = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}`
	const reordered = `{"metadata": {"name": "a"}, "kind": "Namespace", "apiVersion": "v1"}`
	require.NoError(t, h.patch(apply, "ann", shopWith(manifest)))
	require.NoError(t, h.patch(merge, "ben", shopWith(reordered)))
	require.NoError(t, h.patch(apply, "ann", work("shop", "", settings)))
	require.NoError(t, h.patch(merge, "ben", shopWith(reordered)))
	require.ErrorContains(t, h.patch(apply, "ann", work("shop", "", settings)), `conflict with "ben"`)
}

func TestToWriteWhatIsStoredIsNoEvent(t *testing.T) {
	h := start(t)
	h.Put("old", fixture.ServerSide(""), "1") // It has no owners, like a bundle of an earlier release.
	h.send(pki.Admin, http.MethodPost, edge1Works+"?fieldManager=ann", work("new", fixture.ServerSide(""), settings))
	before := h.Events()
	for _, name := range []string{"old", "new"} {
		code, message, _ := h.send(pki.Admin, http.MethodPut, edge1Works+"/"+name+"?fieldManager=ben", work(name, fixture.ServerSide(""), settings))
		assert.Equal(t, http.StatusOK, code, message)
	}
	assert.Equal(t, before, h.Events())
}

func TestConcurrentPatchesAllLandWhileStatusesArrive(t *testing.T) {
	h := start(t)
	require.NoError(t, h.patch(apply, "ann", work("shop", "", settings)))
	const writers = 24
	var g errgroup.Group
	for i := range writers {
		g.Go(func() error { return h.patch(merge, "ben", fmt.Sprintf(`{"metadata": {"labels": {"l%d": "x"}}}`, i)) })
		g.Go(func() error { return h.report(i) })
	}
	require.NoError(t, g.Wait())
	assert.Len(t, h.shop().Labels, writers)
}

func TestALargeBundleFitsAClientSideApply(t *testing.T) {
	h := start(t)
	h.Put("shop", "", "1")
	annotate := func(key string) error {
		return h.patch(merge, "kubectl", fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, key, strings.Repeat("x", 1<<20)))
	}
	require.NoError(t, annotate("kubectl.kubernetes.io/last-applied-configuration"))
	require.ErrorContains(t, annotate("note"), "metadata.annotations: Too long")
}

func TestACreateMakesUpANameFromItsPrefix(t *testing.T) {
	h := start(t)
	o := fixture.Object(work("", "", settings))
	o.SetGenerateName("job-")
	created, err := h.client(works, fixture.Cluster).Create(t.Context(), o, metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Regexp(t, `^job-\w{5}$`, created.GetName())
}
