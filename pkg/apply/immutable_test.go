package apply_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// immutables has, by field, a kind and a body in which VALUE cannot be changed.
var immutables = map[string][2]string{
	"spec.template": {"batch/v1 Job", `spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: VALUE}]}}}`},
	"spec.selector": {"apps/v1 Deployment", `spec: {selector: {matchLabels: {a: VALUE}}, template: {metadata: {labels: {a: VALUE}}, spec: {containers: [{name: a, image: a}]}}}`},
	"spec":          {"apps/v1 StatefulSet", `spec: {serviceName: VALUE, selector: {matchLabels: {a: a}}, template: {metadata: {labels: {a: a}}, spec: {containers: [{name: a, image: a}]}}}`},
	"roleRef":       {rbac + "RoleBinding", `roleRef: {kind: Role, name: VALUE}`},
	"data":          {"v1 ConfigMap", `immutable: true, data: {a: VALUE}`},
}

func TestAnImmutableFieldIsNamedAndRecreatedOnlyOnRequest(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		for field, object := range immutables {
			manifest := func(value, annotations string) string {
				return b.Manifest(object[0], "a, annotations: {"+annotations+"}", strings.ReplaceAll(object[1], "VALUE", value))
			}
			uid := b.apply(options, manifest("one", "")).Outcomes[0].Live.GetUID()
			outcomes := b.apply(options, manifest("two", ""), b.Manifest("v1 Endpoints", "later", "")).Outcomes
			immutable, isImmutable := errors.AsType[*apply.ImmutableError](outcomes[0].Err)
			require.True(t, isImmutable, "%v", outcomes[0].Err)
			assert.Equal(t, []string{field}, immutable.Fields)
			require.ErrorContains(t, immutable, field+" is immutable")
			assert.Equal(t, uid, outcomes[0].Live.GetUID())
			require.NoError(t, outcomes[1].Err)
			assert.Equal(t, []apply.Action{apply.Unchanged}, b.mustApply(options, manifest("one", "")))

			const optIn = `spokewire.io/recreate: "true"`
			assert.Equal(t, []apply.Action{apply.Recreated}, b.mustApply(options, manifest("two", optIn)), field)
			b.mustRest()
		}
	})
}

func TestNothingIsDeletedForAnyOtherFault(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		manifest := func(labels, body string) string {
			return b.Manifest("v1 ConfigMap", `a, annotations: {spokewire.io/recreate: "true"}, labels: {`+labels+`}`, "immutable: true, "+body)
		}
		b.mustApply(options, manifest("", "data: {a: a}"))
		require.ErrorContains(t, b.fails(options, manifest(`a: "x: field is immutable"`, "data: {a: a}")), "metadata.labels")
		require.ErrorContains(t, b.fails(options, manifest("", "data: {a: b}, misspelt: 1")), "misspelt")
		require.ErrorContains(t, b.fails(options, manifest("", "data: {'not a key': b}")), "was not deleted")
		assert.NotRegexp(t, "(?m)^delete", strings.Join(b.Writes(), "\n"))
	})
}

func TestUpdateRecreatesWhatOCMDoes(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	manifests := func(value string) []string {
		return []string{
			b.Manifest("v1 Secret", "typed", "type: example.com/"+value),
			b.Manifest("v1 Secret", "frozen", "immutable: true, stringData: {a: "+value+"}"),
			b.Manifest("storage.k8s.io/v1 StorageClass", b.Name, "provisioner: a, parameters: {a: "+value+"}"),
			b.Manifest("storage.k8s.io/v1 CSIDriver", b.Name, "spec: {attachRequired: "+map[string]string{"one": "true", "two": "false"}[value]+"}"),
		}
	}
	b.mustApply("", manifests("one")...)
	b.Patch(testenv.StorageClasses, b.Name, `metadata: {annotations: {storageclass.kubernetes.io/is-default-class: "false"}}`)
	b.Patch(testenv.Secrets, "typed", `stringData: {theirs: a}`)
	assert.Equal(t, []apply.Action{apply.Recreated, apply.Recreated, apply.Recreated, apply.Recreated}, b.mustApply("", manifests("two")...))
	assert.Contains(t, b.Field(testenv.Secrets, "typed", "data"), "theirs")
	assert.NotEmpty(t, b.Get(testenv.StorageClasses, b.Name).GetAnnotations(), "the cluster's choice of default outlives the object")
	b.mustRest()

	require.ErrorContains(t, b.fails(fixture.ServerSide(""), manifests("one")[0]), "type is immutable")
	b.delete()
	assert.Nil(t, b.Get(testenv.Secrets, "typed"))
}
