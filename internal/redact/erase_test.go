package redact

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnEraserTakesOnlyItsSecret(t *testing.T) {
	mark := Mark("0123456789")
	spell := strings.NewReplacer("MARK", mark, "DB", `"kind":"Secret","metadata":{"name":"db"}`, "OTHER", `"kind":"Secret","metadata":{"name":"db","namespace":"other"}`).Replace
	for name, c := range map[string]struct {
		document, want string
		values, keys   []string
	}{
		"base64 is decoded":   {`{DB,"data":{"a":"b25l"},"stringData":{"b":"two"}}`, `{DB,"data":{"a":"MARK"},"stringData":{"b":"MARK"}}`, []string{"one", "two"}, nil},
		"a pull secret":       {`{DB,"data":{".dockerconfigjson":"e30="}}`, `{DB,"data":{".dockerconfigjson":"MARK"}}`, []string{"{}"}, nil},
		"another one stays":   {`[{OTHER,"data":{"a":"b25l"}},{"in":{DB,"data":{"a":"dHdv"}}}]`, `[{OTHER,"data":{"a":"b25l"}},{"in":{DB,"data":{"a":"MARK"}}}]`, []string{"two"}, nil},
		"a mark is no value":  {`{DB,"data":{"a":"MARK"}}`, `{DB,"data":{"a":"MARK"}}`, nil, nil},
		"a placeholder stays": {`{DB,"data":{"a":"${spokewire:values.k|base64}"}}`, `{DB,"data":{"a":"${spokewire:values.k|base64}"}}`, nil, []string{"k"}},
		"the text around a placeholder goes": {
			`{DB,"stringData":{"a":"one:${spokewire:values.k}"}}`, `{DB,"stringData":{"a":"MARK${spokewire:values.k}"}}`, []string{"one:${spokewire:values.k}"}, []string{"k"},
		},
		"a copy in an annotation": {
			`{"metadata":{"annotations":{"a":"{kind: Secret, metadata: {name: db}}","b":"{kind: Secret, metadata: {name: x}}"}}}`,
			`{"metadata":{"annotations":{"a":"MARK","b":"{kind: Secret, metadata: {name: x}}"}}}`, []string{"{kind: Secret, metadata: {name: db}}"}, nil,
		},
	} {
		eraser := NewEraser(mark, func(n Name) bool { return n == Name{"default", "db"} })
		assert.JSONEq(t, spell(c.want), string(eraser.JSON([]byte(spell(c.document)))), name)
		assert.Equal(t, [][]string{c.values, c.keys}, [][]string{eraser.Values, eraser.Keys}, name)
	}
}

func TestRedactionShowsAMarkAndNothingBesideIt(t *testing.T) {
	mark := Mark("0123456789")
	spell := strings.NewReplacer("MARK", mark, "ENCODED", base64.StdEncoding.EncodeToString([]byte(mark))).Replace
	assert.JSONEq(t, spell(`{"kind":"Secret","data":{"a":"MARK","b":"MARK"},"stringData":{"c":"MARK","d":"REDACTED0001"}}`),
		string(Numbered().JSON([]byte(spell(`{"kind":"Secret","data":{"a":"MARK","b":"ENCODED"},"stringData":{"c":"MARK:hunter2","d":"hunter2"}}`)))))
}
