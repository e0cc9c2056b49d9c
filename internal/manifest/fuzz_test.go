package manifest

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzRead(f *testing.F) {
	for _, text := range []string{
		first + "---\n" + second,
		"\ufeff# comment\r\n---\r\n" + second + "...\n--- # empty\n",
		firstJSON + "\n" + secondJSON,
		`{"apiVersion":"v1","kind":"ConfigMapList","items":[{"metadata":{"name":"a"}},null,{"apiVersion":"v1","kind":"List","items":[]}]}`,
		"{apiVersion: v1, kind: A, a: &x {b: [1e3, 0o7, yes, ~]}, c: {<<: *x}, d: !!binary AA==}",
		work + "spec: {workload: {manifests: [" + firstJSON + "]}}\n",
		"apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nspec: {group: a.b, names: {kind: W, plural: ws}}\n---\napiVersion: a.b/v1\nkind: W\n",
		"\xff\xfea\x00:\x00 \x001\x00",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		documents, err := Read("-", false, bytes.NewReader(text))
		if err != nil {
			return
		}
		for _, d := range documents {
			require.NotEmpty(t, d.GetAPIVersion())
			require.NotEmpty(t, d.GetKind())
			written, err := json.Marshal(d.Object)
			require.NoError(t, err)
			again, err := Read("-", false, bytes.NewReader(written))
			require.NoError(t, err)
			require.Len(t, again, 1)
			rewritten, err := json.Marshal(again[0].Object)
			require.NoError(t, err)
			require.JSONEq(t, string(written), string(rewritten))
		}
		if bundles, err := Bundles(documents, "edge1", "shop"); err == nil {
			require.Len(t, bundles, 1)
			require.Equal(t, "edge1/shop", bundles[0].Namespace+"/"+bundles[0].Name)
		}
	})
}
