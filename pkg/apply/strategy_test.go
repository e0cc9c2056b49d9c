package apply_test

import (
	"fmt"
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
		assert.Empty(t, b.Get(testenv.Secrets, "a").GetAnnotations())
		b.mustRest()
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
		assert.NotContains(t, b.fails(options, fmt.Sprintf(secret, b.Name, "stringdata: {key: hunter3}"), b.ConfigMap("good", "1")).Error(), "hunter3")
		require.ErrorIs(t, outcomes[1].Err, kube.ErrNotServed)
		require.ErrorContains(t, outcomes[2].Err, `namespaces "no-such-namespace" not found`)
		assert.Equal(t, map[string]string{"good": "1"}, b.Values())
	})
}

func TestServerSideApplyTakesAFieldOnlyByForce(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.Create(testenv.ConfigMaps, b.ConfigMap("a", "theirs"))
	err := b.apply(fixture.Strategy("type: ServerSideApply"), b.ConfigMap("a", "ours")).Outcomes[0].Err
	require.ErrorContains(t, err, `"admin"`)
	require.ErrorContains(t, err, ".data.value")

	// What the bundle never wrote does not go with it.
	b.delete()
	assert.Equal(t, map[string]string{"a": "theirs"}, b.Values())

	b.mustApply(fixture.Strategy("type: ServerSideApply, serverSideApply: {force: true}"), b.ConfigMap("a", "ours"))
	assert.Equal(t, map[string]string{"a": "ours"}, b.Values())
}

func TestCreateOnlyAndReadOnlyLeaveContentAlone(t *testing.T) {
	s := newSpoke(t)
	creator, reader := s.bundle("creator"), s.bundle("reader")
	creator.mustApply(fixture.Strategy("type: CreateOnly"), s.ConfigMap("a", "first"))
	creator.mustApply(fixture.Strategy("type: CreateOnly"), s.ConfigMap("a", "second"))

	outcomes := reader.apply(fixture.ReadOnly, s.ConfigMap("a", "third"), s.ConfigMap("absent", "third")).Outcomes
	assert.NotNil(t, outcomes[0].Live)
	assert.Nil(t, outcomes[1].Live)
	reader.delete()
	assert.Equal(t, map[string]string{"a": "first"}, s.Values())
}

func TestAMissingNamespaceIsNamedAndAnOmittedOneIsDefault(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		later := b.Name + "-later"
		outcomes := b.apply(options, fixture.ConfigMap(later, "a", "1"), fixture.ConfigMap("default", b.Name, "1")).Outcomes
		require.ErrorContains(t, outcomes[0].Err, later)
		require.Nil(t, b.Get(testenv.Namespaces, later))

		actions := b.mustApply(options, fixture.ConfigMap(later, "a", "1"), fixture.ConfigMap("", b.Name, "2"), b.Manifest("v1 Namespace", later, ""))
		assert.Equal(t, []apply.Action{apply.Created, apply.Updated, apply.Created}, actions)
		assert.Equal(t, outcomes[1].Live.GetUID(), b.again().Outcomes[1].Live.GetUID())
	})
}
