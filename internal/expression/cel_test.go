package expression_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/expression"
	"github.com/spokewire/spokewire/test/fixture"
)

func evaluation() *expression.Evaluation {
	object := fixture.Parse[map[string]any](`{spec: {image: "web:1.2.3", ports: [80, 443]}, status: {conditions: [{type: Ready, status: "True"}]}, empty: {conditions: []}}`)
	object["text"], object["many"] = strings.Repeat("x", 1<<20), make([]any, 2000)
	return &expression.Evaluation{Object: object}
}

func holds(t *testing.T, v *expression.Evaluation, text string) (bool, error) {
	t.Helper()
	e, err := expression.CompileCondition(text)
	require.NoError(t, err, text)
	return v.Holds(e)
}

func TestEveryLibraryOfOCMIsThere(t *testing.T) {
	for _, text := range []string{
		`hasConditions(object.status) && !hasConditions(object.spec) && !hasConditions(object.empty) && !hasConditions(1)`,
		`object.status.conditions.exists(c, c.type == "Ready" && c.status == "True")`,
		`object.?nothing.orValue("none") == "none"`,
		`object.spec.image.split(":").join("/").replace("web", "a").replace(".", "", 1) == "a/12.3" && ["a", "b"].join() == "ab" && "%d".format([1]) == "1"`,
		`object.spec.ports.isSorted() && object.spec.image.find("[0-9]+") == "1" && object.spec.image.matches("^web")`,
		`url("https://example.com/a").getHost() == "example.com" && quantity("1Gi").isGreaterThan(quantity("1G"))`,
		`cidr("10.0.0.0/8").containsIP(ip("10.1.2.3")) && !format.dns1123Label().validate("web").hasValue()`,
		`object.spec.ports.indexOf(443) == 1 && object.spec.image.lastIndexOf(".") == 7 && isQuantity("1e3") && isQuantity("1E") && !isQuantity("e")`,
		`semver("1.2.3").isLessThan(semver("1.10.0"))`,
		`object.many.map(a, a).size() == 2000 && object.text.contains("x") && "text" in object`,
	} {
		result, err := holds(t, evaluation(), text)
		require.NoError(t, err, text)
		assert.True(t, result, text)
	}
}

func TestWhatCannotWorkDoesNotCompile(t *testing.T) {
	for text, cause := range map[string]string{
		"object.a ==":            "not valid CEL at line 1, column 12",
		"true &&\n obj.a":        "line 2, column 2: undeclared reference to 'obj'",
		"result":                 "undeclared reference to 'result'",
		`"yes"`:                  "gives string, not bool",
		`object.a.matches("(")`:  "invalid matches argument",
		"":                       "not valid CEL",
		strings.Repeat("(", 1e4): "not valid CEL",
	} {
		_, err := expression.CompileCondition(text)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "\n")
	}
	_, err := expression.CompileMessage("result")
	assert.ErrorContains(t, err, "gives bool, not string")
}

func TestAnExpressionIsCompiledOnceWhileItIsHeld(t *testing.T) {
	first, err := expression.CompileCondition("object.a")
	require.NoError(t, err)
	second, _ := expression.CompileCondition("object.a")
	message, _ := expression.CompileMessage("object.a")
	assert.Same(t, first, second)
	assert.NotSame(t, first, message)
}

func TestEverythingIsCharged(t *testing.T) {
	for name, text := range map[string]string{
		"loops":           `object.many.all(a, object.many.all(b, object.text.size() > 0))`,
		"library calls":   `object.many.all(a, object.text.lowerAscii() != "")`,
		"searches":        `object.many.all(a, !(1 in object.many))`,
		"comparisons":     `object.many.all(a, object == object)`,
		"doubled strings": `[object.text]` + strings.Repeat(".map(a, dyn(a + a))", 40) + `.size() > 0`,
		"doubled lists":   `[object.many]` + strings.Repeat(".map(a, dyn(a + a))", 40) + `.size() > 0`,
		"nested lists":    `[[1]]` + strings.Repeat(".map(a, dyn([a, a]))", 40) + `.all(a, a == a)`,
		"exponents":       `quantity("1e1000000000").isGreaterThan(quantity("1"))`,
		"small exponents": `isQuantity("1e-99999999999999")`,
		"text searches":   `object.text.indexOf(object.text.substring(0, 100000) + "y") < 0`,
		"replace":         `object.text.replace("x", object.text) != ""`,
		"join":            `object.many.map(a, "").join(object.text) != ""`,
		"format":          `"%s".format([object.many.map(a, object.text)]) != ""`,
	} {
		_, err := holds(t, evaluation(), text)
		require.ErrorContains(t, err, "more than 1000000", name)
	}

	message, err := expression.CompileMessage(`object.many.map(a, object.text.upperAscii())[0]`)
	require.NoError(t, err)
	_, err = evaluation().Message(message, true)
	assert.ErrorContains(t, err, "costs more than 1000000")
}

func TestTheRulesOfOneObjectShareABudget(t *testing.T) {
	v, runs := evaluation(), 0
	var err error
	for ; err == nil && runs < 1000; runs++ {
		_, err = holds(t, v, `!object.text.contains("y")`)
	}
	require.ErrorContains(t, err, "more than 10000000 together")
	assert.InDelta(t, 96, runs, 2, "each run reads 1 MiB, at ten bytes for a unit")
	_, err = holds(t, v, "true")
	assert.ErrorContains(t, err, "together")
}
