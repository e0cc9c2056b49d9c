package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// Series of the agent's metrics.
const (
	repairs      = "spokewire_agent_drift_repairs_total"
	statusesSent = "spokewire_agent_statuses_sent_total"
	passesOK     = `spokewire_agent_passes_total{result="ok"}`
)

// work is a bundle that a test drives through the hub's API.
type work struct {
	t       testing.TB
	api     dynamic.ResourceInterface
	name    string
	version int64
}

// bundle takes its own t, since subtests may share a site.
func (s *site) bundle(t testing.TB, name string) *work {
	t.Helper()
	config, err := s.hub.Config()
	require.NoError(t, err)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	works := schema.GroupVersionResource{Group: workv1.GroupName, Version: "v1", Resource: "manifestworks"}
	return &work{t: t, api: dynamic.NewForConfigOrDie(config).Resource(works).Namespace(fixture.Cluster), name: name}
}

func (w *work) try(options string, manifests ...string) error {
	text, err := json.Marshal(fixture.ManifestWork(fixture.Cluster, w.name, fixture.Work(options, manifests...)))
	require.NoError(w.t, err)
	var stored *unstructured.Unstructured
	if w.version == 0 {
		stored, err = w.api.Create(w.t.Context(), fixture.Object(string(text)), metav1.CreateOptions{})
	} else {
		stored, err = w.api.Update(w.t.Context(), fixture.Object(string(text)), metav1.UpdateOptions{})
	}
	if err == nil {
		w.version = stored.GetGeneration()
	}
	return err
}

func (w *work) put(options string, manifests ...string) *work {
	w.t.Helper()
	require.NoError(w.t, w.try(options, manifests...))
	return w
}

func (w *work) delete() {
	w.t.Helper()
	require.NoError(w.t, w.api.Delete(w.t.Context(), w.name, metav1.DeleteOptions{}))
	testenv.Eventually(w.t, func(c *assert.CollectT) {
		_, err := w.api.Get(w.t.Context(), w.name, metav1.GetOptions{})
		assert.ErrorContains(c, err, "not found")
	})
}

// await waits for a status that passes a check, and returns it.
func (w *work) await(check func(*assert.CollectT, workv1.ManifestWorkStatus)) (status workv1.ManifestWorkStatus) {
	w.t.Helper()
	testenv.Eventually(w.t, func(c *assert.CollectT) {
		stored, err := w.api.Get(w.t.Context(), w.name, metav1.GetOptions{})
		require.NoError(c, err)
		text, err := stored.MarshalJSON()
		require.NoError(c, err)
		status = fixture.Parse[workv1.ManifestWork](string(text)).Status
		check(c, status)
	})
	return status
}

// awaitCondition waits for a condition of this version, on the bundle and on its first manifest, and returns the latter.
func (w *work) awaitCondition(conditionType string, want metav1.ConditionStatus) metav1.Condition {
	w.t.Helper()
	status := w.await(func(c *assert.CollectT, status workv1.ManifestWorkStatus) {
		found := meta.FindStatusCondition(status.Conditions, conditionType)
		require.True(c, found != nil && found.Status == want && found.ObservedGeneration == w.version, "version %d: %v", w.version, status.Conditions)
		require.True(c, meta.IsStatusConditionPresentAndEqual(status.ResourceStatus.Manifests[0].Conditions, conditionType, want))
	})
	return *meta.FindStatusCondition(status.ResourceStatus.Manifests[0].Conditions, conditionType)
}

func (w *work) applied() *work {
	w.t.Helper()
	w.awaitCondition(workv1.WorkApplied, metav1.ConditionTrue)
	return w
}

func (w *work) refused() metav1.Condition {
	w.t.Helper()
	return w.awaitCondition(workv1.WorkApplied, metav1.ConditionFalse)
}

// awaitFeedback takes each manifest's values as "[NAME=VALUE ...]".
func (w *work) awaitFeedback(want ...string) {
	w.t.Helper()
	w.await(func(c *assert.CollectT, status workv1.ManifestWorkStatus) {
		var got []string
		for _, m := range status.ResourceStatus.Manifests {
			var values []string
			for _, v := range m.StatusFeedbacks.Values {
				if v.Value.Type == workv1.String {
					values = append(values, v.Name+"="+*v.Value.String)
				} else {
					values = append(values, fmt.Sprint(v.Name, "=#", *v.Value.Integer))
				}
			}
			got = append(got, fmt.Sprint(values))
		}
		assert.Equal(c, want, got)
	})
}

// config returns an entry of manifestConfigs. Resource is as "deployments.apps".
func config(resource, name, settings string) string {
	r := schema.ParseGroupResource(resource)
	return fmt.Sprintf("\n- {resourceIdentifier: {group: %q, resource: %s, namespace: '*', name: %q}, %s}", r.Group, r.Resource, name, settings)
}

func feedback(name, path string) string {
	return fmt.Sprintf("feedbackRules: [{type: JSONPaths, jsonPaths: [{name: %s, path: %q}]}]", name, path)
}
