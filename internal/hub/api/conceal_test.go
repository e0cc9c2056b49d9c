package api_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/rollout"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// Every value of a Secret here begins with this, which is whole groups of base64.
const password = "hunter2-x"

var forms = []string{"application/json", "application/json;as=Table;g=meta.k8s.io;v=v1", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func (o *office) asAgent(cluster, name string, change func(*store.Tx, *store.Bundle) error) {
	o.t.Helper()
	require.NoError(o.t, o.Transact(o.t.Context(), store.Request{Actor: "cluster:" + cluster}, func(tx *store.Tx) error {
		b, err := tx.BundleByID(cluster, bundle.ResourceID(fixture.Source, cluster, name))
		return errors.Join(err, change(tx, b))
	}))
}

func (o *office) setLink(cluster string, link store.Link) {
	o.t.Helper()
	o.asAgent(cluster, "", func(tx *store.Tx, _ *store.Bundle) error {
		return tx.RecordPresence(cluster, store.Presence{Link: link, Cause: store.CauseSilent, LastSeen: fixture.Time})
	})
}

// reportSecret records a status in which the Secret has feedback, and a condition that the bundle's repeats.
func (o *office) reportSecret(cluster, name, conditionType, reason, message string) {
	o.t.Helper()
	o.asAgent(cluster, name, func(tx *store.Tx, b *store.Bundle) error {
		conditions := func(prefix string) []metav1.Condition {
			version := int64(b.Current.Version)
			all := []metav1.Condition{{Type: conditionType, Status: "False", Reason: reason, Message: prefix + message, ObservedGeneration: version}}
			if conditionType != "Applied" {
				all = append(all, metav1.Condition{Type: "Applied", Status: "True", Reason: "Complete", ObservedGeneration: version})
			}
			return all
		}
		secret := workv1.ManifestCondition{ResourceMeta: workv1.ManifestResourceMeta{Kind: "Secret", Namespace: "shop", Name: "keys"}, Conditions: conditions("")}
		secret.StatusFeedbacks.Values = []workv1.FeedbackValue{{Name: "key", Value: workv1.FieldValue{Type: workv1.String, String: new(encoded(password))}}}
		status := workv1.ManifestWorkStatus{Conditions: conditions("Secret shop/keys: "), ResourceStatus: workv1.ManifestResourceStatus{Manifests: []workv1.ManifestCondition{secret}}}
		// A status's hash has no key, so it counts as the value.
		return errors.Join(tx.RecordReceived(b, b.Current.Version),
			tx.RecordStatus(b, store.Report{Version: b.Current.Version, Sequence: b.Report.Sequence + 1, Hash: password, Status: status}))
	})
}

// withSecrets returns a hub with the password in each place that it has for one.
func withSecrets(t *testing.T) *office {
	t.Helper()
	o, ctx := newOffice(t), t.Context()
	secret := func(value string) string {
		return fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"namespace":"shop","name":"keys"},"stringData":{"a":%q},"data":{"b":%q}}`, value, encoded(value))
	}
	copies := map[string]string{
		corev1.LastAppliedConfigAnnotation: secret(password), "values": `{"a":"` + password + `"}`, "packed": encoded(strings.Repeat(password, 12)), "team": "web",
	}
	const refusal = `Secret "keys" is invalid: data[a]: Invalid value: "` + password + `"`

	o.setLink("edge1", store.Online)
	for i, write := range []func(*workv1.ManifestWork) (*workv1.ManifestWork, error){
		func(w *workv1.ManifestWork) (*workv1.ManifestWork, error) {
			return o.CreateBundle(ctx, storetest.Admin, w)
		},
		func(w *workv1.ManifestWork) (*workv1.ManifestWork, error) {
			return o.UpdateBundle(ctx, storetest.Admin, w)
		},
	} {
		value := fmt.Sprint(password, i)
		w := fixture.ManifestWork("edge1", "shop", fixture.Work("", settings, secret(value),
			`{apiVersion: example.com/v1, kind: Wrapper, metadata: {namespace: shop, name: outer}, spec: {inner: `+secret(value)+`}}`))
		_, err := write(w)
		require.NoError(t, err)
		w.Annotations = copies
		_, err = o.UpdateBundle(ctx, storetest.Admin, w)
		require.NoError(t, err)
		o.reportSecret("edge1", "shop", "Applied", "Failed", refusal)
		o.reportSecret("edge1", "shop", "Healthy", "ConditionRuleEvaluated", "the key is "+value)
	}
	// For these the hub puts the agent's messages into words of its own.
	o.setLink("edge1", store.Offline)
	o.setLink("edge1", store.Online)
	o.asAgent("edge1", "shop", func(tx *store.Tx, b *store.Bundle) error { return tx.RecordMissing(b) })
	o.addBundle("edge1", "astray")
	o.asAgent("edge1", "astray", func(tx *store.Tx, b *store.Bundle) error {
		return tx.RecordDiverged(b, store.Holding{Version: 9, Hash: password})
	})

	cluster := fixture.Parse[*v1alpha1.Cluster](`{metadata: {name: edge2, labels: {keys: "yes"}}, spec: {values: {a: ` + password + `}}}`)
	set := fixture.Set(`{clusterSelector: {matchLabels: {keys: "yes"}}, rollout: {}, template: {defaults: {b: `+password+`}}}`, fixture.Work("",
		`{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: keys}, stringData: {a: "${spokewire:values.a}", c: `+password+`}, data: {b: "${spokewire:values.b|base64}"}}`))
	cluster.Annotations, set.Annotations = copies, copies
	// To the clusters of this one, the same key is no secret.
	other := fixture.Set(`clusterSelector: {matchLabels: {keys: "no"}}`, fixture.Work("", fixture.ConfigMap("shop", "a", "${spokewire:values.a}")))
	other.Name = "other"
	_, clusterErr := o.CreateCluster(ctx, storetest.Admin, cluster)
	_, setErr := o.CreateSet(ctx, storetest.Admin, set)
	_, otherErr := o.CreateSet(ctx, storetest.Admin, other)
	require.NoError(t, errors.Join(clusterErr, setErr, otherErr))
	o.setLink("edge2", store.Online)
	stop := testenv.Background(t, func(ctx context.Context) error { return rollout.Run(ctx, o.Store.Store, testenv.Logger(t)) })
	defer stop()
	await := func(counts v1alpha1.MemberCounts) {
		testenv.Eventually(t, func(c *assert.CollectT) {
			set, err := o.GetSet(ctx, "shop")
			require.NoError(c, err)
			assert.Equal(c, counts, set.Status.Clusters)
		})
	}
	await(v1alpha1.MemberCounts{Total: 1, Updating: 1})
	o.reportSecret("edge2", "shop", "Applied", "Failed", refusal)
	await(v1alpha1.MemberCounts{Total: 1, Failed: 1})
	return o
}

func hasPassword(a answer) bool {
	return strings.Contains(a.head+a.body, password) || strings.Contains(a.head+a.body, encoded(password))
}

func TestNoAnswerToAViewerHasASecret(t *testing.T) {
	o := withSecrets(t)
	boss, viewer := o.user("boss", v1alpha1.RoleAdmin), o.user("viewer", v1alpha1.RoleViewer)
	const set, events = ownAPI + "/bundlesets/shop", "/events?fieldSelector=involvedObject.name=shop,involvedObject.kind="

	// An admin finds the password in each of these, which shows that there is something to hide.
	telling := []string{
		edge1Works + "/shop/version?number=1", edge1Works + "/shop/version?previous=true", set + "/preview?cluster=edge2", ownAPI + "/log?", ownAPI + "/log?cluster=edge1",
		ownAPI + "/log?since=8&showSecrets=true", ownAPI + "/history?cluster=edge1&showSecrets=true", ownAPI + "/explain?cluster=edge2&showSecrets=true",
		ownAPI + "/history?cluster=edge1&follow=true&showSecrets=true", ownAPI + "/bundlesets/other/preview?cluster=edge2",
	}
	for _, object := range []string{edge1Works + "/shop", workAPI + "/namespaces/edge2/manifestworks/shop", ownAPI + "/clusters/edge2", set} {
		telling = append(telling, object, object+"?includeObject=Object")
	}
	for _, list := range []string{allWorks, edge1Works, ownAPI + "/clusters", ownAPI + "/bundlesets"} {
		telling = append(telling, list, list+"?includeObject=Object", list+"?watch=true", list+"?watch=true&includeObject=Object")
	}
	for _, path := range telling {
		assert.True(t, hasPassword(o.ask(boss, "GET "+path, "")), path)
	}

	paths := append(slices.Clone(telling), set+"/history", set+"/clusters", "/api/v1"+events+"BundleSet", "/api/v1/namespaces/edge1"+events+"ManifestWork",
		"/api/v1/namespaces", "/api/v1/namespaces/edge2", ownAPI+"/history?cluster=edge1", ownAPI+"/history?cluster=edge2&follow=true",
		ownAPI+"/explain", ownAPI+"/explain?cluster=edge1&bundle=shop", ownAPI+"/explain?cluster=edge2&bundle=shop", ownAPI+"/log?since=8")
	for _, e := range o.Events() {
		paths = append(paths, fmt.Sprint(allWorks, "?at=", e.Seq), fmt.Sprint(allWorks, "?resourceVersionMatch=Exact&resourceVersion=", e.Seq))
		if e.Stream == "bundles/edge1/shop" {
			paths = append(paths, fmt.Sprint(edge1Works, "/shop?at=", e.Seq), fmt.Sprint(edge1Works, "?watch=true&resourceVersion=", e.Seq-1))
		}
	}
	for _, path := range paths {
		want := http.StatusOK
		if strings.Contains(path, "showSecrets") || strings.Contains(path, "/other/preview") {
			want = http.StatusForbidden
		}
		for _, accept := range forms {
			a := o.ask(viewer, "GET "+path, "", "Accept", accept)
			assert.Equal(t, want, a.code, "%s: %s", path, a.body)
			require.False(t, hasPassword(a), "%s as %s: %s", path, accept, a.body)
		}
	}
	for pattern := range decisions() {
		assert.False(t, hasPassword(o.ask(viewer, requestFor(pattern), "")), pattern)
	}

	shown := o.get(viewer, edge1Works+"/shop")
	assert.Contains(t, shown, `"data":{"value":"1"}`, "the rest is there")
	assert.Contains(t, shown, `"team":"web"`)
	assert.Regexp(t, `"stringData":\{"a":"REDACTED\w+"\}`, shown)
	assert.True(t, hasPassword(o.ask(boss, "GET "+edge1Works+"/shop", "")), "nothing that the store keeps was changed")
	editor := o.user("editor", v1alpha1.RoleEditor, "edge1")
	assert.Contains(t, o.get(editor, edge1Works+"/shop"), password)
	assert.Contains(t, o.get(editor, ownAPI+"/history?cluster=edge1&showSecrets=true"), password)
}

func TestOnlyAnAdminsExportHasTheUsers(t *testing.T) {
	o := newOffice(t)
	boss, viewer, editor := o.user("boss", v1alpha1.RoleAdmin), o.user("viewer", v1alpha1.RoleViewer), o.user("editor", v1alpha1.RoleEditor, "edge1")
	o.user("gone", v1alpha1.RoleViewer)
	o.revoke("gone")
	o.addBundle("edge1", "shop")
	whole := o.get(boss, ownAPI+"/log?")
	assert.Equal(t, 5, strings.Count(whole, `"subject":"users/`))
	for _, export := range []string{o.get(viewer, ownAPI+"/log?"), o.get(editor, ownAPI+"/log?cluster=edge1&showSecrets=true")} {
		assert.NotRegexp(t, "users/|tokenHash", export)
		assert.Equal(t, strings.Count(whole, "\n")-5, strings.Count(export, "\n"))
	}
}
