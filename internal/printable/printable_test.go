package printable

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyVisibleTextPasses(t *testing.T) {
	assert.Equal(t, `größe 'a' \x1b[2J\t\n\u202e`, Line("größe 'a' \x1b[2J\t\n\u202e"))
	assert.Equal(t, "a\\r\nb", Lines("a\r\nb"))
}

func TestAStreamEscapesControlsHoweverItIsCut(t *testing.T) {
	var out strings.Builder
	stream := Stream(&out)
	for _, b := range []byte("größe\t\x1b[2J\u009b\x7f\u202e\x9b\r\n") {
		_, err := stream.Write([]byte{b})
		require.NoError(t, err)
	}
	assert.Equal(t, "größe\t"+`\u001b[2J\u009b\u007f\u202e`+"\ufffd"+`\u000d`+"\n", out.String())
}

func TestYAMLKeepsDigitsAndEscapesControls(t *testing.T) {
	text, err := YAML([]byte(`{"big":[9007199254740993,18446744073709551615,-123456789012345678901234567890],"half":0.5,"text":"123456789012345678901","word":"a` + "\u009b" + `\u001b"}`))
	require.NoError(t, err)
	assert.Equal(t, `big:
- 9007199254740993
- 18446744073709551615
- -123456789012345678901234567890
half: 0.5
text: "123456789012345678901"
word: "a\x9B\e"
`, string(text))
}
