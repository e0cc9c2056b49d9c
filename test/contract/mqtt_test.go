package contract

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/broker"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/test/testenv"
)

// rawClient speaks MQTT without our transport.
type rawClient struct {
	*paho.Client
	conn     net.Conn
	received chan *paho.Publish
}

func connectRaw(t *testing.T, b testBroker, connect *paho.Connect) rawClient {
	t.Helper()
	config := b.settings(t, "raw")
	pair, err := tls.X509KeyPair(config.cert, config.key)
	require.NoError(t, err)
	dialer := tls.Dialer{Config: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}}
	dialer.Config.RootCAs.AppendCertsFromPEM(config.ca)
	c := rawClient{received: make(chan *paho.Publish, 10)}
	c.conn, err = dialer.DialContext(t.Context(), "tcp", b.address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.conn.Close() })

	c.Client = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(c.conn),
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(p paho.PublishReceived) (bool, error) {
			c.received <- p.Packet
			return true, nil
		}},
	})
	connect.CleanStart = true
	_, err = c.Connect(t.Context(), connect)
	require.NoError(t, err)
	return c
}

func (c rawClient) subscribe(t *testing.T) {
	t.Helper()
	_, err := c.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: topic, QoS: 1}}})
	require.NoError(t, err)
}

func TestEventsLeaveInOCMsBinaryMode(t *testing.T) {
	onMQTTBrokers(t, func(t *testing.T, b testBroker) {
		raw := connectRaw(t, b, &paho.Connect{ClientID: "raw"})
		raw.subscribe(t)
		e := newEvent("1")
		e.SetExtension("resourceversion", 7)
		require.NoError(t, e.SetData("application/json", []int{1}))
		require.NoError(t, b.connect(t, "sender").Publish(t.Context(), topic, e))

		p := testenv.Receive(t, raw.received)
		assert.Equal(t, byte(1), p.QoS)
		assert.False(t, p.Retain)
		assert.Equal(t, "application/json", p.Properties.ContentType)
		assert.Equal(t, "[1]", string(p.Payload))
		assert.ElementsMatch(t, paho.UserProperties{
			{Key: "ce-specversion", Value: "1.0"}, {Key: "ce-id", Value: "1"}, {Key: "ce-source", Value: "hub"},
			{Key: "ce-type", Value: "com.example.test"}, {Key: "ce-resourceversion", Value: "7"},
		}, p.Properties.User)
	})
}

func TestWhatOthersSendIsReadOrReportedAndNeverBlocks(t *testing.T) {
	onMQTTBrokers(t, func(t *testing.T, b testBroker) {
		receiver := b.connect(t, "receiver", topic)
		raw := connectRaw(t, b, &paho.Connect{ClientID: "raw"})
		binary := func(key, value string) *paho.PublishProperties {
			return &paho.PublishProperties{User: paho.UserProperties{{Key: "ce-source", Value: "hub"}, {Key: "ce-type", Value: "t"}, {Key: key, Value: value}}}
		}
		structured := &paho.PublishProperties{ContentType: "application/cloudevents+json; charset=utf-8"}
		for _, tc := range []struct {
			name       string
			properties *paho.PublishProperties
			payload    string
			valid      bool
		}{
			{"no properties", nil, "\xff", false},
			{"bad time", binary("ce-time", "noon"), "[1]", false},
			{"bad extension name", binary("ce-a-b", "1"), "[1]", false},
			{"other version", binary("ce-specversion", "2.0"), "[1]", false},
			{"structured, cut off", structured, `{"specversion":`, false},
			{"structured null", structured, `null`, false},
			{"binary without an ID", binary("unrelated", "1"), "[1]", true},
			{"structured", structured, `{"specversion":"1.0","id":"1","source":"hub","type":"t","datacontenttype":"application/json","data":[1]}`, true},
		} {
			_, err := raw.Publish(t.Context(), &paho.Publish{Topic: topic, QoS: 1, Properties: tc.properties, Payload: []byte(tc.payload)})
			require.NoError(t, err)
			m := testenv.Receive(t, receiver.Messages)
			require.Equal(t, tc.valid, m.Err == nil, "%s: %v", tc.name, m.Err)
			if tc.valid {
				assert.Equal(t, "hub [1]", m.Event.Source()+" "+string(m.Event.Data()), tc.name)
			}
		}
	})
}

func TestAWillFollowsOnlyAConnectionThatBreaks(t *testing.T) {
	onMQTTBrokers(t, func(t *testing.T, b testBroker) {
		listener := connectRaw(t, b, &paho.Connect{ClientID: "listener"})
		listener.subscribe(t)
		withWill := func(id string) rawClient {
			return connectRaw(t, b, &paho.Connect{ClientID: id, WillMessage: &paho.WillMessage{Topic: topic, Payload: []byte(id)}})
		}
		require.NoError(t, withWill("polite").Disconnect(&paho.Disconnect{}))
		require.NoError(t, withWill("broken").conn.Close())
		assert.Equal(t, "broken", string(testenv.Receive(t, listener.received).Payload))
	})
}

