package rules_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/bundle/rules"
	"github.com/spokewire/spokewire/test/fixture"
)

func ExampleCompilePath() {
	path, err := rules.CompilePath(".status.replicas")
	if err != nil {
		panic(err)
	}
	fmt.Println(path.Find(map[string]any{"status": map[string]any{"replicas": 3}}))
	// Output: [3] <nil>
}

func TestCompilePathRefusesWhatIsOnlyATemplate(t *testing.T) {
	for _, expression := range []string{"", "status", "{.status}", ".a}{.b", ".a} text {.b", `"text"`, "range .a[*]", ".a[", "7"} {
		_, err := rules.CompilePath(expression)
		assert.Error(t, err, expression)
	}
}

func TestFind(t *testing.T) {
	object := fixture.Object(`{kind: X, empty: [], none: null, map: {d: 4, a: 1, c: 3, b: 2}, dotted: {a.b/c: v}, secret: hunter2,
		list: [{type: B, value: 2}, {type: A, value: 1}]}`).Object
	for expression, want := range map[string][]any{
		".missing.deeper":             nil,
		".none":                       nil,
		".empty[0]":                   nil,
		`.dotted.a\.b/c`:              {"v"},
		`.list[?(@.type=="A")].value`: {int64(1)},
		".list[*].type":               {"B", "A"},
		".map.*":                      {int64(1), int64(2), int64(3), int64(4)},
	} {
		path, err := rules.CompilePath(expression)
		require.NoError(t, err, expression)
		found, err := path.Find(object)
		require.NoError(t, err, expression)
		assert.Equal(t, want, found, expression)
	}

	path, err := rules.CompilePath(".secret[?(@.a==1)]")
	require.NoError(t, err)
	_, err = path.Find(object)
	require.ErrorContains(t, err, "does not fit")
	assert.NotContains(t, err.Error(), "hunter2")
}
