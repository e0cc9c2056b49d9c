package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/fleet"
)

// The fleet's figures rest on this.
func TestASimulatedStatusHasTheShapeAndSizeOfARealOne(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.PlayKubelet()
	config, err := s.hub.Config()
	require.NoError(t, err)
	f, err := fleet.New(fleet.Config{Hub: config})
	require.NoError(t, err)
	t.Cleanup(f.Stop)
	require.NoError(t, f.Add(t.Context(), fleet.Site{Name: "edge2"}))

	report := func(cluster string) (shape []string, size int) {
		text, err := json.Marshal(fixture.ManifestWork(cluster, "shop", fixture.Work("", s.ConfigMap("a", "1"), fixture.Deployment(s.Name, 2))))
		require.NoError(t, err)
		s.run("apply", "--wait", "-f", s.file(cluster+".json", string(text)))
		status := fixture.Parse[workv1.ManifestWork](s.run("get", "shop", "--cluster", cluster, "-o", "json")).Status
		add := func(of any, conditions []metav1.Condition) {
			for _, c := range conditions {
				shape = append(shape, fmt.Sprint(of, " ", c.Type, " ", c.Status, " ", c.Reason, " ", c.ObservedGeneration))
			}
		}
		add("bundle", status.Conditions)
		for _, m := range status.ResourceStatus.Manifests {
			add(m.ResourceMeta, m.Conditions)
		}
		text, err = json.Marshal(status)
		require.NoError(t, err)
		return shape, len(text)
	}
	realShape, realSize := report(fixture.Cluster)
	shape, size := report("edge2")
	assert.Equal(t, realShape, shape)
	assert.InEpsilon(t, realSize, size, 0.1)
}
