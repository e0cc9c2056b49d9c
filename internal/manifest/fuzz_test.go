package manifest

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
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
		o := shop
		o.Warn = func(string) {}
		documents, err := o.read("-", bytes.NewReader(text))
		if err != nil {
			return
		}
		for _, d := range documents {
			require.NotEmpty(t, d.GetAPIVersion())
			require.NotEmpty(t, d.GetKind())
			written, err := json.Marshal(d.Object)
			require.NoError(t, err)
			again, err := o.read("-", bytes.NewReader(written))
			require.NoError(t, err)
			require.Len(t, again, 1)
			rewritten, err := json.Marshal(again[0].Object)
			require.NoError(t, err)
			require.JSONEq(t, string(written), string(rewritten))
		}
		if bundles, _, err := loadPaths(shop, string(text), "-"); err == nil {
			require.Len(t, bundles, 1)
			require.Equal(t, "edge1/shop", bundles[0].Namespace+"/"+bundles[0].Name)
		}
	})
}

// FuzzAValueMeansWhatItDoesToKubectl excepts what the reader warns of, and the bare tag "!", which its parser drops.
func FuzzAValueMeansWhatItDoesToKubectl(f *testing.F) {
	for _, value := range []string{
		"[y, No, ON, null, Null, '', 0o17, 0o+1, 017, 0b11, -0b11, +1, .5, 1., -0.0, 1e21, 1:30, 0x, 1_0.5, 2026-03-01T03:00:00Z, =, <<]",
		"{n: 1, 0x10: 2, 1.5: 3, 2026-03-01: 4}", "[!!float 1, !!bool yes, !!binary aGk=, !custom a, !!null '', !!set {a}]",
		"|\n  text", "|+\n  text\n\n", ">-\n  a\n  b\n", "a\n  b # c", `"\x41\u00e9\N"`, "[&a {b: 1}, {<<: *a, b: 2}, *a]",
	} {
		f.Add(value)
	}
	excepted := regexp.MustCompile(`\r|!([^!\w]|$)`) // kubectl splits no documents at a CR.
	f.Fuzz(func(t *testing.T, value string) {
		text := "apiVersion: v1\nkind: A\nvalue: " + value
		bundles, warnings, err := loadPaths(shop, text, "-")
		var theirs json.RawMessage
		if err != nil || len(warnings) > 0 || excepted.MatchString(value) || utilyaml.NewYAMLToJSONDecoder(strings.NewReader(text)).Decode(&theirs) != nil {
			return
		}
		require.JSONEq(t, string(theirs), string(bundles[0].Spec.Workload.Manifests[0].Raw))
	})
}
