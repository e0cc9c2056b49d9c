package manifest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	first  = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    größe\n    ---\n"
	second = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\nsize: 9007199254740993\n"

	firstJSON  = `{"apiVersion":"v1","data":{"text":"größe\n---\n"},"kind":"ConfigMap","metadata":{"name":"a"}}`
	secondJSON = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"},"size":9007199254740993}`

	work = "apiVersion: work.open-cluster-management.io/v1\nkind: ManifestWork\nmetadata: {name: shop, namespace: edge1}\n"
)

// shop has the flags that plain manifests need.
var shop = Options{Cluster: "edge1", Name: "shop"}

func loadPaths(o Options, stdin string, paths ...string) (bundles []Bundle, warnings []string, err error) {
	o.Warn = func(message string) { warnings = append(warnings, message) }
	input, err := Load(paths, strings.NewReader(stdin), o)
	return input.Bundles, warnings, err
}

func load(t *testing.T, o Options, text string) (_ Bundle, warnings []string) {
	t.Helper()
	bundles, warnings, err := loadPaths(o, text, "-")
	require.NoError(t, err)
	require.Len(t, bundles, 1)
	return bundles[0], warnings
}

func manifestsOf(t *testing.T, b Bundle) string {
	t.Helper()
	text, err := json.Marshal(b.Spec.Workload.Manifests)
	require.NoError(t, err)
	return string(text)
}

// inFolder makes the files in a new working directory.
func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func TestEveryWayToSaveAFileGivesTheSameBundle(t *testing.T) {
	clean := first + "---\n" + second
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":                clean,
		"CRLF and BOM":         "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"joined, with BOMs":    "\ufeff" + first + "\ufeff---\n\ufeff# b\n" + second,
		"CR":                   strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":               utf16,
		"comments":             "# Source: chart\n" + first + "--- # next\n# more\n" + second + "# end",
		"empty documents":      "---\n---\n# nothing\n---\n" + first + "---\n\n---\n" + second + "---\n",
		"document end markers": first + "...\n---\n" + second + "...\n",
		"JSON stream":          "\ufeff" + firstJSON + "\r\n" + secondJSON,
		"JSON documents":       firstJSON + "\n---\n" + secondJSON,
		"List":                 `{"apiVersion":"v1","kind":"List","items":[` + firstJSON + "," + secondJSON + `]}`,
		"list from the server": `{"apiVersion":"v1","kind":"ConfigMapList","items":[` + firstJSON + `,{"metadata":{"name":"b"},"size":9007199254740993}]}`,
		"nested Lists":         `{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"List","items":[` + firstJSON + "]},null," + secondJSON + `]}`,
		"JSON escapes":         strings.Replace(firstJSON, "größe", `gr\u00f6\u00dfe`, 1) + "\n\t" + secondJSON,
		"no last newline":      first + "---\n" + strings.TrimSuffix(second, "\n"),
		"anchors": "apiVersion: v1\nkind: List\nitems:\n- {<<: &type {apiVersion: v1, kind: ConfigMap}, metadata: {name: a}, data: {text: \"größe\\n---\\n\"}}\n" +
			"- {<<: *type, metadata: {name: b}, size: 9007199254740993}\n",
	} {
		t.Run(name, func(t *testing.T) {
			b, warnings := load(t, shop, text)
			assert.Equal(t, "["+firstJSON+","+secondJSON+"]", manifestsOf(t, b)) //nolint:testifylint // JSONEq would round the number.
			assert.Empty(t, warnings)
		})
	}
}

func TestValues(t *testing.T) {
	const rounds = "standard input:1: the hub keeps every digit of this integer, but Kubernetes rounds one past 64 bits; put it in quotes"
	for _, tc := range []struct{ written, want, warning string }{
		{`[yes, "yes", Off, ~, 0755, 0x1f, 1_000, 1e3, 1.50, 089, 2026-03-01, !!str 1]`, `[true,"yes",false,null,493,31,1000,1000,1.5,89,"2026-03-01","1"]`, ""},
		{`{on: 1, 80: 2, 1.0: 3}`, `{"1":3,"80":2,"true":1}`, ""},
		{`"\ud83d\ude00\/"`, `"😀/"`, ""},
		{`[9223372036854775807, -9223372036854775808]`, `[9223372036854775807,-9223372036854775808]`, ""},
		{`18446744073709551615`, `18446744073709551615`, rounds},
		{`-123456789012345678901234567890`, `-123456789012345678901234567890`, rounds},
		{`+123_456_789_012_345_678_901`, `123456789012345678901`, rounds},
		{`[!secret , 1]`, `["",1]`, `standard input:1: a word that starts with "!" is a YAML tag, and is dropped; if it is the value, put it in quotes`},
		{`{<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 0}`, `{"a":0,"b":1,"c":2}`, ""},
		{`{a: 0, <<: {a: 1}}`, `{"a":0}`, `standard input:1: "a" keeps this value, which kubectl would replace by that of the "<<" below; put the "<<" first`},
	} {
		b, warnings := load(t, shop, `{"apiVersion": "v1", "kind": "A", "value": `+tc.written+"}")
		assert.Equal(t, `[{"apiVersion":"v1","kind":"A","value":`+tc.want+"}]", manifestsOf(t, b))
		assert.Equal(t, tc.warning, strings.Join(warnings, "\n"))
	}
}

