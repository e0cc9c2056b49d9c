package store_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// keeper puts Secrets into a store, as users and agents would.
type keeper struct {
	storetest.Store
	t *testing.T
}

func encoded(value string) string { return base64.StdEncoding.EncodeToString([]byte(value)) }

func secret(name, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: %q}, data: {password: %s}, stringData: {user: shopkeeper}}`, name, encoded(value))
}

// asKubectl gives an object the annotation of a client-side apply.
func asKubectl[T metav1.Object](o T) T {
	text, _ := json.Marshal(o)
	o.SetAnnotations(map[string]string{lastApplied: string(text)})
	return o
}

func (k keeper) must(_ any, err error) {
	k.t.Helper()
	require.NoError(k.t, err)
}

func (k keeper) putCluster(name, values string) {
	k.t.Helper()
	c := asKubectl(fixture.Parse[*v1alpha1.Cluster](fmt.Sprintf(`{apiVersion: spokewire.io/v1alpha1, kind: Cluster, metadata: {name: %s}, spec: {values: %s}}`, name, values)))
	_, err := k.UpdateCluster(k.t.Context(), storetest.Admin, c)
	if apierrors.IsNotFound(err) {
		_, err = k.CreateCluster(k.t.Context(), storetest.Admin, c)
	}
	require.NoError(k.t, err)
}

// putWork applies the bundle "shop".
func (k keeper) putWork(cluster, options string, manifests ...string) {
	k.t.Helper()
	work := asKubectl(fixture.ManifestWork(cluster, "shop", fixture.Work(options, manifests...)))
	_, err := k.UpdateBundle(k.t.Context(), storetest.Admin, work)
	if apierrors.IsNotFound(err) {
		_, err = k.CreateBundle(k.t.Context(), storetest.Admin, work)
	}
	require.NoError(k.t, err)
}

// putSet makes the set "keys", whose Secret has a literal value and two from the cluster, of which one has a default.
func (k keeper) putSet(name, literal, fallback string) {
	k.t.Helper()
	set := fixture.Set(`template: {defaults: {fallback: `+fallback+`, size: 3}}`, fixture.Work("", fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: %q},
		data: {a: "${spokewire:values.password|base64}"}, stringData: {b: "pg://${spokewire:values.fallback}@db", c: %s}}`, name, literal),
		fixture.ConfigMap("shop", "a", "${spokewire:values.size}")))
	set.Name = "keys"
	_, err := k.UpdateSet(k.t.Context(), storetest.Admin, asKubectl(set), true)
	if apierrors.IsNotFound(err) {
		_, err = k.CreateSet(k.t.Context(), storetest.Admin, set)
	}
	require.NoError(k.t, err)
}

// rollOut takes the set "keys" to every cluster, and completes it.
func (k keeper) rollOut() {
	k.t.Helper()
	advance(k.t, k.Store.Store, "keys")
	roll, err := k.ReadRoll(k.t.Context(), "keys")
	require.NoError(k.t, err)
	c := roll.Set.Course
	c.Complete, c.Stable = true, c.Target
	require.NoError(k.t, k.Enact(k.t.Context(), storetest.Admin, roll.Set, store.Plan{Turns: []store.Turn{{Type: store.SetCompleted, Course: c}}}))
}

// asAgent changes edge1's "shop", with an actor that an export can name.
func (k keeper) asAgent(change func(*store.Tx, *store.Bundle) error) {
	k.t.Helper()
	require.NoError(k.t, k.Transact(k.t.Context(), store.Request{Actor: "cluster:edge1"}, func(tx *store.Tx) error {
		b, err := tx.BundleByID("edge1", bundle.ResourceID(fixture.Source, "edge1", "shop"))
		require.NoError(k.t, err)
		return change(tx, b)
	}))
}

// quoting returns a status with a value of a Secret in its feedback and in its messages.
func quoting(name, value string) workv1.ManifestWorkStatus {
	return fixture.Parse[workv1.ManifestWorkStatus](fmt.Sprintf(`
conditions: [{type: Applied, status: "False", message: 'Secret shop/%[1]s: Secret "%[1]s" is invalid: data[a]: Invalid value: "%[2]s"'}]
resourceStatus:
  manifests:
  - resourceMeta: {kind: Secret, namespace: shop, name: %[1]s}
    conditions: [{type: Applied, status: "False", message: 'Secret "%[1]s" is invalid: data[a]: Invalid value: "%[2]s"'}]
    statusFeedback: {values: [{name: password, fieldValue: {type: String, string: %[3]s}}]}`, name, value, encoded(value)))
}

func (k keeper) report(status workv1.ManifestWorkStatus) {
	k.t.Helper()
	k.asAgent(func(tx *store.Tx, b *store.Bundle) error {
		r, err := store.NewReport(bundle.Status{Header: bundle.Header{Version: b.Current.Version}, Sequence: b.Report.Sequence + 1, Work: status})
		require.NoError(k.t, err)
		return tx.RecordStatus(b, r)
	})
}

// putEverywhere has a value of the Secret shop/db in each place that the log has for one. Each place adds a digit to the word.
func (k keeper) putEverywhere(word string) {
	k.t.Helper()
	k.putCluster("edge1", `{password: `+word+`1}`)
	k.putWork("edge1", "", secret("db", word+"2"), secret("other", "untouched"), fixture.ConfigMap("shop", "a", "in the clear"),
		fmt.Sprintf(`{apiVersion: example.com/v1, kind: Wrapper, metadata: {namespace: shop, name: outer}, spec: {inner: [%s]}}`, secret("db", word+"3")))
	k.report(quoting("db", word+"2"))
	k.putSet("db", word+"4", word+"5")
	k.rollOut()
}