func TestASecondConnectionTakesOverAClientID(t *testing.T) {
	onMQTTBrokers(t, func(t *testing.T, b testBroker) {
		first := connectRaw(t, b, &paho.Connect{ClientID: "same"})
		second := connectRaw(t, b, &paho.Connect{ClientID: "same"})
		testenv.Receive(t, first.Done())
		second.subscribe(t)
	})
}

func TestTheBrokerPublishesEachConnectionsOwnWill(t *testing.T) {
	onMQTTBrokers(t, func(t *testing.T, b testBroker) {
		receiver := b.connect(t, "receiver", topic)
		proxy, s := b.behindProxy(t, "mortal")
		mortal := b.subscribe(t, s, withWill(topic))
		for _, id := range []string{"1", "2"} {
			proxy.Drop()
			requireWill(t, receiver, id)
			testenv.Receive(t, mortal.Connects)
		}
	})
}

func TestAReplacedConnectionsWillComesBeforeItsSuccessorsNews(t *testing.T) {
	onMQTTBrokers(t, func(t *testing.T, b testBroker) {
		receiver := b.connect(t, "receiver", topic)
		connectRaw(t, b, &paho.Connect{ClientID: "raw", WillMessage: &paho.WillMessage{Topic: topic, Payload: []byte("old")}})
		require.NoError(t, b.connect(t, "raw").Publish(t.Context(), topic, newEvent("new")))
		assert.Equal(t, "old", string(testenv.Receive(t, receiver.Messages).Event.Data()))
		assert.Equal(t, "new", testenv.Receive(t, receiver.Messages).Event.ID())
	})
}

func TestARefusedWillIsLeftOutAndReportedOnce(t *testing.T) {
	t.Parallel()
	b := startEmbeddedWith(t, func(context.Context, *x509.Certificate) (broker.Identity, error) {
		return broker.Identity{Name: "any", Publish: []string{topic}, Subscribe: []string{topic}}, nil
	})
	proxy, s := b.behindProxy(t, "mortal")
	log := make(lines, 100)
	s.logger = log.logger()
	mortal := b.subscribe(t, s, withWill("forbidden"))
	proxy.Drop()
	testenv.Receive(t, mortal.Connects)
	requireDelivery(t, mortal, b.connect(t, "receiver", topic))

	mortal.Stop()
	close(log)
	said := ""
	for line := range log {
		said += line
	}
	assert.Equal(t, 1, strings.Count(said, "the broker refuses the will"), said)
}

func TestARefusalThatPassesDoesNotCostTheWill(t *testing.T) {
	t.Parallel()
	refusals := make(chan error, 1)
	b := startEmbeddedWith(t, func(ctx context.Context, cert *x509.Certificate) (broker.Identity, error) {
		select {
		case err := <-refusals:
			return broker.Identity{}, err
		default:
			return anyTopic(ctx, cert)
		}
	})
	receiver := b.connect(t, "receiver", topic)
	refusals <- assert.AnError
	proxy, s := b.behindProxy(t, "mortal")
	b.subscribe(t, s, withWill(topic))
	proxy.Drop()
	requireWill(t, receiver, "3") // The second attempt only showed that the client is let in.
}

func TestAClientTunnelsThroughAWebProxy(t *testing.T) {
	b := startEmbedded(t)
	proxy := testenv.NewWebProxy(t, "site:p@ss")
	s := b.settings(t, "sender")
	s.address = strings.Replace(b.address, "127.0.0.1", testenv.ProxiedHost, 1)
	config, receiver := s.mqtt(), b.connect(t, "receiver", topic)
	complaint := func(dial dialFunc) string {
		return firstLogged(t, func(logger *slog.Logger) (transport.Transport, error) {
			return mqtt.New(config, mqtt.Options{ClientID: "sender", Logger: logger, Dial: dial})
		})
	}
	nowhere := func(_ context.Context, _, address string) (net.Conn, error) {
		return nil, net.UnknownNetworkError("dialled " + address)
	}
	t.Setenv("HTTPS_PROXY", "http://site:p%40ss@"+proxy)
	t.Setenv("NO_PROXY", "other.invalid")
	assert.Contains(t, complaint(nowhere), "dialled "+s.address, "plain MQTT passes the environment's proxy by")

	config.WebSocket = true
	requireDelivery(t, testenv.Connect(t, config, "environment"), receiver)

	t.Setenv("HTTPS_PROXY", "http://site:wrong-secret@"+proxy)
	said := complaint(nil)
	assert.Contains(t, said, "wants a user and a password")
	assert.NotContains(t, said, "wrong-secret")

	t.Setenv("NO_PROXY", ".spokewire.invalid")
	assert.Contains(t, complaint(nowhere), "dialled "+s.address)

	config.WebSocket, config.ProxyURL = false, "http://site:p%40ss@"+proxy
	requireDelivery(t, testenv.Connect(t, config, "configured"), receiver)
}
