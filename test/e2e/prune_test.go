package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func claim(name string) string {
	return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: shop, name: ` + name + `}}`
}

func TestAPreciousObjectIsPrunedOnlyIfThatIsConfirmed(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	crd := "widgets." + s.Name + ".example.com"
	secret := func(value string) string { return s.Manifest("v1 Secret", "key", "stringData: {key: "+value+"}") }
	require.Zero(t, s.applyPlain(documents(secret("hunter1"), s.ConfigMap("a", "1"), fixture.WidgetCRD(s.Name+".example.com", "v1")), "--wait").code)

	preview := s.applyPlain(secret("hunter2"), "--dry-run")
	assert.Zero(t, preview.code)
	assert.Contains(t, preview.stdout, "-  key: REDACTED0001\n+  key: REDACTED0002\n")
	assert.True(t, strings.HasSuffix(preview.stdout, "bundle edge1/shop updated (version 2) (dry run)\n"+
		"bundle edge1/shop would prune ConfigMap "+s.Name+"/a\n"+
		"bundle edge1/shop would prune CustomResourceDefinition "+crd+", which needs confirmation\n"), preview.stdout)
	assert.NotContains(t, s.applyPlain(secret("hunter2"), "--dry-run=server", "-o", "json").stdout, "hunter")
	assert.Contains(t, s.applyPlain(secret("hunter2"), "--dry-run", "--show-secrets").stdout, "+  key: hunter2\n")

	unconfirmed := s.hub.Command(t.Context(), "apply", "-f", s.file("secret.yaml", secret("hunter2")), "--cluster", "edge1", "--name", "shop")
	unconfirmed.Env, unconfirmed.Stdin = append(unconfirmed.Env, "SPOKEWIRE_CONFIRM_PRUNE=true"), strings.NewReader("y\n")
	refusal, err := unconfirmed.CombinedOutput()
	require.EqualError(t, err, "exit status 1")
	assert.Contains(t, string(refusal), "CustomResourceDefinition "+crd+", of bundle edge1/shop\nIf that is meant, give --confirm-prune")
	assert.EqualValues(t, 1, s.work().Generation)

	confirmed := s.applyPlain(secret("hunter2"), "--confirm-prune", "--wait")
	require.Zero(t, confirmed.code, confirmed.stderr)
	assert.Contains(t, confirmed.stderr, "bundle edge1/shop prunes CustomResourceDefinition "+crd+"\n")
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Nil(c, s.Get(testenv.CRDs, crd)) })
	assert.Empty(t, s.Values())
}

func TestNoBundleIsStoredBeforeAllAreConfirmed(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	a := s.ConfigMap("a", "1")
	s.apply("", a, claim("data"))
	other := s.file("other.yaml", `{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork, metadata: {name: other, namespace: edge1}, spec: {workload: {manifests: [`+a+`]}}}`)
	assert.Equal(t, 6, s.pipe("", "apply", "-f", other, "-f", s.workFile("", a), "--detailed-exit-codes").code)
	assert.NotContains(t, s.run("get"), "other")
	s.apply(fixture.OrphanOnly("resource: persistentvolumeclaims, namespace: shop, name: data"), a)
}

// An agent that has the first version and skips the second owns the Namespace when it gets the third.
func TestANamespaceThatAnUnreportedVersionHadNeedsConfirmation(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	inside, outside := fixture.ConfigMap("shop", "a", "1"), fixture.ConfigMap("other", "a", "1")
	s.apply("", `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`, inside)
	s.apply("", inside)
	_, err := s.try("apply", "-f", s.workFile("", outside))
	require.ErrorContains(t, err, "Namespace shop, of bundle edge1/shop")
	assert.Contains(t, s.kubectl().do("apply --dry-run=server -f", s.workFile("", outside)), "this edit deletes Namespace shop")
}

func TestAPruneNamesTheFoldersThatWereNotRead(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	folder := filepath.Dir(s.file("app/a.yaml", s.ConfigMap("a", "1")))
	s.file("app/sub/b.yaml", s.ConfigMap("b", "1"))
	require.NoError(t, os.Symlink("sub", filepath.Join(folder, "link")))
	apply := []string{"apply", "-f", folder, "--cluster", "edge1", "--name", "shop"}
	assert.Empty(t, s.pipe("", append(apply, "-R")...).stderr)
	assert.Contains(t, s.pipe("", apply...).stderr, fmt.Sprintf("not read: %s/link, %[1]s/sub; -R", folder))
}

func TestAnEditDuringTheQuestionIsAskedAboutToo(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	a := s.ConfigMap("a", "1")
	question := func(name string) string {
		return `hold:\s+PersistentVolumeClaim shop/` + name + `, of bundle edge1/shop\s+Delete them\? \[y/N\] $`
	}
	s.apply("", a)
	for _, args := range [][]string{
		{"apply", "-f", "-", "--cluster", "edge1", "--name", "shop"},
		{"rollback", "shop", "--cluster", "edge1", "--to", "1"},
	} {
		start := func() *terminal {
			cmd := s.hub.Command(t.Context(), args...)
			if args[0] == "apply" { // The answer does not come through the pipe.
				cmd.Stdin = strings.NewReader(a)
			}
			return onTerminal(t, cmd)
		}
		s.apply("", a, claim("data"))
		term := start()
		term.answer(question("data"), "y\n", func() { s.apply("", a, claim("data"), claim("late")) })
		term.answer(question("late"), "\n", func() {})
		screen, code := term.wait()
		assert.Equal(t, 1, code)
		assert.Contains(t, screen, "the prune was not confirmed")
		assert.Len(t, s.work().Spec.Workload.Manifests, 3)

		// What prunes nothing more is no reason to ask again.
		term = start()
		term.answer(`shop/data.*\s+.*shop/late.*\s+Delete them`, "yes\n", func() { s.apply("", s.ConfigMap("b", "1"), claim("data"), claim("late")) })
		screen, code = term.wait()
		assert.Zero(t, code, screen)
		assert.Len(t, s.work().Spec.Workload.Manifests, 1)
	}
}
