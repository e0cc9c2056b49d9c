package apply_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestAnUpdateDropsOurFieldsAndKeepsOthers(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		const manifest = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: a, %s}, data: {%s}}`
		assert.Equal(t, []apply.Action{apply.Created}, b.mustApply(options, fmt.Sprintf(manifest, b.Name, "labels: {ours: a}", "kept: a, dropped: a")))
		b.Patch(testenv.ConfigMaps, "a", `{"metadata": {"labels": {"theirs": "a"}}, "data": {"theirs": "a"}}`)

		assert.Equal(t, []apply.Action{apply.Updated}, b.mustApply(options, fmt.Sprintf(manifest, b.Name, "", "kept: b")))
		assert.Equal(t, map[string]any{"kept": "b", "theirs": "a"}, b.Field(testenv.ConfigMaps, "a", "data"))
		assert.Equal(t, map[string]any{"theirs": "a"}, b.Field(testenv.ConfigMaps, "a", "metadata.labels"))
	})
}

func TestASecondPassWritesNothing(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		b.mustApply(options, b.ConfigMap("a", "1"), fixture.Deployment(b.Name, 1),
			`{apiVersion: v1, kind: Service, metadata: {namespace: `+b.Name+`, name: web}, spec: {type: NodePort, ports: [{port: 80}]}}`,
			`{apiVersion: v1, kind: Secret, metadata: {namespace: `+b.Name+`, name: a}, stringData: {key: value}}`)
		writes := b.Writes()
		require.NotEmpty(t, writes)
		for _, outcome := range b.again().Outcomes {
			assert.Equal(t, apply.Unchanged, outcome.Action, outcome.Meta.Kind)
		}
		assert.Equal(t, writes, b.Writes())
	})
}

func TestAPassPutsBackWhatWasChangedOrDeleted(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"), b.ConfigMap("b", "1"))
	b.Patch(testenv.ConfigMaps, "a", `{"data": {"value": "changed"}}`)
	b.Delete(testenv.ConfigMaps, "b")
	b.again()
	assert.Equal(t, map[string]string{"a": "1", "b": "1"}, b.Values())
}

func TestWhatTheServerAllocatedSurvivesAnUpdate(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		const service = `{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: web}, spec: {type: NodePort, selector: {app: %s}, ports: [{port: 80}]}}`
		b.mustApply(options, fmt.Sprintf(service, b.Name, "a"))
		want := b.Field(testenv.Services, "web", "spec").(map[string]any)
		want["selector"] = map[string]any{"app": "b"}
		b.mustApply(options, fmt.Sprintf(service, b.Name, "b"))
		assert.Equal(t, want, b.Field(testenv.Services, "web", "spec"))
	})
}

func TestAKeyDroppedFromStringDataLeavesTheSecret(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		const secret = `{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: a}, stringData: {%s}}`
		b.mustApply(options, fmt.Sprintf(secret, b.Name, "kept: a, dropped: a"))
		b.mustApply(options, fmt.Sprintf(secret, b.Name, "kept: a"))
		assert.Equal(t, map[string]any{"kept": "YQ=="}, b.Field(testenv.Secrets, "a", "data"))
	})
}

func TestAnExportedObjectCanBeApplied(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		exported, err := b.Create(testenv.ConfigMaps, b.ConfigMap("a", "1")).MarshalJSON()
		require.NoError(t, err)
		b.Delete(testenv.ConfigMaps, "a")
		b.mustApply(options, string(exported))
		assert.Equal(t, map[string]string{"a": "1"}, b.Values())
	})
}

func TestAFailingManifestStopsNoOtherAndQuotesNoSecret(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		const secret = `{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: a}, stringData: {key: hunter2}, %s}`
		b.mustApply(options, fmt.Sprintf(secret, b.Name, ""))
		outcomes := b.apply(options,
			fmt.Sprintf(secret, b.Name, "misspelt: true"),
			`{apiVersion: example.com/v1, kind: Nothing, metadata: {name: a}}`,
			fixture.ConfigMap("no-such-namespace", "a", "1"),
			b.ConfigMap("good", "1"),
		).Outcomes

		require.ErrorContains(t, outcomes[0].Err, "misspelt")
		assert.NotRegexp(t, "hunter2|aHVudGVyMg", outcomes[0].Err.Error())
		require.ErrorIs(t, outcomes[1].Err, kube.ErrNotServed)
		require.ErrorContains(t, outcomes[2].Err, `namespaces "no-such-namespace" not found`)
		assert.Equal(t, map[string]string{"good": "1"}, b.Values())
	})
}

func TestServerSideApplyTakesAFieldOnlyByForce(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.Create(testenv.ConfigMaps, b.ConfigMap("a", "theirs"))
	err := b.apply(strategy("type: ServerSideApply"), b.ConfigMap("a", "ours")).Outcomes[0].Err
	require.ErrorContains(t, err, `"admin"`)
	require.ErrorContains(t, err, ".data.value")

	// What the bundle never wrote does not go with it.
	b.delete()
	assert.Equal(t, map[string]string{"a": "theirs"}, b.Values())

	b.mustApply(strategy("type: ServerSideApply, serverSideApply: {force: true}"), b.ConfigMap("a", "ours"))
	assert.Equal(t, map[string]string{"a": "ours"}, b.Values())
}

func TestCreateOnlyAndReadOnlyLeaveContentAlone(t *testing.T) {
	s := newSpoke(t)
	creator, reader := s.bundle("creator"), s.bundle("reader")
	creator.mustApply(strategy("type: CreateOnly"), s.ConfigMap("a", "first"))
	creator.mustApply(strategy("type: CreateOnly"), s.ConfigMap("a", "second"))

	outcomes := reader.apply(fixture.ReadOnly, s.ConfigMap("a", "third"), s.ConfigMap("absent", "third")).Outcomes
	assert.NotNil(t, outcomes[0].Live)
	assert.Nil(t, outcomes[1].Live)
	reader.delete()
	assert.Equal(t, map[string]string{"a": "first"}, s.Values())
}

func TestANamespaceComesBeforeItsContents(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	actions := b.mustApply("", fixture.ConfigMap(b.Name+"-new", "a", "1"), `{apiVersion: v1, kind: Namespace, metadata: {name: `+b.Name+`-new, namespace: ignored}}`)
	assert.Equal(t, []apply.Action{apply.Created, apply.Created}, actions)
}

func TestWhatIsUnsupportedIsRefusedNotIgnored(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	ignoring := strategy("type: ServerSideApply, serverSideApply: {ignoreFields: [{jsonPaths: [.data]}]}")
	require.ErrorIs(t, b.apply(ignoring, b.ConfigMap("a", "1")).Outcomes[0].Err, apply.ErrUnsupported)

	work := fixture.Work(`executor: {subject: {type: ServiceAccount, serviceAccount: {namespace: a, name: a}}}`, b.ConfigMap("a", "1"))
	_, err := b.engine.Apply(t.Context(), fixture.Spec("shop", 2, work), apply.Memory{})
	require.ErrorIs(t, err, apply.ErrUnsupported)
	assert.NotContains(t, strings.Join(b.Writes(), "\n"), "configmaps")
}
