package store

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzCanonicalJSON(f *testing.F) {
	for _, seed := range []string{
		` { "b" : [ 1.0, -0, 1E+2, 12345678901234567890123, {}, [ ], null, true ] , "a" : {"d": 1, "c": 2} } `,
		`{"a": "<>& \u003c \u2028 \/ \" \\ \b\f\n\r\t \u0008 \u001F \u007f \u00e9 \ufffd"}`, "{\"a\": \"\u2029 é \x7f \xff\"}",
		`{"a b": 1, "a": 2, "a\"": 3, "\u0062": 4, "<": 5, "A": 6, "": 7, "é": 8, "\n": 9}`,
		"{\"\uff5e\": 1, \"\U0001F600\": 2}", `{"\uff5e": 1, "\ud83d\ude00": 2}`, `{"\uFF5E": 1, "\uD83D\uDE00": 2}`, `"\ud800"`,
		`{"a": 1, "a": 2}`, `{"a": 1} more`, `{`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		want, wantErr := reencode(data)
		got, err := canonicalJSON(data)
		require.Equal(t, wantErr, err)
		require.Equal(t, string(want), string(got))
	})
}