func TestASyntaxErrorInALargeFileHasItsLineAndNoValue(t *testing.T) {
	large := first + strings.Repeat("    "+strings.Repeat("x", 95)+"\n", 6000)
	for text, want := range map[string]string{
		large + "---\n" + second + "password: *hunter2\n": "standard input:6015: not valid YAML: an alias has no anchor;",
		second + "---\n" + large + "a: b: c\n":            "standard input:6015: not valid YAML: mapping values",
	} {
		_, _, err := loadPaths(shop, text, "-")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestARefusalNamesTheLineAndTheNextStep(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	nested := func(depth int, inside string) string {
		return strings.Repeat("[", depth) + inside + strings.Repeat("]", depth)
	}
	const configs = work + "spec:\n  manifestConfigs:\n  - resourceIdentifier: {name: a}\n  - resourceIdentifier:\n"
	for _, tc := range []struct{ text, want string }{
		{"# nothing\n---\n", " holds no objects, so nothing was changed; did the command before the pipe fail?"},
		{"{apiVersion: v1, kind: List, items: []}", " holds no objects, so"},
		{first + "---\n" + second + "kind: Secret\n", `:15: key "kind" is already defined at line 11; remove one`},
		{first + second, `:9: key "apiVersion" is already defined at line 1; remove one, or put "---" between two objects`},
		{"{\"kind\": \"A\",\n\"kind\": \"B\"}", `:2: key "kind" is already defined at line 1`},
		{"on: 1\nyes: 2\n", `:2: key "true" is already defined at line 1`},
		{first + "...\n" + second, ":10: not valid YAML: did not find expected <document start>"},
		{second + "data:\n  a: b\n  c: d\n e: f\nz: 1\n", ":9: not valid YAML: did not find expected key; check the indentation"},
		{second + "data:\n\ta: b\n", ":7: not valid YAML: found character that cannot start any token; indent with spaces"},
		{second + "a: \"b\nc: d\n", ":6: not valid YAML: found unexpected end of stream"},
		{second + "a: *b\nc: d\n", ":6: not valid YAML: an alias has no anchor; define it"},
		{second + "a: \x1b\nc: d\n", ":6: not valid YAML: control characters are not allowed; write them as escapes"},
		{second + "a: {{ .Values.a }}\n", ":6: a key is a map or a list; if this is a template, render it first"},
		{"```yaml\n" + second + "```\n", ":1: not valid YAML: found character that cannot start any token; remove the Markdown fence"},
		{strings.Replace(second, ": ", ":\u00a0", 1), ":2: not valid YAML: mapping values are not allowed in this context; replace the no-break spaces"},
		{"// shop\n{\n\"a\": 1}", ":3: not valid YAML: mapping values are not allowed in this context; neither YAML nor JSON has // comments"},
		{second + "a: .inf\n", ":6: JSON has no number .inf; put it in quotes"},
		{second + "a: !!int hunter2\n", ":6: the value is no valid !!int; correct it"},
		{second + "<<: 1\n", `:6: "<<" takes a map`},
		{"{\n\"a\": 1\n\"b\": 2}", `:3: not valid JSON: invalid character '"'`},
		{"{\n\"a\": [1,\n2", ":3: not valid JSON: it ends too soon"},
		{first + "---\njust text\n", ":10: not a Kubernetes object: it has no apiVersion"},
		{"---\n# Source: shop/templates/a.yaml\n\n# Licence\napiVersion: v1\n", ":5 (shop/templates/a.yaml): not a Kubernetes object: it has no kind"},
		{"apiVersion: v1\nkind: List\nitems:\n- " + firstJSON + "\n- kind: A\n", ":5: not a Kubernetes object: it has no apiVersion"},
		{"apiVersion: v1\nkind: List\nitem: []\n", ":1: a List needs a list of objects under items"},
		{"[" + firstJSON + "]", ":1: a list is not a Kubernetes object"},
		{"a: b\nname: gr\xf6\xdfe", ":2: not UTF-8, or UTF-16 with a byte order mark; save it as UTF-8"},
		{"\ufeff" + strings.Replace(first, "ö", "\xf6", 1), ":7: not UTF-8"},

		{work + "---\n" + first, ":5: a ConfigMap among ManifestWorks"},
		{work + "---\n" + work, ":5: bundle edge1/shop is also in standard input:1"},
		{strings.Replace(work, "edge1", "edge2", 1), `:3: metadata.namespace is "edge2", but --cluster is "edge1"`},
		{strings.Replace(work, "ManifestWork", "ManifestWrok", 1) + "spec: {workload: {}}", `:2: kind is "ManifestWrok"; write ManifestWork`},
		{strings.Replace(work, "/v1", "/v2", 1), ":1: apiVersion is"},
		{configs + "      nome: b\n", `:8: unknown field "spec.manifestConfigs[1].resourceIdentifier.nome"; ` +
			`check its spelling and indentation against "kubectl explain manifestwork.spec.manifestConfigs.resourceIdentifier"`},
		{configs + "      name: 12\n      group: apps\n", ":8: spec.manifestConfigs[1].resourceIdentifier.name must be a string; put it in quotes"},
		{configs + "    - name: b\n", ":7: spec.manifestConfigs[1].resourceIdentifier must be a map"},

		{strings.Repeat("#", maxFileBytes+1), ": the size limit of a file is 64 MiB"},
		{laughs, ":7: aliases may add 16 MiB to a file"},
		{"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 16) + "]", ":2: aliases may add 16 MiB to a file"},
		{"a: &a [*a]", ":1: the alias *a is inside its own anchor"},
		{"a: " + nested(maxDepth+1, ""), ":1: the nesting limit of a file is 1024 levels"},
		{"a: " + nested(100_000, ""), ":1: the nesting limit"},
		{`{"a": ` + nested(100_000, "") + "}", ":1: the nesting limit"},
		{"a: &a " + nested(600, "") + "\nb: " + nested(600, "*a"), ":2: the nesting limit"},
	} {
		_, _, err := loadPaths(shop, tc.text, "-")
		assert.ErrorContains(t, err, stdinName+tc.want)
	}
}

func TestWhatTheHubRefusesIsFoundInTheFile(t *testing.T) {
	plain, _ := load(t, shop, first+"---\napiVersion: v1\nkind: A\nmetadata:\n  <<:\n    labels:\n      a: b\n      a.b/c: 1\n")
	assert.Equal(t, "standard input:16: metadata.labels[a.b/c]: bad", plain.Locate("spec.workload.manifests[1].metadata.labels[a.b/c]", "bad"))
	assert.Equal(t, "standard input:12: metadata.name: bad", plain.Locate("spec.workload.manifests[1].metadata.name", "bad"))
	assert.Equal(t, "standard input:10: as standard input:1", plain.Locate("spec.workload.manifests[1]", "as manifests[0]"))
	assert.Equal(t, "--cluster: bad", plain.Locate("metadata.namespace", "bad"))
	assert.Equal(t, "spec.workload.manifests: bad", plain.Locate("spec.workload.manifests", "bad"))
	whole, _ := load(t, shop, work+"spec:\n  deleteOption:\n    propagationPolicy: orphan\n")
	assert.Equal(t, "standard input:6: spec.deleteOption.propagationPolicy: bad", whole.Locate("spec.deleteOption.propagationPolicy", "bad"))
}

func TestAFolderGivesItsManifestsInNameOrder(t *testing.T) {
	files := map[string]string{"empty.yaml": "", "kustomization.yaml": "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization}"}
	for _, name := range []string{"b.YML", "a.yaml", "c.json", "notes.txt", "._a.yaml", "sub/d.yaml", ".git/e.yaml"} {
		files[name] = firstJSON
	}
	inFolder(t, files)
	o, top := shop, "a.yaml:1 b.YML:1 c.json:1 kustomization.yaml:1"
	for recursive, want := range map[bool]string{false: top, true: top + " sub/d.yaml:1"} {
		o.Recursive = recursive
		bundles, warnings, err := loadPaths(o, "", ".")
		require.NoError(t, err)
		assert.Equal(t, "["+want+"]", fmt.Sprint(bundles[0].manifests))
		assert.Equal(t, []string{"empty.yaml holds no objects"}, warnings)
	}
}

func TestAPathThatGivesNoManifestsIsRefused(t *testing.T) {
	inFolder(t, map[string]string{
		"good.yaml": first, "empty.yaml": "# nothing\n", "tree/sub/a.yaml": first, "hooks.yaml": hook("Job", "migrate", "pre-install"),
		"chart/Chart.yaml": "apiVersion: v2\nname: shop\n", "chart/A.yaml": "a: b",
		"overlay/a-patch.yaml": "- op: add", "overlay/kustomization.yaml": "resources: [../base]\n",
		"base/kustomization.yml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n",
	})
	for path, want := range map[string]string{
		"-":                      "standard input holds no objects",
		"empty.yaml":             `empty.yaml holds no objects, so nothing was changed; to remove a bundle, use "hub delete"`,
		"hooks.yaml":             "hooks.yaml holds no objects but Helm's hooks",
		"tree":                   "tree holds no objects, so nothing was changed; give -R",
		"missing.yaml":           "missing.yaml: no such file or directory; -f takes a file, a folder, or -",
		"https://example.com/a":  "-f takes no URL",
		"chart":                  "chart/Chart.yaml belongs to a Helm chart; render it: helm template RELEASE chart ",
		"overlay":                "render it: kustomize build overlay | hub apply -f -",
		"base/kustomization.yml": "render it: kustomize build base | hub apply -f -",
	} {
		_, _, err := loadPaths(shop, "", "good.yaml", path)
		assert.ErrorContains(t, err, want)
	}
}
