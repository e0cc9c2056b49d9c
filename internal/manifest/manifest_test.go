package manifest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokewire/spokewire/test/fixture"
)

const (
	first  = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    größe\n    ---\n"
	second = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\nsize: 9007199254740993\n"

	firstJSON  = `{"apiVersion":"v1","data":{"text":"größe\n---\n"},"kind":"ConfigMap","metadata":{"name":"a"}}`
	secondJSON = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"},"size":9007199254740993}`

	work = "apiVersion: work.open-cluster-management.io/v1\nkind: ManifestWork\nmetadata: {name: shop, namespace: edge1}\n"
)

func bundlesOf(text, cluster, name string) ([]Bundle, error) {
	documents, err := Read("-", false, strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return Bundles(documents, cluster, name)
}

func TestEveryWayToSaveAFileGivesTheSameBundle(t *testing.T) {
	clean := first + "---\n" + second
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":                clean,
		"CRLF and BOM":         "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                   strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":               utf16,
		"comments":             "# Source: chart\n" + first + "--- # next\n# more\n" + second + "# end",
		"empty documents":      "---\n---\n# nothing\n---\n" + first + "---\n\n---\n" + second + "---\n",
		"document end markers": first + "...\n---\n" + second + "...\n",
		"JSON stream":          "\ufeff" + firstJSON + "\r\n" + secondJSON,
		"JSON documents":       firstJSON + "\n---\n" + secondJSON,
		"List":                 `{"apiVersion":"v1","kind":"List","items":[` + firstJSON + "," + secondJSON + `]}`,
		"list from the server": `{"apiVersion":"v1","kind":"ConfigMapList","items":[` + firstJSON + `,{"metadata":{"name":"b"},"size":9007199254740993}]}`,
		"anchors": "apiVersion: v1\nkind: List\nitems:\n- {<<: &type {apiVersion: v1, kind: ConfigMap}, metadata: {name: a}, data: {text: \"größe\\n---\\n\"}}\n" +
			"- {<<: *type, metadata: {name: b}, size: 9007199254740993}\n",
	} {
		t.Run(name, func(t *testing.T) {
			bundles, err := bundlesOf(text, "edge1", "shop")
			require.NoError(t, err)
			require.Len(t, bundles, 1)
			manifests, err := json.Marshal(bundles[0].Spec.Workload.Manifests)
			require.NoError(t, err)
			assert.Equal(t, "["+firstJSON+","+secondJSON+"]", string(manifests)) //nolint:testifylint // JSONEq would round the number.
		})
	}
}

func TestAFileThatIsUnclearIsRefusedWithItsCause(t *testing.T) {
	for _, tc := range []struct{ text, cluster, cause string }{
		{"# nothing\n---\n", "edge1", "holds no objects"},
		{first + "---\n" + second + "kind: Secret\n", "edge1", `line 15: mapping key "kind" already defined`},
		{second + "\u0085---\u0085" + first, "edge1", "unusual line break"},
		{first + "...\n" + second, "edge1", "document start"},
		{first + second, "edge1", "already defined"},
		{`{"apiVersion":"v1","kind":"A","kind":"B"}`, "edge1", `duplicate field "kind"`},
		{`{apiVersion: v1, kind: A, kind: B}`, "edge1", `"kind" already defined`},
		{firstJSON + "\n---\n" + second + "kind: Secret\n", "edge1", `"kind" already defined`},
		{first + "---\na: [\n", "edge1", "line 10"},
		{first + "---\njust text\n", "edge1", "document 2: not a Kubernetes object"},
		{"name: gr\xf6\xdfe", "edge1", "save it as UTF-8"},
		{"\ufeff" + strings.Replace(first, "ö", "\xf6", 1), "edge1", "save it as UTF-8"},
		{first, "", "give --cluster and --name"},
		{work + "---\n" + first, "edge1", "document 2: a ConfigMap among ManifestWorks"},
		{work + "spec: {workloads: {}}", "", `unknown field "spec.workloads"`},
		{work, "edge2", `metadata.namespace is "edge1", but --cluster is "edge2"`},
		{work + "---\n" + work, "", "edge1/shop is also in standard input"},
		{strings.Repeat("#", maxFileBytes+1), "", "size limit of a file is 64 MiB"},
	} {
		_, err := bundlesOf(tc.text, tc.cluster, "shop")
		assert.ErrorContains(t, err, tc.cause)
	}
}

func TestAnExportedWorkLosesWhatTheHubWrote(t *testing.T) {
	bundles, err := bundlesOf(strings.Replace(work, "{name", `{uid: u, resourceVersion: "7", name`, 1)+"status: {conditions: [{type: Applied}]}", "", "")
	require.NoError(t, err)
	assert.Equal(t, fixture.ManifestWork("edge1", "shop", fixture.Work("")), bundles[0].ManifestWork)
}

func TestAFolderGivesItsManifestsInNameOrder(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"b.YML", "a.yaml", "c.json", "notes.txt", "._a.yaml", "sub/d.yaml", ".git/e.yaml"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(firstJSON), 0o600))
	}
	for recursive, want := range map[bool][]string{false: {"a.yaml", "b.YML", "c.json"}, true: {"a.yaml", "b.YML", "c.json", "sub/d.yaml"}} {
		documents, err := Read(dir, recursive, nil)
		require.NoError(t, err)
		var origins []string
		for _, d := range documents {
			origins = append(origins, strings.TrimPrefix(d.Origin, dir+"/"))
		}
		assert.Equal(t, want, origins)
	}
}

func TestPlural(t *testing.T) {
	crd := Document{Unstructured: fixture.Object(`{kind: CustomResourceDefinition, spec: {group: example.com, names: {kind: Odd, plural: oddities}}}`)}
	for kind, want := range map[string]string{
		"Endpoints": "endpoints", "Ingress": "ingresses", "NetworkPolicy": "networkpolicies", "StorageClass": "storageclasses", "Lease": "leases",
		"ResourceQuota": "resourcequotas", "FlowSchema": "flowschemas", "EndpointSlice": "endpointslices", "APIService": "apiservices",
		"IPAddress": "ipaddresses", "Gateway": "gateways", "Prometheus": "prometheuses", "Odd": "oddities",
	} {
		assert.Equal(t, want, plural(schema.GroupKind{Group: "example.com", Kind: kind}, []Document{crd}))
	}
}
