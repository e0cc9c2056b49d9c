// Package mqtt is the MQTT 5 transport, over TCP or WebSocket. It sends CloudEvents in
// binary mode, as OCM does, and accepts structured mode too.
//
// Every connection starts a clean session: nothing is queued while the broker is
// away, here or there.
package mqtt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/eclipse/paho.golang/paho"
	"k8s.io/utils/ptr"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/internal/eventform"
	"github.com/spokewire/spokewire/pkg/transport/internal/uplink"
)

// receiveMaximum and the packet limit bound what can wait in memory behind a slow handler.
const receiveMaximum = 256

// Options are the settings that mqtt.yaml does not hold.
type Options struct {
	// ClientID must be unique at the broker.
	ClientID string
	// Logger defaults to slog's.
	Logger *slog.Logger
	// Dial replaces the TCP dialer. A proxy's tunnel, TLS and WebSocket, if configured, run on top of it.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Client is a [transport.Transport] over MQTT 5.
type Client struct {
	config  Config
	options Options
	session atomic.Pointer[session]
}

var _ transport.Transport = (*Client)(nil)

// New checks the configuration. It does not connect; Run does.
func New(config Config, options Options) (*Client, error) {
	if options.ClientID == "" {
		return nil, errors.New("an MQTT client needs a client ID")
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, slog.Default()).With("broker", config.BrokerHost)
	return &Client{config: config, options: options}, nil
}

// Connected implements [transport.Transport].
func (c *Client) Connected() bool { return c.session.Load() != nil }

// Run implements [transport.Transport]. A broker that is down or refuses the
// client is logged once per cause and tried again for ever.
func (c *Client) Run(ctx context.Context, sub transport.Subscription) error {
	wills := &wills{source: sub.Will, logger: c.options.Logger}
	config := uplink.Config{Dial: c.options.Dial, DialTimeout: c.config.DialTimeout, Logger: c.options.Logger, OnEnd: sub.OnDisconnect}
	uplink.Keep(ctx, config, func(a *uplink.Attempt) error { return c.serve(ctx, a, sub, wills) })
	return nil
}

// serve returns why the attempt ended.
func (c *Client) serve(ctx context.Context, a *uplink.Attempt, sub transport.Subscription, wills *wills) error {
	will, connect := wills.next(), c.connectPacket()
	if will != nil {
		will.QoS = qos(c.config.PubQoS)
	}
	wills.attach(will, connect)
	conn, err := c.config.dial(a)
	if err != nil {
		return err
	}
	s := newSession(a, conn, sub.OnMessage)
	connack, err := s.client.Connect(a.Context(), connect)
	switch {
	case err != nil && a.Context().Err() != nil:
		return err
	case err != nil && wills.answered(will, false):
		return uplink.ErrAgain
	case err != nil && connack != nil:
		return fmt.Errorf("the broker refused this client; check its credentials: %w", err)
	case err != nil:
		return fmt.Errorf("no MQTT 5 answer; is this the broker's port, with TLS as it wants, and is it not NATS? %w", err)
	}
	defer s.close()
	if wills.answered(will, true) {
		return uplink.ErrAgain
	}
	defer func() {
		if ctx.Err() != nil && will != nil {
			s.leave(context.WithoutCancel(ctx), will)
		}
	}()

	s.maxPacketBytes = int64(ptr.Deref(connack.Properties.MaximumPacketSize, eventform.MaxBytes))
	if err := s.subscribe(sub.Filters, qos(c.config.SubQoS)); err != nil {
		return err
	}
	c.session.Store(s)
	defer c.session.Store(nil)
	keepAlive := ptr.Deref(connack.Properties.ServerKeepAlive, connect.KeepAlive)
	return a.Hold(time.Duration(keepAlive)*time.Second, sub.OnConnect, s.ping)
}

func (c *Client) connectPacket() *paho.Connect {
	return &paho.Connect{
		ClientID:     c.options.ClientID,
		CleanStart:   true,
		KeepAlive:    ptr.Deref(c.config.KeepAlive, uplink.DefaultKeepAliveSeconds),
		Username:     c.config.Username,
		UsernameFlag: c.config.Username != "",
		Password:     []byte(c.config.Password),
		PasswordFlag: c.config.Password != "",
		Properties: &paho.ConnectProperties{
			ReceiveMaximum:    new(uint16(receiveMaximum)),
			MaximumPacketSize: new(uint32(eventform.MaxBytes)),
			// Some brokers strip user properties from messages without it.
			RequestProblemInfo: true,
		},
	}
}

// Publish implements [transport.Transport].
func (c *Client) Publish(ctx context.Context, topic string, e event.Event) error {
	publish, err := toPublish(topic, e)
	if err != nil {
		return err
	}
	publish.QoS = qos(c.config.PubQoS)
	s := c.session.Load()
	if s == nil {
		return transport.ErrOffline
	}
	return s.publish(ctx, publish)
}
