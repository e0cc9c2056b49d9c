package specdiff_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/internal/specdiff"
	"github.com/spokewire/spokewire/test/fixture"
)

func changes(t *testing.T, before, after workv1.ManifestWorkSpec) []specdiff.Change {
	t.Helper()
	found, err := specdiff.Specs(before, after, redact.Numbered())
	require.NoError(t, err)
	return found
}

func TestASummaryNamesObjectsAndFields(t *testing.T) {
	a, b := fixture.ConfigMap("shop", "a", "1"), fixture.ConfigMap("shop", "b", "1")
	widget := func(version string) string {
		return `{apiVersion: example.com/` + version + `, kind: Widget, metadata: {name: w}}`
	}
	for want, specs := range map[string][2]workv1.ManifestWorkSpec{
		"": {fixture.Work("", a, b), fixture.Work("", b, a)},
		"added ConfigMap shop/b; removed ConfigMap shop/a":           {fixture.Work("", a), fixture.Work("", b)},
		"Deployment shop/web: .spec.replicas 2 -> 3":                 {fixture.Work("", a, fixture.Deployment("shop", 2)), fixture.Work("", fixture.Deployment("shop", 3), a)},
		`Widget w: .apiVersion "example.com/v1" -> "example.com/v2"`: {fixture.Work("", widget("v1")), fixture.Work("", widget("v2"))},
		"options: .deleteOption added, .manifestConfigs removed":     {fixture.Work(fixture.ReadOnly, a), fixture.Work(fixture.Orphan, a)},
		`Secret s: .data.b "REDACTED0002" -> "REDACTED0003"`:         {fixture.Work("", secret("Yg==")), fixture.Work("", secret("Yw=="))},
	} {
		assert.Equal(t, want, specdiff.Summary(changes(t, specs[0], specs[1])))
	}
}

func secret(b string) string {
	return `{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: YQ==, b: ` + b + `}}`
}

func TestADiffShowsWhichValueOfASecretHasChanged(t *testing.T) {
	text, err := changes(t, fixture.Work("", secret("Yg==")), fixture.Work("", secret("Yw==")))[0].Unified("old", "new")
	require.NoError(t, err)
	assert.Equal(t, `--- Secret s (old)
+++ Secret s (new)
@@ -1,7 +1,7 @@
 apiVersion: v1
 data:
   a: REDACTED0001
-  b: REDACTED0002
+  b: REDACTED0003
 kind: Secret
 metadata:
   name: s
`, text)
}

func TestAChangeInTheLastDigitOfALargeNumberShows(t *testing.T) {
	for digits, want := range map[string]string{"12345678901234567890123": "+size: 123456789012345678901235\n", "0.12345678901234567890123": `+  "size": 0.123456789012345678901235`} {
		change := specdiff.Change{Before: []byte(`{"size":` + digits + `4}`), After: []byte(`{"size":` + digits + `5}`)}
		text, err := change.Unified("old", "new")
		require.NoError(t, err)
		assert.Contains(t, text, want)
	}
}

func TestAChangeOfAnAnnotationAloneShowsWithoutASecretInIt(t *testing.T) {
	after := &workv1.ManifestWork{}
	after.Annotations = map[string]string{"owner": "web", "copy": string(fixture.JSON(secret("Yg==")))}
	found, err := specdiff.Bundles(&workv1.ManifestWork{}, after, redact.Numbered())
	require.NoError(t, err)
	assert.JSONEq(t, `{"metadata": {"annotations": {"owner": "web", "copy": "REDACTED0001"}}}`, string(found[0].After))
}
