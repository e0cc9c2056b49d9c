package specdiff_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/specdiff"
	"github.com/spokewire/spokewire/test/fixture"
)

func object(apiVersion, kind, namespace, name string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {namespace: %q, name: %q}}`, apiVersion, kind, namespace, name)
}

func TestWhatAnEditPrunes(t *testing.T) {
	work := func(options string, manifests ...string) *workv1.ManifestWork {
		return fixture.ManifestWork(fixture.Cluster, "shop", fixture.Work(options, manifests...))
	}
	reporting := func(w *workv1.ManifestWork, resourceMeta string) *workv1.ManifestWork {
		w.Status = fixture.Parse[workv1.ManifestWorkStatus](`resourceStatus: {manifests: [{resourceMeta: {` + resourceMeta + `}}]}`)
		return w
	}
	a, other := fixture.ConfigMap("shop", "a", "1"), fixture.ConfigMap("other", "b", "1")
	namespace, claim := object("v1", "Namespace", "", "shop"), object("v1", "PersistentVolumeClaim", "shop", "data")
	crd, widget := fixture.WidgetCRD("example.com", "v1"), object("example.com/v1", "Widget", "shop", "w")
	keepClaim := fixture.OrphanOnly("resource: persistentvolumeclaims, namespace: shop, name: data")
	role := func(namespace string) string {
		return object("rbac.authorization.k8s.io/v1", "ClusterRole", namespace, "r")
	}

	for name, tc := range map[string]struct {
		before, after *workv1.ManifestWork
		// want marks what is precious with a "!".
		want []string
	}{
		"a new bundle":     {&workv1.ManifestWork{}, work("", a), nil},
		"a dropped object": {work("", a, other), work("", other), []string{"ConfigMap shop/a"}},
		"the precious kinds": {
			work("", namespace, crd, claim, other), work("", other),
			[]string{"Namespace shop!", "CustomResourceDefinition widgets.example.com!", "PersistentVolumeClaim shop/data!"},
		},
		"a claim that moves":               {work("", claim), work("", object("v1", "PersistentVolumeClaim", "other", "data")), []string{"PersistentVolumeClaim shop/data!"}},
		"a custom kind of the same name":   {work("", object("example.com/v1", "Namespace", "shop", "n")), work("", a), []string{"Namespace shop/n"}},
		"another API version":              {work("", widget), work("", object("example.com/v2", "Widget", "shop", "w")), nil},
		"the default namespace, spelt out": {work("", fixture.ConfigMap("", "a", "1")), work("", fixture.ConfigMap("default", "a", "1")), nil},
		"a namespace that means nothing":   {work("", role("shop")), work("", role("")), nil},
		"everything is orphaned":           {work("", namespace, claim), work(fixture.Orphan, other), nil},
		"everything was orphaned":          {work(fixture.Orphan, namespace, claim), work("", other), nil},
		"an orphan keeps its Namespace":    {work("", namespace, claim, a), work(keepClaim, other), []string{"ConfigMap shop/a"}},
		"an object that was only read":     {work(fixture.ReadOnly, a, claim), work("", other), []string{"PersistentVolumeClaim shop/data!"}},
		"what stays keeps its containers":  {work("", namespace, crd, widget), work("", widget), nil},
		"a permanent Namespace":            {work("", object("v1", "Namespace", "", "kube-system")), work("", a), nil},
		"a ClusterRole keeps no Namespace": {work("", namespace), work("", role("shop")), []string{"Namespace shop!"}},
		"nor does an unknown kind":         {work("", namespace, widget), work("", widget), []string{"Namespace shop!"}},
		"the cluster knows the kind": {
			reporting(work("", widget), "group: example.com, kind: Widget, resource: widgetry, name: w"),
			work("", object("example.com/v1", "Widget", "other", "w")), nil,
		},
		"a spared Namespace that the agent still owns": {
			reporting(work("", a), "kind: Namespace, resource: namespaces, name: shop"), work("", other), []string{"ConfigMap shop/a", "Namespace shop!"},
		},
		"a prune that is on its way": {reporting(work("", other), "kind: Namespace, resource: namespaces, name: shop"), work("", other), nil},
	} {
		t.Run(name, func(t *testing.T) {
			pruned, err := specdiff.Prunes(tc.before, tc.after, nil)
			require.NoError(t, err)
			var got []string
			for _, p := range pruned {
				got = append(got, p.String()+map[bool]string{true: "!"}[p.Precious])
			}
			assert.Equal(t, tc.want, got)
		})
	}
}
