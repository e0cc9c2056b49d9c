package nats

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const plainConfig = `brokerHost: nats.example:4222
topics:
  sourceEvents: sources/hub/clusters/+/sourceevents
  agentEvents: sources/hub/clusters/+/agentevents
`

func load(t *testing.T, text string) (Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "nats.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return LoadConfig(path)
}

func TestLoadConfigReadsTheFileAsItWasSaved(t *testing.T) {
	const text = plainConfig + "token: 0123\n"
	want, err := load(t, text)
	require.NoError(t, err)
	require.Equal(t, "0123", want.Token)

	for name, text := range map[string]string{
		"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"comments":        "# The server\n---\n" + text + "unknownKey: 1 # ignored\npassword:\n",
		"empty documents": "---\n# nothing\n---\n" + text + "---\n",
		"JSON": `{"brokerHost": "nats.example:4222", "token": "0123",
			"topics": {"sourceEvents": "` + want.Topics.SourceEvents + `", "agentEvents": "` + want.Topics.AgentEvents + `"}}`,
	} {
		got, err := load(t, text)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestLoadConfigNamesTheFault(t *testing.T) {
	for text, cause := range map[string]string{
		"": "brokerHost",
		strings.Replace(plainConfig, "nats.", "nats://nats.", 1): "without a scheme",
		"brokerHost: a:1": "topics.sourceEvents",
		plainConfig + "  agentBroadcast: $share/a b/clusters/+/agentbroadcast": "queue group",
		plainConfig + "password: a":                    "needs a username",
		plainConfig + "username: a\ntoken: b":          "only one of",
		plainConfig + "credentialsFile: missing.creds": "credentialsFile: open",
		plainConfig + "credentialsFile: nats.yaml":     "JWT and seed",
		plainConfig + "caFile: nats.yaml":              "no PEM certificate",
		plainConfig + "---\ntoken: a":                  "more than one document",
	} {
		_, err := load(t, text)
		require.ErrorContains(t, err, cause)
		assert.ErrorContains(t, err, "nats.yaml")
	}
}
