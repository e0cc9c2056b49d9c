package mqtt

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/spokewire/spokewire/internal/pki"
)

const plainConfig = `brokerHost: broker.example:8883
topics:
  sourceEvents: sources/hub/clusters/+/sourceevents
  agentEvents: sources/hub/clusters/+/agentevents
`

// load reads an mqtt.yaml that lies beside a ca.crt and an empty.crt.
func load(t *testing.T, text string) (Config, error) {
	t.Helper()
	dir := t.TempDir()
	authority, err := pki.LoadOrCreate(filepath.Join(dir, "ca.pem"))
	require.NoError(t, err)
	for name, content := range map[string][]byte{"mqtt.yaml": []byte(text), "ca.crt": authority.CertificatePEM(), "empty.crt": nil} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return LoadConfig(filepath.Join(dir, "mqtt.yaml"))
}

func TestLoadConfigReadsTheFileAsItWasSaved(t *testing.T) {
	want, err := load(t, plainConfig)
	require.NoError(t, err)
	require.Equal(t, "broker.example:8883", want.BrokerHost)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plainConfig)
	require.NoError(t, err)

	for name, text := range map[string]string{
		"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(plainConfig, "\n", "\r\n"),
		"UTF-16":          utf16,
		"comments":        "# The broker\n---\n" + plainConfig + "unknownKey: 1 # ignored\n",
		"empty documents": "---\n# nothing\n---\n" + plainConfig + "---\n",
		"JSON with tabs":  "{\n\t\"brokerHost\": \"broker.example:8883\",\n\t\"topics\": {\"sourceEvents\": \"" + want.Topics.SourceEvents + "\", \"agentEvents\": \"" + want.Topics.AgentEvents + "\"}\n}",
	} {
		got, err := load(t, text)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestACAFileOrUseTLSAloneTurnsTLSOn(t *testing.T) {
	for text, secure := range map[string]bool{plainConfig: false, plainConfig + "caFile: ca.crt": true, plainConfig + "useTLS: true": true} {
		config, err := load(t, text)
		require.NoError(t, err)
		tlsConfig, err := config.tlsConfig()
		require.NoError(t, err)
		assert.Equal(t, secure, tlsConfig != nil)
	}
}

func TestAPasswordIsReadAsTyped(t *testing.T) {
	for _, typed := range []string{"0123", "1.10", "yes", "1e3", "2026-01-01"} {
		config, err := load(t, plainConfig+"password: "+typed)
		require.NoError(t, err)
		assert.Equal(t, typed, config.Password)
	}
}

func TestAMisplacedPasswordIsNotRepeated(t *testing.T) {
	for text, cause := range map[string]string{
		plainConfig + "proxyURL: http://site:se/cret@proxy.example": "percent-encoded",
		plainConfig + "proxyURL: http://site:1#cret@proxy.example":  "percent-encoded",
		plainConfig + "password: *secret":                           "put it in quotes",
		"brokerHost: mqtt://site:secret@broker.example:1883":        "keys of their own",
	} {
		_, err := load(t, text)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "cret")
	}
}

func TestAMalformedProxyVariableIsAnErrorWhereItApplies(t *testing.T) {
	config := Config{BrokerHost: "broker.example:443", WebSocket: true}
	t.Setenv("NO_PROXY", "other.example")
	t.Setenv("HTTPS_PROXY", "proxy.example:3128")
	proxy, err := config.proxy("https")
	require.NoError(t, err)
	assert.Equal(t, "http://proxy.example:3128", proxy.String())

	t.Setenv("HTTPS_PROXY", "http://site:p%ss@proxy.example:3128")
	_, err = config.proxy("https")
	require.ErrorContains(t, err, "HTTPS_PROXY: it must be")
	t.Setenv("NO_PROXY", "broker.example")
	proxy, err = config.proxy("https")
	require.NoError(t, err)
	assert.Nil(t, proxy)
}

func TestLoadConfigNamesTheFault(t *testing.T) {
	for text, cause := range map[string]string{
		"": "brokerHost",
		strings.Replace(plainConfig, "broker.", "tcp://broker.", 1): "without a scheme",
		"brokerHost: a:1":                                  "topics.sourceEvents",
		plainConfig + "webSocketPath: /ws":                 "needs webSocket",
		plainConfig + "webSocket: true\nwebSocketPath: ws": "must be a path",
		plainConfig + "proxyURL: socks5://proxy.example":   "proxyURL: it must be http",
		plainConfig + "keepAlive: 20s":                     "keepAlive must be a number of seconds",
		plainConfig + "pubQoS: 3":                          "0, 1 or 2",
		plainConfig + "caFile: missing.crt":                "caFile: open",
		plainConfig + "caFile: empty.crt":                  "is empty",
		plainConfig + "caFile: mqtt.yaml":                  "no PEM certificate",
		plainConfig + "clientCertFile: ca.crt":             "given together",
		plainConfig + "brokerHost: other.example:1":        `"brokerHost" already`,
		plainConfig + "---\ncaFile: ca.crt":                "more than one document",
	} {
		_, err := load(t, text)
		require.ErrorContains(t, err, cause)
		assert.ErrorContains(t, err, "mqtt.yaml")
	}
}
