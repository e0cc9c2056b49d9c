package placeholder_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation/field"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/placeholder"
	"github.com/spokewire/spokewire/test/fixture"
)

var site = placeholder.Site{
	Name: "edge1", Labels: map[string]string{"topology.kubernetes.io/zone": "north", "size": "4"},
	Values:   fixture.Parse[v1alpha1.Values](`{replicas: 3, on: true, octal: "010", db.host: db, loop: "${spokewire:name}", empty: ""}`),
	Defaults: fixture.Parse[v1alpha1.Values](`{replicas: 1, tag: v1, debug: false}`),
}

func holding(text string) workv1.ManifestWorkSpec {
	return fixture.Work("", fixture.ConfigMap("shop", "a", text))
}

// fill returns what becomes of one text in a manifest.
func fill(t *testing.T, text string, site placeholder.Site) (any, error) {
	t.Helper()
	work := holding(text)
	needs, errs := placeholder.Scan(work)
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	bindings, err := needs.Bind(site)
	if err != nil {
		return nil, err
	}
	filled, err := bindings.Fill(work.Workload.Manifests[0].Raw)
	require.NoError(t, err)
	var manifest struct {
		Data map[string]any `json:"data"`
	}
	require.NoError(t, json.Unmarshal(filled, &manifest))
	require.Len(t, manifest.Data, 1)
	return manifest.Data["value"], nil
}

func TestPlaceholdersAreFilledIn(t *testing.T) {
	for text, want := range map[string]any{
		"${spokewire:name}": "edge1",
		"${spokewire:labels.topology.kubernetes.io/zone}-${spokewire:values.db.host}": "north-db",
		"${spokewire:values.replicas}":         "3",
		"${spokewire:values.replicas|int}":     3.0,
		"${spokewire: labels.size | int }":     4.0,
		"${spokewire:values.debug|bool}":       false,
		"web:${spokewire:values.tag}":          "web:v1",
		"${spokewire:name|base64}":             "ZWRnZTE=",
		`{"site": ${spokewire:name|json}}`:     `{"site": "edge1"}`,
		"${spokewire:values.empty}":            "",
		"${spokewire:values.loop}":             "${spokewire:name}",
		"$${spokewire:name} ${spokewire:name}": "${spokewire:name} edge1",
		"$${spokewire: anything":               "${spokewire: anything",
	} {
		got, err := fill(t, text, site)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestWhatOnlyLooksLikeATemplatePassesThrough(t *testing.T) {
	const text = `for f in ${FILES:-a}; do echo $$ $${x} $(date) ${#f}; done
summary: '{{ $labels.instance }} at {{ .Values.name }}'; cluster.name: ${cluster.name}; ${{ github.sha }} $(POD_NAME) ${spokewire}`
	got, err := fill(t, text+" ${spokewire:name}", site)
	require.NoError(t, err)
	assert.Equal(t, text+" edge1", got)
}

func FuzzAValueStaysText(f *testing.F) {
	for _, seed := range []string{`", "other": "x`, "a\n---\nkind: Secret", `{"a": 1}`, "null", "$1 ${1} \\", "${spokewire:values.v}", "\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		value = strings.ToValidUTF8(value, "?")
		encoded, err := json.Marshal(value)
		require.NoError(t, err)
		for text, want := range map[string]string{"${spokewire:values.v}": value, "<${spokewire:values.v}>": "<" + value + ">"} {
			got, err := fill(t, text, placeholder.Site{Values: v1alpha1.Values{"v": encoded}})
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
	})
}

func TestFaultsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"${spokewire:values.b} ${spokewire:labels.a}": "labels.a is missing; values.b is missing",
		"${spokewire:values.octal|int}":               "values.octal is not a whole number",
		"${spokewire:name|bool}":                      "name is neither true nor false",
		"${spokewire:valus.a}":                        "manifests[0].data.value: Invalid value: has a malformed placeholder",
		"${spokewire:name":                            "malformed",
		"${spokewire:name|upper}":                     "malformed",
		"n=${spokewire:values.replicas|int}":          "must be a whole value",
	} {
		_, err := fill(t, text, site)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestPlaceholdersCannotShapeAManifestOrARule(t *testing.T) {
	for want, work := range map[string]workv1.ManifestWorkSpec{
		"a key takes no placeholder": fixture.Work("", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {"${spokewire:name}": x}}`),
		"apiVersion and kind":        fixture.Work("", `{apiVersion: v1, kind: "${spokewire:name}", metadata: {name: a}}`),
		"outside manifests": fixture.Work(`manifestConfigs: [{resourceIdentifier: {resource: pods, name: a},
			conditionRules: [{condition: A, type: CEL, celExpressions: ["${spokewire:values.a}"]}]}]`),
	} {
		_, errs := placeholder.Scan(work)
		assert.ErrorContains(t, errs.ToAggregate(), want)
	}
}

func TestAValueThatSpoilsTheBundleFailsItsCluster(t *testing.T) {
	for want, test := range map[string]struct {
		work  workv1.ManifestWorkSpec
		value string
	}{
		"metadata.namespace": {fixture.Work("", fixture.ConfigMap("${spokewire:values.v}", "a", "")), "No Label"},
		"Duplicate value":    {fixture.Work("", fixture.ConfigMap("shop", "a", ""), fixture.ConfigMap("shop", "${spokewire:values.v}", "")), "a"},
		"size limit":         {holding(strings.Repeat("${spokewire:values.v}", 10_000)), strings.Repeat("x", 200_000)},
	} {
		needs, errs := placeholder.Scan(test.work)
		require.Empty(t, errs)
		_, err := needs.Bind(placeholder.Site{Values: v1alpha1.Values{"v": json.RawMessage(`"` + test.value + `"`)}})
		require.ErrorContains(t, err, want)
		_, err = needs.Bind(placeholder.Site{Values: v1alpha1.Values{"v": json.RawMessage(`"b"`)}})
		assert.NoError(t, err)
	}
}

func TestOrphaningRulesFollowTheNamesOfTheirObjects(t *testing.T) {
	work := fixture.Work(fixture.OrphanOnly(`resource: configmaps, namespace: shop, name: "${spokewire:name}"`))
	filled := placeholder.Bindings{"name": "edge1"}.FillOptions(work)
	assert.Equal(t, "edge1", filled.DeleteOption.SelectivelyOrphan.OrphaningRules[0].Name)
	assert.Equal(t, "${spokewire:name}", work.DeleteOption.SelectivelyOrphan.OrphaningRules[0].Name)
}

func TestOnlyScalarsAreValues(t *testing.T) {
	path := field.NewPath("values")
	assert.Empty(t, placeholder.ValidateValues(site.Values, path))
	for _, values := range []string{`{a: 1.1}`, `{a: null}`, `{a: [x]}`, `{a: {b: c}}`, `{"a b": c}`, `{a: ` + strings.Repeat("x", 300_000) + `}`} {
		assert.Len(t, placeholder.ValidateValues(fixture.Parse[v1alpha1.Values](values), path), 1, "%.20s", values)
	}
}
