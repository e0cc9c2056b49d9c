package api

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/lru"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/test/fixture"
)

func TestARememberedFirstOwnerIsTheFieldManagers(t *testing.T) {
	bundles, byShape := new(server).bundles(), lru.New(maxShapes)
	for _, text := range []string{
		`{metadata: {name: a}}`,
		`{metadata: {name: b, namespace: c, uid: d, generation: 2, resourceVersion: "3", generateName: e, finalizers: [f]}, status: {conditions: []}}`,
		`{metadata: {labels: {a: a}}}`, `{metadata: {labels: {a: ""}}}`, `{metadata: {labels: {b: a}}}`, `{metadata: {annotations: {a: a}}}`,
		`{spec: {workload: {manifests: [{kind: Secret}]}}}`, `{spec: {` + fixture.Orphan + `}}`, `{spec: {` + fixture.ReadOnly + `}}`,
		`{metadata: {managedFields: [{manager: old, operation: Update, apiVersion: work.open-cluster-management.io/v1,
			fieldsType: FieldsV1, fieldsV1: {"f:metadata": {"f:labels": {}}}}]}}`,
	} {
		for _, manager := range []string{"one", "other", "one"} {
			work := fixture.Parse[*workv1.ManifestWork](text)
			want, got := bundles.ownersAfter(nil, work, manager), firstOwners(byShape, bundles, work, manager)
			require.NotEmpty(t, want, text)
			require.Len(t, got, len(want), text)
			for i := range got {
				assert.Equal(t, want[i].Time == nil, got[i].Time == nil, text)
				got[i].Time = want[i].Time
			}
			assert.Equal(t, want, got, text)
		}
	}
}
