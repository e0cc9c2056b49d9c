package broker

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/internal/quota"
	"github.com/spokewire/spokewire/test/testenv"
)

// testBroker gives each client the topics under its own name, and refuses the name "removed".
type testBroker struct {
	*Broker
	authority *pki.Authority
	address   string
}

func start(t *testing.T, adjust ...func(*Broker)) testBroker {
	t.Helper()
	authority := testenv.Authority(t)
	tlsConfig, err := authority.ServerTLS([]string{"127.0.0.1"}, tls.RequireAndVerifyClientCert)
	require.NoError(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	b := New(Config{TLS: tlsConfig, Logger: testenv.Logger(t), Authenticate: func(_ context.Context, cert *x509.Certificate) (Identity, error) {
		name := cert.Subject.CommonName
		if name == "removed" {
			return Identity{}, errors.New("it was removed")
		}
		return Identity{Name: name, Publish: []string{name + "/+"}, Subscribe: []string{name + "/+"}}, nil
	}})
	for _, change := range adjust {
		change(b)
	}
	testenv.Background(t, func(ctx context.Context) error { return b.Run(ctx, listener) })
	return testBroker{b, authority, listener.Addr().String()}
}

type client struct {
	t    *testing.T
	conn net.Conn
}

func (b testBroker) dial(t *testing.T, name string) client {
	t.Helper()
	cert, key, err := b.authority.IssueClient(pki.Subject{Name: name})
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(cert, key)
	require.NoError(t, err)
	dialer := tls.Dialer{Config: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: b.config.TLS.ClientCAs}}
	conn, err := dialer.DialContext(t.Context(), "tcp", b.address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
	return client{t, conn}
}

func hello(clientID string) *packets.Connect {
	return &packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: clientID, Properties: &packets.Properties{}, WillProperties: &packets.Properties{}}
}

func (b testBroker) connect(t *testing.T, name string, connect *packets.Connect) client {
	t.Helper()
	c := b.dial(t, name)
	require.Zero(t, ask[*packets.Connack](c, connect).ReasonCode)
	return c
}

func ask[Answer packets.Packet](c client, request io.WriterTo) Answer {
	c.t.Helper()
	_, err := request.WriteTo(c.conn)
	require.NoError(c.t, err)
	return next[Answer](c)
}

func next[Answer packets.Packet](c client) (answer Answer) {
	c.t.Helper()
	packet, err := packets.ReadPacket(c.conn)
	require.NoError(c.t, err)
	require.IsType(c.t, answer, packet.Content)
	return packet.Content.(Answer)
}

func publish(topic string) *packets.Publish {
	return &packets.Publish{Topic: topic, QoS: 1, PacketID: 1, Properties: &packets.Properties{}}
}

func subscribe(filter string) *packets.Subscribe {
	return &packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: filter, QoS: 1}}, Properties: &packets.Properties{}}
}

func TestAClientKeepsToItsOwnTopics(t *testing.T) {
	b := start(t)
	// They share a client ID, and neither displaces the other.
	one, two := b.connect(t, "one", hello("agent")), b.connect(t, "two", hello("agent"))
	for filter, code := range map[string]byte{
		"two/a": packets.SubackNotauthorized, "+/a": packets.SubackNotauthorized, "#": packets.SubackNotauthorized, "one/#": packets.SubackNotauthorized,
		"one/a#": packets.SubackTopicFilterinvalid, "$share/g/one/a": packets.SubackSharedSubscriptionnotsupported, "one/+": packets.SubackGrantedQoS1,
	} {
		assert.Equal(t, []byte{code}, ask[*packets.Suback](one, subscribe(filter)).Reasons, filter)
	}
	assert.EqualValues(t, packets.PubackNotAuthorized, ask[*packets.Puback](two, publish("one/forged")).ReasonCode)

	ask[*packets.Puback](b.connect(t, "one", hello("other")), publish("one/true"))
	assert.Equal(t, "one/true", next[*packets.Publish](one).Topic)
}

func TestConnectIsRefusedWithAReason(t *testing.T) {
	b := start(t)
	connack := ask[*packets.Connack](b.dial(t, "removed"), hello("a"))
	assert.EqualValues(t, packets.ConnackNotAuthorized, connack.ReasonCode)
	assert.Equal(t, "it was removed", connack.Properties.ReasonString)

	forgedWill := hello("a")
	forgedWill.WillFlag, forgedWill.WillTopic = true, "two/a"
	assert.EqualValues(t, packets.ConnackNotAuthorized, ask[*packets.Connack](b.dial(t, "one"), forgedWill).ReasonCode)

	for i := range maxSessionsPerIdentity {
		b.connect(t, "one", hello(strconv.Itoa(i)))
	}
	assert.EqualValues(t, packets.ConnackQuotaExceeded, ask[*packets.Connack](b.dial(t, "one"), hello("more")).ReasonCode)
}

