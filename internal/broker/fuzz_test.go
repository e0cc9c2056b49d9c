package broker

import (
	"bufio"
	"bytes"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func encode(tb testing.TB, script ...io.WriterTo) string {
	tb.Helper()
	var stream strings.Builder
	for _, packet := range script {
		_, err := packet.WriteTo(&stream)
		require.NoError(tb, err)
	}
	return stream.String()
}

func FuzzReadFrame(f *testing.F) {
	for _, packet := range []io.WriterTo{hello("a"), publish("a"), subscribe("a"), &packets.Pingreq{}} {
		f.Add(encode(f, packet))
	}
	f.Add("\xe0\x00")
	f.Add("\x30\xff\xff\xff\x7f")
	f.Fuzz(func(t *testing.T, data string) {
		const limit = 1024
		frame, err := readFrame(bufio.NewReader(strings.NewReader(data)), limit)
		require.LessOrEqual(t, len(frame), limit)
		if err == nil {
			packet, err := parseFrame(frame)
			assert.NotEqual(t, packet == nil, err == nil, "a packet or an error")
		}
	})
}

// scripted is a client that has said everything at once, and hung up.
type scripted struct {
	net.Conn
	says  io.Reader
	heard bytes.Buffer
}

func (s *scripted) Read(p []byte) (int, error)     { return s.says.Read(p) }
func (s *scripted) Write(p []byte) (int, error)    { return s.heard.Write(p) }
func (*scripted) Close() error                     { return nil }
func (*scripted) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*scripted) SetDeadline(time.Time) error      { return nil }
func (*scripted) SetReadDeadline(time.Time) error  { return nil }
func (*scripted) SetWriteDeadline(time.Time) error { return nil }

func FuzzSession(f *testing.F) {
	mortal, event := hello(""), publish("a/b")
	mortal.WillFlag, mortal.WillTopic, mortal.WillProperties.User = true, "a/b", []packets.User{{Key: "ce-id", Value: "1"}}
	event.Properties.ContentType, event.Payload = "application/json", []byte("{}")
	unsubscribe := &packets.Unsubscribe{PacketID: 2, Topics: []string{"a/+"}, Properties: &packets.Properties{}}
	f.Add(encode(f, hello("a"), subscribe("a/+"), event, &packets.Puback{PacketID: 1}, unsubscribe, &packets.Pingreq{}, &packets.Disconnect{}))
	f.Add(encode(f, mortal, subscribe("#"), &packets.Disconnect{ReasonCode: packets.DisconnectDisconnectWithWillMessage}))
	f.Add("\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01a") // MQTT 3.1.1
	f.Fuzz(func(t *testing.T, data string) {
		b := New(Config{Logger: slog.New(slog.DiscardHandler)})
		client := &scripted{says: strings.NewReader(data)}
		b.serve(t.Context(), client, nil)
		assert.Empty(t, b.router.sessions)
		assert.Empty(t, b.router.subscribers)
		assert.Empty(t, b.router.shapes)
		for client.heard.Len() > 0 {
			_, err := packets.ReadPacket(&client.heard)
			require.NoError(t, err, "the broker's answers are packets")
		}
	})
}
