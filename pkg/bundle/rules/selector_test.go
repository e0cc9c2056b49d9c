package rules_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/bundle/rules"
	"github.com/spokewire/spokewire/test/fixture"
)

var selectable = fixture.Object(`{apiVersion: v1, kind: A, metadata: {annotations: {a.io/b: hunter2, c~d: e}},
	spec: {replicas: 2, args: [a, b, c], env: [{name: A, value: "1"}, {name: B, value: "2"}], ports: [{port: 80}, {port: 443}]}}`).Object

// selectIn takes an expression as "LANGUAGE TEXT".
func selectIn(expression string) (string, error) {
	language, text, _ := strings.Cut(expression, " ")
	texts := map[string][]string{language: {text}}
	selector, err := rules.CompileSelector(texts["path"], texts["pointer"], texts["jq"])
	if err != nil {
		return "", err
	}
	locations, err := selector.Select(selectable)
	var places []string
	for _, location := range locations {
		places = append(places, fmt.Sprint(location))
	}
	slices.Sort(places)
	return strings.Join(places, ""), err
}

func TestASelectorNamesPlacesThatExist(t *testing.T) {
	for expression, want := range map[string]string{
		`path .spec`:                                       "[spec]",
		`path $.spec`:                                      "[spec]",
		`path .spec.replicas`:                              "[spec replicas]",
		`path .spec.missing.deeper`:                        "",
		`path .spec.env[*].value`:                          "[spec env 0 value][spec env 1 value]",
		`path .spec.env[?(@.name=="B")].value`:             "[spec env 1 value]",
		`path .spec.env[?(@.name=="B")]`:                   "[spec env 1]",
		`path ..port`:                                      "[spec ports 0 port][spec ports 1 port]",
		`path .metadata.annotations.*`:                     "[metadata annotations a.io/b][metadata annotations c~d]",
		`path .metadata.annotations.a\.io/b`:               "[metadata annotations a.io/b]",
		`path .metadata.annotations['a.io/b']`:             "[metadata annotations a.io/b]",
		`pointer /spec/args/1`:                             "[spec args 1]",
		`pointer /spec/args/9`:                             "",
		`pointer /missing/0/a`:                             "",
		`pointer /metadata/annotations/a.io~1b`:            "[metadata annotations a.io/b]",
		`pointer /metadata/annotations/c~0d`:               "[metadata annotations c~d]",
		`jq .spec.replicas, .spec.missing # comment`:       "[spec replicas]",
		`jq .spec.env[] | select(.name == "A")`:            "[spec env 0]",
		`jq .spec.ports[] | select(.port > 100) | .port`:   "[spec ports 1 port]",
		`jq .spec.args[-1]`:                                "[spec args 2]",
		`jq .spec.args[1:]`:                                "[spec args 1][spec args 2]",
		`jq .spec.env[1:][].name`:                          "[spec env 1 name]",
		`jq .spec.missing[]?`:                              "",
		`jq .spec | select($ENV.PATH != null) | .replicas`: "",
	} {
		got, err := selectIn(expression)
		require.NoError(t, err, expression)
		assert.Equal(t, want, got, expression)
	}
}

func TestABadSelectorIsNamedAndQuotesNoValue(t *testing.T) {
	for expression, cause := range map[string]string{
		`path spec.replicas`:             "starts with a dot",
		`path .spec.env[`:                "not a JSONPath",
		`path .spec.args[0]`:             "use a JSON pointer",
		`pointer spec`:                   "must start with a slash",
		`pointer /a~2`:                   "~0",
		`pointer /spec/args/first`:       "no index",
		`jq `:                            "must be a path expression",
		`jq .spec[`:                      "unexpected",
		`jq .a) | (.b`:                   "unexpected",
		`jq nosuch`:                      "not defined",
		`jq .spec.missing[]`:             "[]?",
		`jq .metadata.annotations[][]`:   "no path",
		`jq .spec.replicas + 1`:          "no path",
		`jq range(100000) as $i | .spec`: "more than",
	} {
		_, err := selectIn(expression)
		require.ErrorContains(t, err, cause, expression)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := selectIn(`jq def forever: forever; forever`)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
