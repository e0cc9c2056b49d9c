package nats

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/transport/internal/configfile"
)

func FuzzToMessage(f *testing.F) {
	const head = `{"specversion":"1.0","id":"1","source":"hub","type":"t"`
	f.Add("a.b", head+`,"time":"2026-03-01T12:00:00.5Z","resourceversion":7,"ok":true,"datacontenttype":"application/json","data":{"a":[1]}}`)
	f.Add("a", head+`,"subject":"größe","dataschema":"https://example.com/a","data_base64":"/wA="}`)
	f.Add("a/b", `{"data":"text","datacontenttype":"text/plain","source":"hub","type":"t","specversion":"1.0"}`)
	f.Add("a.*", `{"schemaurl":"a","datacontentencoding":"base64","data":"AA==","id":"1","source":"hub","type":"t","specversion":"0.3"}`)
	f.Add("a", `{"a":"0","datacontentencoding":"","specversion":"0.3"}`)
	f.Add("", "null")
	f.Fuzz(func(t *testing.T, subject, payload string) {
		m := toMessage(&nats.Msg{Subject: subject, Data: []byte(payload)})
		require.NotNil(t, m.Event.Context, "receivers look at bad events too")
		if m.Err != nil {
			return
		}
		require.NoError(t, m.Event.Validate())
		sent, err := toMsg(m.Topic, m.Event)
		if err != nil {
			return
		}
		assert.Equal(t, subject, sent.Subject, "no other subject can pass for this topic")
		again := toMessage(sent)
		require.NoError(t, again.Err)
		assert.Equal(t, m.Event.Type(), again.Event.Type())
		assert.Equal(t, string(m.Event.Data()), string(again.Event.Data()))
	})
}

// FuzzConfig leaves out the files that a configuration names.
func FuzzConfig(f *testing.F) {
	f.Add(plainConfig)
	f.Add("\ufeff---\r\n# none\r\n---\r\n" + plainConfig + "token: 0123\nkeepAlive: 0\ndialTimeout: 1m\n")
	f.Add(plainConfig + "  agentBroadcast: $share/hubs/clusters/+/agentbroadcast\nusername: a\npassword: b\ncaData: AA==\n")
	f.Add(`{"brokerHost": "[::1]:1", "credentialsFile": null, "x": [1, {"y": 2}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var c Config
		if configfile.Decode(strings.NewReader(text), &c, verbatimKeys) != nil || c.validate() != nil || c.validateTopics() != nil {
			return
		}
		_, err := New(c, Options{ClientID: "a"})
		require.NoError(t, err)
		subject, queue, err := toSubscription(c.Topics.AgentEvents)
		require.NoError(t, err)
		assert.Len(t, strings.Split(subject, "."), 5)
		assert.NotContains(t, subject+queue, " ")
	})
}
