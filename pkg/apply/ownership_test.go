package apply_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestTheRecordOwnsPrunesAndGoesLast(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		b.mustApply(options, b.ConfigMap("a", "1"), b.ConfigMap("b", "1"))
		b.mustApply(options, b.ConfigMap("a", "1"))
		assert.Equal(t, map[string]string{"a": "1"}, b.Values())

		object, record := b.Get(testenv.ConfigMaps, "a"), b.Get(testenv.Records, b.recordName())
		require.Len(t, object.GetOwnerReferences(), 1)
		assert.Equal(t, record.GetUID(), object.GetOwnerReferences()[0].UID)
		assert.Equal(t, []any{map[string]any{
			"group": "", "version": "v1", "resource": "configmaps", "namespace": b.Name, "name": "a", "uid": string(object.GetUID()),
		}}, b.Field(testenv.Records, b.recordName(), "status.appliedResources"))

		for range 2 {
			assert.Empty(t, b.delete().Terminating)
			assert.Empty(t, b.Values())
			assert.Nil(t, b.Get(testenv.Records, b.recordName()))
		}
	})
}

func TestASharedObjectGoesWithItsLastOwner(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, first *testBundle, options string) {
		second := first.bundle("second")
		first.mustApply(options, first.ConfigMap("a", "1"))
		second.mustApply(options, first.ConfigMap("a", "1"))
		first.delete()
		assert.Len(t, first.Get(testenv.ConfigMaps, "a").GetOwnerReferences(), 1)
		second.delete()
		assert.Empty(t, first.Values())
	})
}

func TestOrphansStayWithoutAnOwner(t *testing.T) {
	selective := fixture.OrphanOnly("resource: configmaps, namespace: NAMESPACE, name: a")
	for name, tc := range map[string]struct {
		options string
		left    map[string]string
	}{
		"all":       {fixture.Orphan, map[string]string{"a": "1", "b": "1"}},
		"one":       {selective, map[string]string{"a": "1"}},
		"read only": {fixture.ReadOnly, map[string]string{"a": "1", "b": "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newSpoke(t).bundle("shop")
			b.mustApply("", b.ConfigMap("a", "1"), b.ConfigMap("b", "1"))
			b.mustApply(strings.ReplaceAll(tc.options, "NAMESPACE", b.Name), b.ConfigMap("a", "1"), b.ConfigMap("b", "1"))
			b.delete()
			assert.Equal(t, tc.left, b.Values())
			assert.Empty(t, b.Get(testenv.ConfigMaps, "a").GetOwnerReferences())
		})
	}
}

func TestDisownStandsInForASkippedVersion(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"))
	require.NoError(t, b.engine.Disown(t.Context(), fixture.Spec("shop", 2, fixture.Work(fixture.Orphan))))
	b.mustApply("", b.ConfigMap("b", "1"))
	assert.Equal(t, map[string]string{"a": "1", "b": "1"}, b.Values())
}

func TestAnotherObjectUnderOurNameIsNotDeleted(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "ours"))
	b.Delete(testenv.ConfigMaps, "a")
	b.Create(testenv.ConfigMaps, b.ConfigMap("a", "theirs"))
	b.delete()
	assert.Equal(t, map[string]string{"a": "theirs"}, b.Values())
}

func TestATypoInAKindOrANamespacePrunesNothing(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"), b.ConfigMap("dropped", "1"), `{apiVersion: v1, kind: Namespace, metadata: {name: `+b.Name+`}}`)
	for _, typo := range []string{strings.Replace(b.ConfigMap("a", "2"), "ConfigMap", "Configmap", 1), fixture.ConfigMap("tpyo", "a", "2")} {
		require.Error(t, b.apply("", typo).Outcomes[0].Err)
		require.Nil(t, b.Get(testenv.Namespaces, b.Name).GetDeletionTimestamp())
		assert.Equal(t, map[string]string{"a": "1"}, b.Values())
	}
	b.mustApply("", fixture.ConfigMap("default", b.Name, "moved"))
	assert.Empty(t, b.Values())
	assert.NotNil(t, b.Get(testenv.Namespaces, b.Name).GetDeletionTimestamp())
}

func TestANamespaceStaysForWhatStaysInIt(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	namespace := func(name string) string { return `{apiVersion: v1, kind: Namespace, metadata: {name: ` + name + `}}` }
	requireLeft := func(name string) {
		t.Helper()
		require.Nil(t, b.Get(testenv.Namespaces, name).GetDeletionTimestamp())
		require.Empty(t, b.Get(testenv.Namespaces, name).GetOwnerReferences())
	}
	b.mustApply("", namespace(b.Name), b.ConfigMap("a", "1"))
	b.mustApply("", b.ConfigMap("a", "1"))
	requireLeft(b.Name)

	b.mustApply(fixture.OrphanOnly("resource: configmaps, name: a, namespace: "+b.Name), namespace(b.Name), namespace("default"), b.ConfigMap("a", "1"))
	assert.Empty(t, b.delete().Terminating)
	requireLeft(b.Name)
	requireLeft("default")
}

