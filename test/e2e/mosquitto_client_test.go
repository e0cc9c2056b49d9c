package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

// plainClient is one MQTT connection. Unlike the transport it sends any packet, and never reconnects to hide that it was ended.
type plainClient struct {
	*paho.Client
	t        testing.TB
	received chan *paho.Publish
}

// certificateIn reads the client's files in a folder.
func certificateIn(t testing.TB, dir string) tls.Certificate {
	t.Helper()
	certificate, err := tls.LoadX509KeyPair(filepath.Join(dir, "client.crt"), filepath.Join(dir, "client.key"))
	require.NoError(t, err)
	return certificate
}

// dialPlain shows a certificate even if the broker asks for another CA's.
func dialPlain(t testing.TB, address string, roots *x509.CertPool, certificate tls.Certificate, connect paho.Connect) (*plainClient, error) {
	dialer := tls.Dialer{Config: &tls.Config{
		RootCAs: roots, MinVersion: tls.VersionTLS12,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil },
	}}
	conn, err := dialer.DialContext(t.Context(), "tcp", address)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = conn.Close() })
	c := &plainClient{t: t, received: make(chan *paho.Publish, 1000)}
	c.Client = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), PacketTimeout: testenv.Patience,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(p paho.PublishReceived) (bool, error) {
			c.received <- p.Packet
			return true, nil
		}},
	})
	connect.CleanStart = true
	_, err = c.Connect(context.WithoutCancel(t.Context()), &connect)
	return c, err
}

func (c *plainClient) subscribe(filters ...string) {
	c.t.Helper()
	for _, filter := range filters {
		_, err := c.Subscribe(c.t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 1}}})
		require.NoError(c.t, err, filter)
	}
}

// send returns once the broker has passed the message on, or refused it.
func (c *plainClient) send(topic, text string) error {
	_, err := c.Publish(c.t.Context(), &paho.Publish{Topic: topic, Payload: []byte(text), QoS: 1})
	return err
}

// before waits for a message on a topic, and returns the topics of those that came first.
func (c *plainClient) before(topic string) (topics []string) {
	c.t.Helper()
	for {
		message := testenv.Receive(c.t, c.received)
		if message.Topic == topic {
			return topics
		}
		topics = append(topics, message.Topic)
	}
}
