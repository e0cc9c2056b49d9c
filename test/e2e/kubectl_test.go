package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// kubectl is the real one, with nothing but the hub's admin.kubeconfig.
type kubectl struct {
	*site
	path string
}

func (s *site) kubectl() kubectl {
	s.t.Helper()
	path, err := testenv.Find(testenv.Kubectl)
	require.NoError(s.t, err)
	return kubectl{s, path}
}

// command takes words that are apart by spaces, and then arguments that may hold some.
func (k kubectl) command(words string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(k.t.Context(), k.path, append(strings.Fields(words), args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + k.dir, "TMPDIR=" + k.dir, "KUBECONFIG=" + k.hub.Kubeconfig, "KUBE_EDITOR=" + filepath.Join(k.dir, "editor")}
	return cmd
}

// exits returns both outputs of a command that ends with a code.
func (k kubectl) exits(code int, words string, args ...string) string {
	k.t.Helper()
	cmd := k.command(words, args...)
	output, err := cmd.CombinedOutput()
	require.Equal(k.t, code, cmd.ProcessState.ExitCode(), "kubectl %s %s: %v\n%s", words, args, err, output)
	return string(output)
}

func (k kubectl) do(words string, args ...string) string {
	k.t.Helper()
	return k.exits(0, words, args...)
}

// shop writes a bundle of one ConfigMap as a person would, without defaults.
func (k kubectl) shop(value string, more ...string) string {
	return k.file("shop.yaml", fmt.Sprintf(`apiVersion: work.open-cluster-management.io/v1
kind: ManifestWork
metadata: {name: shop, namespace: edge1}
spec:
  manifestConfigs:
  - resourceIdentifier: {resource: configmaps, namespace: "*", name: a}
    updateStrategy: {type: ServerSideApply, serverSideApply: {force: true}}
  workload:
    manifests: [%s]
`, strings.Join(append(more, k.ConfigMap("a", value)), ", ")))
}

func (k kubectl) setEditor(sedScript string) {
	k.t.Helper()
	path := k.file("editor", fmt.Sprintf("#!/bin/sh\nsed '%s' \"$1\" > \"$1.new\" && mv \"$1.new\" \"$1\"\n", sedScript))
	require.NoError(k.t, os.Chmod(path, 0o700)) //nolint:gosec // It is a program.
}

// awaitHealthy shows that "kubectl wait" does not take an earlier version's health for this one's.
func (k kubectl) awaitHealthy(value string) {
	k.t.Helper()
	k.do("wait --for=condition=Healthy mw/shop -n edge1 --timeout", testenv.Patience.String())
	assert.Equal(k.t, map[string]string{"a": value}, k.Values())
}

func TestKubectlShipsABundleWithEveryVerb(t *testing.T) {
	t.Parallel()
	k := embeddedSite(t).kubectl()
	const shop = "manifestwork.work.open-cluster-management.io/shop"

	assert.Equal(t, shop+" created (server dry run)\n", k.do("apply --dry-run=server -f", k.shop("one")))
	assert.Contains(t, k.exits(1, "get mw shop -n edge1"), `"shop" not found`)
	assert.Equal(t, shop+" created\n", k.do("apply -f", k.shop("one")))
	k.awaitHealthy("one")
	assert.Empty(t, k.do("diff -f", k.shop("one")))
	assert.Regexp(t, `\n- +value: one\n\+ +value: two\n`, k.exits(1, "diff -f", k.shop("two")))
	assert.Equal(t, shop+" configured\n", k.do("apply -f", k.shop("two")))
	k.awaitHealthy("two")

	assert.Equal(t, shop+" serverside-applied\n", k.do("apply --server-side -f", k.shop("three")), "it takes over from the client-side apply")
	k.awaitHealthy("three")
	assert.Empty(t, k.do("diff --server-side -f", k.shop("three")))
	assert.Contains(t, k.exits(1, "apply --server-side --field-manager other -f", k.shop("four")), `conflict with "kubectl": .spec.workload.manifests`)
	k.do("apply --server-side --field-manager other --force-conflicts -f", k.shop("four"))
	k.awaitHealthy("four")

	k.setEditor("s/value: four/value: five/")
	assert.Equal(t, shop+" edited\n", k.do("edit mw shop -n edge1"))
	k.awaitHealthy("five")
	k.do("patch mw shop -n edge1 --type json -p", `[{"op": "replace", "path": "/spec/workload/manifests/0/data/value", "value": "six"}]`)
	k.awaitHealthy("six")
	k.do("patch mw shop -n edge1 -p", `{"metadata": {"labels": {"tier": "1"}}}`)
	k.do("patch mw shop -n edge1 --type merge -p", `{"metadata": {"labels": {"zone": "a"}}}`)
	k.do("label mw shop -n edge1 team=web")
	k.do("label mw shop -n edge1 zone-")
	k.do("label mw shop -n edge1 dry=run --dry-run=server")

	assert.Regexp(t, `^NAMESPACE +NAME +VERSION +APPLIED +AVAILABLE +HEALTH +REPORTED +AGE +LABELS\nedge1 +shop +6 +True +True +Current +\S+ ago +\S+ +team=web,tier=1\n$`,
		k.do("get bundles -A -l team=web --show-labels"))
	assert.Equal(t, "No resources found\n", k.do("get mw -A -l team=other"))
	assert.Regexp(t, `^NAME +LINK +SEEN +BUNDLES +BEHIND +UNHEALTHY +AGE\nedge1 +Connected +\S+ ago +1 +0 +0 `, k.do("get clusters"))
	assert.Regexp(t, `(?s)Name: +shop\n.*Value: +six\n.*Events:.*Edit +\S+ +admin +version 6: ConfigMap \S+: .data.value "five" -> "six"`, k.do("describe mw shop -n edge1"))
	assert.Contains(t, k.run("apply", "-f", k.shop("six")), "(version 6)")
	assert.Equal(t, map[string]string{"team": "web", "tier": "1"}, k.work().Labels, "hub apply leaves others' labels")
	exported := k.file("exported.yaml", k.do("get mw shop -n edge1 -o yaml"))
	assert.Contains(t, k.run("apply", "-f", exported), "unchanged (version 6)")

	k.do("delete mw shop -n edge1 --dry-run=server")
	assert.Nil(t, k.work().DeletionTimestamp)
	k.do("delete mw shop -n edge1 --timeout", testenv.Patience.String())
	assert.Empty(t, k.Values())
	assert.Equal(t, shop+" created\n", k.do("create -f", k.shop("seven")))
	assert.Contains(t, k.exits(1, "create -f", k.shop("seven")), "already exists")
	k.awaitHealthy("seven")

	watch := k.command("get mw -n edge1 -w -o wide")
	stdout, err := watch.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, watch.Start())
	defer func() { _, _ = watch.Process.Kill(), watch.Wait() }()
	rows := make(chan string, 100)
	go func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			rows <- lines.Text()
		}
	}()
	assert.Regexp(t, `^NAME +VERSION .* MESSAGE$`, testenv.Receive(t, rows))
	k.do("patch mw shop -n edge1 --type json -p", `[{"op": "add", "path": "/spec/manifestConfigs/0/conditionRules",
		"value": [{"type": "CEL", "condition": "Healthy", "celExpressions": ["false"], "message": "odd\u001b[31m"}]}]`)
	row := ""
	for !strings.Contains(row, "odd") {
		row = testenv.Receive(t, rows)
	}
	assert.Regexp(t, `^shop +9 +True +True +InProgress .*odd\\x1b\[31m`, row)
	assert.NotContains(t, k.do("describe mw shop -n edge1"), "\x1b")
}