func TestAnObjectOnItsWayOutIsNotApplied(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		b.mustApply(options, b.ConfigMap("a", "1"))
		b.Patch(testenv.ConfigMaps, "a", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
		b.Delete(testenv.ConfigMaps, "a")
		result := b.again()
		require.ErrorContains(t, result.Outcomes[0].Err, "is being deleted")
		assert.Len(t, result.Terminating, 1)

		b.Patch(testenv.ConfigMaps, "a", `{"metadata": {"finalizers": null}}`)
		assert.Equal(t, apply.Created, b.again().Outcomes[0].Action)
	})
}

// intercepted returns the bundle with an engine whose configuration is changed.
func (b *testBundle) intercepted(change func(*rest.Config)) *testBundle {
	config := rest.CopyConfig(b.User.Config)
	change(config)
	client, err := kube.NewClient(config)
	require.NoError(b.t, err)
	b.engine = apply.New(apply.Config{Client: client, Hub: b.Name})
	return b
}

func TestAManifestThatMayNotBeReadCanBeDropped(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	const rbac = "{apiVersion: rbac.authorization.k8s.io/v1, "
	b.bundle("rights").mustApply("",
		rbac+`kind: ClusterRole, metadata: {name: `+b.Name+`}, rules: [{apiGroups: ["*"], verbs: ["*"], resources: [configmaps, appliedmanifestworks, appliedmanifestworks/status]}]}`,
		rbac+`kind: ClusterRoleBinding, metadata: {name: `+b.Name+`}, subjects: [{kind: User, name: `+b.Name+`-limited}], roleRef: {kind: ClusterRole, name: `+b.Name+`}}`)
	b.intercepted(func(config *rest.Config) { config.Impersonate.UserName = b.Name + "-limited" })
	testenv.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, b.engine.Prepare(t.Context())) })

	outcomes := b.apply("", b.ConfigMap("a", "1"), `{apiVersion: v1, kind: Secret, metadata: {name: a}}`).Outcomes
	require.ErrorContains(t, outcomes[1].Err, "forbidden")
	b.mustApply("", b.ConfigMap("a", "2"))
	b.delete()
	assert.Empty(t, b.Values())
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// crashAfter gives the bundle an engine that dies once the server has taken n of its writes.
func (b *testBundle) crashAfter(n int) (crashed *bool) {
	crashed = new(false)
	b.intercepted(func(config *rest.Config) {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				if *crashed {
					return nil, io.ErrClosedPipe
				}
				answer, err := next.RoundTrip(r)
				if r.Method != http.MethodGet {
					n--
				}
				if *crashed = n == 0; *crashed && err == nil {
					return nil, errors.Join(io.ErrClosedPipe, answer.Body.Close())
				}
				return answer, err
			})
		})
	})
	return crashed
}

func TestACrashAfterAnyWriteLeavesNoOrphan(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		frozen := func(value string) string {
			return b.Manifest("v1 ConfigMap", `frozen, annotations: {spokewire.io/recreate: "true"}`, "immutable: true, data: {value: "+value+"}")
		}
		for n, crashed := 1, true; crashed; n++ {
			b.mustApply(options, b.ConfigMap("deleted", "1"), b.ConfigMap("pruned", "1"), frozen("one"))
			b.Delete(testenv.ConfigMaps, "deleted")

			// One object is new, one is created again, one is replaced and one is pruned.
			didCrash := b.crashAfter(n)
			next := fixture.Spec("shop", b.spec.Version+1, fixture.Work(options, b.ConfigMap("new", "1"), b.ConfigMap("deleted", "1"), frozen("two")))
			_, _ = b.engine.Apply(t.Context(), next, apply.Memory{})
			crashed = *didCrash
			require.True(t, crashed || n > 8, "only %d writes", n)

			b.intercepted(func(*rest.Config) {}).delete()
			require.Empty(t, b.Values(), "after write %d", n)
		}
	})
}

func TestAnObjectThatAnotherBundleOrphansIsNotDeleted(t *testing.T) {
	s := newSpoke(t)
	owner := s.bundle("owner")
	owner.mustApply("", s.ConfigMap("a", "1"))
	s.bundle("keeper").mustApply(fixture.Orphan, s.ConfigMap("a", "1"))
	owner.delete()
	assert.Empty(t, s.Get(testenv.ConfigMaps, "a").GetOwnerReferences())
}

