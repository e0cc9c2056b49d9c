package mqtt

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/transport/internal/configfile"
)

// FuzzToMessage takes user properties as lines of key=value.
func FuzzToMessage(f *testing.F) {
	const binary = "ce-specversion=1.0\nce-id=1\nce-source=hub\nce-type=t\n"
	f.Add("application/json", binary+"ce-time=2026-03-01T12:00:00.5Z\nce-resourceversion=7\nce-originalsource=", `{"manifests":[]}`)
	f.Add("", binary+"ce-datacontenttype=text/plain\nce-subject=größe\nce-dataschema=https://example.com/a", "\xff")
	f.Add("", "ce-time=noon\nce-a-b=1\nce-=\nce-specversion=0.3", "")
	f.Add("application/cloudevents+json", "", `{"specversion":"1.0","id":"1","source":"hub","type":"t","n":7,"data":{"a":[1]}}`)
	f.Add("application/cloudevents+json", "", `{"data_base64":"AA==","specversion":"1.0","source":"hub","type":"t"}`)
	f.Add("application/cloudevents+json", "", `{"a":"0","datacontentencoding":"","specversion":"0.3"}`)
	f.Fuzz(func(t *testing.T, contentType, lines, payload string) {
		p := &paho.Publish{Topic: "a", Payload: []byte(payload), Properties: &paho.PublishProperties{ContentType: contentType}}
		for line := range strings.SplitSeq(lines, "\n") {
			key, value, _ := strings.Cut(line, "=")
			p.Properties.User.Add(key, value)
		}
		m := toMessage(p)
		require.NotNil(t, m.Event.Context, "receivers look at bad events too")
		if m.Err != nil {
			return
		}
		require.NoError(t, m.Event.Validate())
		sent, err := toPublish("a", m.Event)
		if err != nil || m.Event.SpecVersion() != "1.0" {
			return
		}
		again := toMessage(sent)
		require.NoError(t, again.Err)
		assert.Equal(t, m.Event.Type(), again.Event.Type())
		assert.Equal(t, string(m.Event.Data()), string(again.Event.Data()))
	})
}

// FuzzConfig leaves out the files that a configuration names.
func FuzzConfig(f *testing.F) {
	f.Add(plainConfig)
	f.Add("\ufeff---\r\n# none\r\n---\r\n" + plainConfig + "password: 0123\nkeepAlive: 0\ndialTimeout: 1m\npubQoS: 2\n")
	f.Add(plainConfig + "webSocket: true\nwebSocketPath: /ws?a=b\nproxyURL: http://a:b@c:1\nuseTLS: true\ncaData: AA==\n")
	f.Add(`{"brokerHost": "[::1]:1", "username": null, "x": [1, {"y": 2}]}`)
	f.Add("base: &base {brokerHost: 'a:1'}\n<<: *base\n")
	f.Fuzz(func(t *testing.T, text string) {
		var c, again Config
		if configfile.Decode(strings.NewReader(text), &c, verbatimKeys) != nil || c.validate() != nil || c.Topics.Validate() != nil {
			return
		}
		_, err := New(c, Options{ClientID: "a"})
		require.NoError(t, err)
		written, err := json.Marshal(c) //nolint:gosec // The password is the fuzzer's.
		require.NoError(t, err)
		if configfile.Decode(strings.NewReader(string(written)), &again, verbatimKeys) == nil { // YAML forbids some raw characters.
			assert.Equal(t, c.Topics, again.Topics)
			assert.Equal(t, c.KeepAlive, again.KeepAlive)
		}
	})
}