func TestKubectlFindsItsWayRoundTheHub(t *testing.T) {
	t.Parallel()
	k := newSite(t).startHub("").kubectl()

	assert.Regexp(t, `clusters +spokewire.io/v1alpha1 +false +Cluster\nmanifestworks +mw,bundle,bundles +work.open-cluster-management.io/v1 +true +ManifestWork\n$`, k.do("api-resources"))
	assert.Contains(t, k.do("version"), "Server Version: v")
	assert.Regexp(t, `(?s)FIELD: type <string>.*ServerSideApply.*reports them as conflicts`, k.do("explain mw.spec.manifestConfigs.updateStrategy.type"))
	assert.Regexp(t, `unhealthy\s+<integer>`, k.do("explain cluster --recursive"))

	list := k.file("list.yaml", `apiVersion: v1
kind: List
items:
- {apiVersion: spokewire.io/v1alpha1, kind: Cluster, metadata: {name: edge2}}
- {apiVersion: spokewire.io/v1alpha1, kind: Cluster, metadata: {name: edge3, labels: {region: north}}}
`)
	assert.Equal(t, "cluster.spokewire.io/edge2 created\ncluster.spokewire.io/edge3 created\n", k.do("apply -f", list))
	assert.Equal(t, "cluster.spokewire.io/edge2 unchanged\ncluster.spokewire.io/edge3 unchanged\n", k.do("apply -f", list))
	k.do("apply --server-side -f", list)
	assert.Regexp(t, `^NAME .*\nedge1 .*\nedge2 .*\nedge3 .*\n$`, k.do("get clusters --chunk-size 1"))
	assert.Regexp(t, `^NAME .*\nedge3 +Active`, k.do("get namespaces -l region=north"))
	assert.Regexp(t, `(?s)Events:.*cluster added`, k.do("describe cluster edge3"))
	k.do("delete -f", list)

	assert.Contains(t, k.do("get mw"), `there is no cluster "default"`)
	assert.Contains(t, k.exits(1, "get mw shop"), `there is no cluster "default"`)
	content, err := os.ReadFile(k.shop("one"))
	require.NoError(t, err)
	misspelt := k.file("misspelt.yaml", strings.Replace(string(content), "updateStrategy", "updateStratgy", 1))
	for _, verb := range []string{"create", "apply", "apply --server-side"} {
		assert.Contains(t, k.exits(1, verb+" -f", misspelt), `unknown field "spec.manifestConfigs[0].updateStratgy"`, verb)
	}

	k.do("apply -f", k.shop("one", `{apiVersion: v1, kind: Namespace, metadata: {name: data}}`))
	assert.Contains(t, k.do("apply --dry-run=server -f", k.shop("one")), "Warning: this edit deletes Namespace data")
	const counter = `{apiVersion: example.com/v1, kind: Counter, metadata: {name: a}, spec: {count: 9007199254740993}}`
	assert.Contains(t, k.exits(1, "apply -f", k.shop("one", counter)), "kubectl has rounded 9007199254740993 to 9007199254740992")
	k.do("apply --server-side -f", k.shop("one", counter))
	k.setEditor("s/value: one/value: two/")
	assert.Contains(t, k.exits(1, "edit mw shop -n edge1"), "kubectl has rounded")
	assert.Contains(t, k.do("get mw shop -n edge1 -o yaml"), "count: 9007199254740993")

	assert.Contains(t, k.do("replace -f", k.shop("two")), "replaced")
	assert.Contains(t, k.exits(1, "delete cluster", fixture.Cluster), "it still has 1 bundle(s)")
}