func TestABundleThatLeavesASharedObjectLeavesNoManagerBehind(t *testing.T) {
	s := newSpoke(t)
	staying, leaving := s.bundle("staying"), s.bundle("leaving")
	staying.mustApply(fixture.ServerSide(""), s.ConfigMap("a", "1"))
	leaving.mustApply(fixture.ServerSide("fieldManager: work-agent-b"), s.ConfigMap("a", "1"))
	leaving.mustApply("", s.ConfigMap("b", "1"))
	staying.mustApply(fixture.ServerSide(""), s.ConfigMap("a", "2"))
}

func TestOrphaningHoldsThoughTheApplyFailsAndCanBeWithdrawn(t *testing.T) {
	b, options := newSpoke(t).bundle("shop"), fixture.ServerSide("")
	b.mustApply(options, b.ConfigMap("a", "1"), b.ConfigMap("b", "1"))
	b.Patch(testenv.ConfigMaps, "a", `data: {value: theirs}`)
	require.Error(t, b.fails(options+"\n"+fixture.Orphan, b.ConfigMap("a", "2")))
	assert.Equal(t, map[string]string{"a": "theirs", "b": "1"}, b.Values())
	assert.Empty(t, b.Get(testenv.ConfigMaps, "a").GetOwnerReferences())

	b.mustApply(options, b.ConfigMap("a", "theirs"))
	b.delete()
	assert.Equal(t, map[string]string{"b": "1"}, b.Values())
}

func TestAnObjectInTwoAPIGroupsIsOneObject(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	const both = `eventTime: "2026-03-01T12:00:00.000000Z", action: a, reason: a, type: Normal, reportingInstance: a, `
	about := "{namespace: " + b.Name + "}"
	b.mustApply("", b.Manifest("v1 Event", "a", both+"reportingComponent: example.com/a, involvedObject: "+about))
	b.mustApply("", b.Manifest("events.k8s.io/v1 Event", "a", both+"reportingController: example.com/a, regarding: "+about))
	b.mustRest()
}

func TestAManifestThatCannotBeReadPrunesNothing(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"))
	err := b.fails("", `{apiVersion: v1, kind: ConfigMap}`, b.ConfigMap("b", "1"))
	require.ErrorContains(t, err, "metadata.name")
	assert.False(t, apply.Retryable(err))
	assert.Equal(t, map[string]string{"a": "1", "b": "1"}, b.Values())
}

func TestARecordThatSomeoneDeletesReleasesItsObjects(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"))
	before := b.Get(testenv.ConfigMaps, "a")
	b.Delete(testenv.Records, b.recordName())
	assert.Equal(t, apply.Created, b.again().Outcomes[0].Action)
	assert.NotEqual(t, before.GetOwnerReferences(), b.Get(testenv.ConfigMaps, "a").GetOwnerReferences())
	b.mustRest()
}

func TestADeleteWaitsForFinalizers(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"))
	b.Patch(testenv.ConfigMaps, "a", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	require.Len(t, b.delete().Terminating, 1)
	assert.NotNil(t, b.Get(testenv.Records, b.recordName()))

	b.Patch(testenv.ConfigMaps, "a", `{"metadata": {"finalizers": null}}`)
	assert.Empty(t, b.delete().Terminating)
	assert.Nil(t, b.Get(testenv.Records, b.recordName()))
}

func TestASecondClaimantToANameIsRefused(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"))
	rival := fixture.Spec("shop", 9, fixture.Work("", b.ConfigMap("b", "1")))
	rival.Source = "other"
	_, err := b.engine.Apply(t.Context(), rival, apply.Memory{})
	require.ErrorContains(t, err, `taken on this cluster by bundle `+b.spec.ID+` of source "hub"`)
	_, err = b.engine.Delete(t.Context(), rival)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": "1"}, b.Values())
}

func TestAStockAgentsRecordIsTakenOverWithoutTouchingItsObjects(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	record := b.Create(testenv.Records, `{apiVersion: work.open-cluster-management.io/v1, kind: AppliedManifestWork,
		metadata: {name: `+b.recordName()+`}, spec: {hubHash: a, agentID: a, manifestWorkName: shop}}`)
	b.Create(testenv.ConfigMaps, b.ConfigMap("a", "1"))
	b.Patch(testenv.ConfigMaps, "a", fmt.Sprintf(`{"metadata": {"ownerReferences": [{"apiVersion": %q, "kind": %q, "name": %q, "uid": %q}]}}`,
		record.GetAPIVersion(), record.GetKind(), record.GetName(), record.GetUID()))

	b.mustApply("", b.ConfigMap("a", "1"))
	assert.NotContains(t, strings.Join(b.Writes(), "\n"), "configmaps")
	b.delete()
	assert.Empty(t, b.Values())
}
