package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

func TestALeakedSecretIsNeverInTheLogsFilesAndCanBeErased(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("").startAgent("--allow-secret-feedback")
	k, name := s.kubectl(), s.Name+"/db"
	const leaked, replaced, mark = "hunter2-leaked!", "hunter2-replace", "ERASED-BY-THE-HUB-"
	encode := func(value string) string { return base64.StdEncoding.EncodeToString([]byte(value)) }
	// The agent reports the value twice: as feedback, and in the message of a rule.
	ship := func(value string) {
		k.do("apply -f", s.workFile(`manifestConfigs:
- resourceIdentifier: {resource: secrets, namespace: "*", name: db}
  feedbackRules: [{type: JSONPaths, jsonPaths: [{name: password, path: .data.password}]}]
  conditionRules: [{condition: Strong, type: CEL, celExpressions: ["false"], messageExpression: "'weak: ' + object.data.password"}]`,
			fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: db}, stringData: {password: %q}}`, s.Name, value)))
		testenv.Eventually(t, func(c *assert.CollectT) {
			status, _ := s.try("get", "shop", "--cluster", "edge1", "-o", "json")
			assert.Contains(c, status, `"string": "`+encode(value))
			assert.Contains(c, status, "weak: "+encode(value))
		})
	}
	lacks := func(text, what string, values ...string) {
		for _, value := range values {
			assert.False(t, strings.Contains(text, value) || strings.Contains(text, encode(value)), "%s has %s", what, value)
		}
	}
	filesLackBoth := func() {
		paths, err := filepath.Glob(filepath.Join(s.hub.DataDir, "hub.db*"))
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			lacks(mustRead(t, path), path, leaked, replaced)
		}
	}
	ship(leaked)
	then := s.work().ResourceVersion
	assert.Contains(t, s.run("log", "erase", "--secret", name), "has no old values in the log")
	ship(replaced)
	filesLackBoth()

	_, err := s.try("log", "erase", "--secret", "db")
	require.ErrorContains(t, err, "NAMESPACE/NAME")
	_, err = s.try("log", "erase", "--secret", name+"x")
	require.ErrorContains(t, err, "the log has no Secret")
	assert.Contains(t, s.run("log", "erase", "--secret", name, "--dry-run"), "would erase from bundle edge1/shop: version 1; 1 last-applied copy; ")
	require.Contains(t, s.run("log", "export", "--show-secrets"), leaked)
	assert.Regexp(t, `^erased from bundle edge1/shop: version 1; 1 last-applied copy; \d status.*\nold values .* \(event \d+\)`, s.run("log", "erase", "--secret", name))

	backup := filepath.Join(s.dir, "hub.tar.gz")
	s.run("backup", "-o", backup)
	require.NoError(t, s.hub.Stop())
	lacks(s.hub.Log(), "the hub's output", leaked, replaced)
	require.NoError(t, os.RemoveAll(s.hub.DataDir))
	s.run("restore", backup, "--data-dir", s.hub.DataDir)
	filesLackBoth()
	assert.Contains(t, s.run("log", "erase", "--secret", name, "--data-dir", s.hub.DataDir), "has no old values in the log")
	s.start(s.hub.Process)

	assert.Contains(t, s.run("log", "verify"), "are sound")
	assert.Regexp(t, `erase +admin +old values of Secret`, s.onShop("history"))
	export := s.run("log", "export", "--show-secrets")
	for what, shown := range map[string]string{
		"export": export, "history": s.onShop("history", "--show-secrets"),
		"diff": s.onShop("diff"), "the past": s.onShop("get", "--at", then, "-o", "yaml"),
	} {
		lacks(shown, what, leaked)
		assert.Contains(t, shown, mark, what)
	}
	s.run("replay", s.file("export.jsonl", export))
	_, err = s.try("rollback", "shop", "--cluster", "edge1")
	require.ErrorContains(t, err, `version 1 has lost the values of a Secret to "hub log erase"`)
	ship(leaked)
}