func TestABadPacketEndsItsConnectionWithAReason(t *testing.T) {
	b := start(t)
	retained, exactlyOnce := publish("one/a"), publish("one/a")
	retained.Retain, exactlyOnce.QoS = true, 2
	for code, packet := range map[byte]io.WriterTo{
		packets.DisconnectRetainNotSupported: retained,
		packets.DisconnectQoSNotSupported:    exactlyOnce,
		packets.DisconnectTopicNameInvalid:   publish("one/+"),
		packets.DisconnectProtocolError:      hello("again"),
		packets.DisconnectPacketTooLarge:     strings.NewReader("\x30\xff\xff\xff\x7f"),
		packets.DisconnectMalformedPacket:    strings.NewReader("\x30\x01\xff"),
	} {
		assert.Equal(t, code, ask[*packets.Disconnect](b.connect(t, "one", hello("a")), packet).ReasonCode)
	}
}

func TestAClientThatDoesNotAcknowledgeIsDisconnectedAndDelaysNoOne(t *testing.T) {
	b := start(t)
	narrow := hello("slow")
	narrow.Properties.ReceiveMaximum = new(uint16(1))
	slow, sender := b.connect(t, "one", narrow), b.connect(t, "one", hello("sender"))
	ask[*packets.Suback](slow, subscribe("one/a"))
	for range maxQueuedMessages + 2 {
		ask[*packets.Puback](sender, publish("one/a"))
	}
	next[*packets.Publish](slow)
	assert.EqualValues(t, packets.DisconnectQuotaExceeded, next[*packets.Disconnect](slow).ReasonCode)
}

func TestSilentAndRemovedClientsAreCutOff(t *testing.T) {
	b := start(t)
	brief := hello("a")
	brief.KeepAlive = 1
	silent, removed := b.connect(t, "one", brief), b.connect(t, "two", hello("a"))
	ask[*packets.Pingresp](silent, &packets.Pingreq{})
	b.Disconnect("two")
	assert.EqualValues(t, packets.DisconnectNotAuthorized, next[*packets.Disconnect](removed).ReasonCode)
	for _, c := range []client{silent, removed} {
		_, err := c.conn.Read(make([]byte, 1))
		assert.ErrorIs(t, err, io.EOF)
	}
}

func TestAClientThatIsRemovedDuringItsHandshakeIsRefused(t *testing.T) {
	b := start(t, func(b *Broker) {
		authenticate, removed := b.config.Authenticate, false
		b.config.Authenticate = func(ctx context.Context, cert *x509.Certificate) (Identity, error) {
			if removed {
				return Identity{}, errors.New("it was removed")
			}
			removed = true
			defer b.Disconnect("one")
			return authenticate(ctx, cert)
		}
	})
	assert.EqualValues(t, packets.ConnackNotAuthorized, ask[*packets.Connack](b.dial(t, "one"), hello("a")).ReasonCode)
}

func TestAPublisherPastItsQuotaIsHeldUpAndHoldsUpNoOther(t *testing.T) {
	b := start(t, func(b *Broker) { b.quotas = quota.New(quota.Rates{Bytes: 1}) })
	flood := b.connect(t, "one", hello("a"))
	ask[*packets.Puback](flood, publish("one/a"))
	for range 5 {
		b.quotas.Of("one").Charge(time.Now(), 16<<20)
	}
	_, err := publish("one/a").WriteTo(flood.conn)
	require.NoError(t, err)
	ask[*packets.Puback](b.connect(t, "two", hello("a")), publish("two/a"))
	b.Disconnect("one")
	next[*packets.Disconnect](flood)
}

func TestCovers(t *testing.T) {
	for _, tc := range []struct {
		filter, other string
		want          bool
	}{
		{"a/b", "a/b", true}, {"a/b", "a/b/", false}, {"a/+", "a/", true}, {"a/+", "a", false}, {"a/#", "a", true}, {"a/#", "a/+/c", true},
		{"a/+", "a/#", false}, {"a/b", "a/+", false}, {"#", "$SYS/a", false}, {"+/+", "a/b/c", false},
	} {
		assert.Equal(t, tc.want, covers(tc.filter, tc.other), "%q covers %q", tc.filter, tc.other)
	}
}
