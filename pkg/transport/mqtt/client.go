// Package mqtt is the MQTT 5 transport. It sends CloudEvents in binary mode, as
// OCM does, and accepts structured mode too.
//
// Every connection starts a clean session: nothing is queued while the broker is
// away, here or there.
package mqtt

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/eclipse/paho.golang/paho"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/spokewire/spokewire/pkg/transport"
)

const (
	defaultKeepAliveSeconds = 60
	defaultDialTimeout      = time.Minute
	acknowledgeTimeout      = time.Minute
	disconnectTimeout       = time.Second
	// These two bound what can wait in memory behind a slow handler.
	receiveMaximum = 256
	maxPacketBytes = 16 << 20
	// A connection that ends sooner is flapping, and does not reset the backoff.
	stableAfter = 10 * time.Second
)

// The first wait is 0.1 to 0.2 s and the longest 5 to 10 s.
var reconnectBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 5 * time.Second, Steps: math.MaxInt32}

// Options are the settings that mqtt.yaml does not hold.
type Options struct {
	// ClientID must be unique at the broker.
	ClientID string
	// Logger defaults to slog's.
	Logger *slog.Logger
	// Dial replaces the TCP dialer. TLS, if configured, runs on top of it.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Client is a [transport.Transport] over MQTT 5.
type Client struct {
	config  Config
	options Options
	session atomic.Pointer[session]
}

var _ transport.Transport = (*Client)(nil)

// session is one connection, with its subscription in place.
type session struct {
	client         *paho.Client
	conn           net.Conn
	maxPacketBytes int64
	// ctx ends, with the cause, when the connection does.
	ctx context.Context
}

// New checks the configuration. It does not connect; Run does.
func New(config Config, options Options) (*Client, error) {
	if options.ClientID == "" {
		return nil, errors.New("an MQTT client needs a client ID")
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, slog.Default()).With("broker", config.BrokerHost)
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	return &Client{config: config, options: options}, nil
}

// Connected implements [transport.Transport].
func (c *Client) Connected() bool { return c.session.Load() != nil }

// Run implements [transport.Transport]. A broker that is down or refuses the
// client is logged once per cause and tried again for ever.
func (c *Client) Run(ctx context.Context, sub transport.Subscription) error {
	backoff, reported := reconnectBackoff, ""
	for {
		lasted, err := c.runSession(ctx, sub)
		if ctx.Err() != nil {
			return nil
		}
		if lasted > stableAfter {
			backoff = reconnectBackoff
		}
		if cause := rootCause(err); lasted > 0 || cause != reported {
			c.options.Logger.Warn("no connection to the broker; trying again", "error", err)
			reported = cause
		}
		select {
		case <-time.After(backoff.Step()):
		case <-ctx.Done():
			return nil
		}
	}
}

// rootCause leaves out what differs between attempts, such as the local port.
func rootCause(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}

// runSession returns how long the subscription was in place, and why it ended.
func (c *Client) runSession(ctx context.Context, sub transport.Subscription) (time.Duration, error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	setupCtx, cancelSetup := context.WithTimeout(ctx, c.dialTimeout())
	defer cancelSetup()

	conn, err := c.dial(setupCtx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	s := &session{conn: conn, ctx: ctx, maxPacketBytes: maxPacketBytes}
	s.client = paho.NewClient(paho.ClientConfig{
		Conn:          newPacketConn(conn),
		PacketTimeout: acknowledgeTimeout,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(p paho.PublishReceived) (bool, error) {
			sub.OnMessage(ctx, toMessage(p.Packet))
			return true, nil
		}},
		OnClientError:      end,
		OnServerDisconnect: func(d *paho.Disconnect) { end(fmt.Errorf("disconnected by the broker: %s", d.Packet().Reason())) },
	})
	connack, err := s.client.Connect(setupCtx, c.connectPacket())
	if err != nil {
		if connack != nil {
			return 0, fmt.Errorf("the broker refused this client; check its credentials: %w", err)
		}
		return 0, err
	}
	defer func() {
		end(nil) // Releases a handler that blocks, which close waits for.
		s.close()
	}()
	if limit := connack.Properties.MaximumPacketSize; limit != nil {
		s.maxPacketBytes = min(s.maxPacketBytes, int64(*limit))
	}
	if err := c.subscribe(setupCtx, s, sub.Filters); err != nil {
		return 0, err
	}

	started := time.Now()
	c.session.Store(s)
	defer c.session.Store(nil)
	c.options.Logger.Info("connected to the broker")
	if sub.OnConnect != nil {
		sub.OnConnect()
	}
	<-ctx.Done()
	return time.Since(started), context.Cause(ctx)
}

func (c *Client) dialTimeout() time.Duration {
	if c.config.DialTimeout == nil || c.config.DialTimeout.Duration <= 0 {
		return defaultDialTimeout
	}
	return c.config.DialTimeout.Duration
}

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	tlsConfig, err := c.config.tlsConfig()
	if err != nil {
		return nil, err
	}
	conn, err := c.options.Dial(ctx, "tcp", c.config.BrokerHost)
	if err != nil || tlsConfig == nil {
		return conn, err
	}
	secure := tls.Client(conn, tlsConfig)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return secure, nil
}

func (c *Client) connectPacket() *paho.Connect {
	return &paho.Connect{
		ClientID:     c.options.ClientID,
		CleanStart:   true,
		KeepAlive:    ptr.Deref(c.config.KeepAlive, defaultKeepAliveSeconds),
		Username:     c.config.Username,
		UsernameFlag: c.config.Username != "",
		Password:     []byte(c.config.Password),
		PasswordFlag: c.config.Password != "",
		Properties: &paho.ConnectProperties{
			ReceiveMaximum:    new(uint16(receiveMaximum)),
			MaximumPacketSize: new(uint32(maxPacketBytes)),
			// Some brokers strip user properties from messages without it.
			RequestProblemInfo: true,
		},
	}
}

func (c *Client) subscribe(ctx context.Context, s *session, filters []string) error {
	for _, filter := range filters {
		request := &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: qos(c.config.SubQoS)}}}
		if suback, err := s.client.Subscribe(ctx, request); err != nil {
			if suback != nil {
				return fmt.Errorf("the broker refused a subscription to %s: %s", filter, suback.Packet().Reason(0))
			}
			return fmt.Errorf("subscribe to %s: %w", filter, err)
		}
	}
	return nil
}

// close says goodbye if the broker still listens, and waits for paho's goroutines.
func (s *session) close() {
	stalled := time.AfterFunc(disconnectTimeout, func() { _ = s.conn.Close() })
	defer stalled.Stop()
	_ = s.client.Disconnect(&paho.Disconnect{})
	<-s.client.Done()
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

	// paho does not check the size, and a broker answers by closing the connection.
	size, err := publish.Packet().WriteTo(io.Discard)
	if err != nil {
		return err
	}
	if size > s.maxPacketBytes {
		return fmt.Errorf("%w: it has %d bytes and the limit is %d", transport.ErrTooLarge, size, s.maxPacketBytes)
	}

	whileConnected, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	answer, err := s.client.Publish(whileConnected, publish)
	switch {
	case err == nil:
		return nil
	case answer == nil && ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, paho.ErrInvalidArguments):
		return transport.ErrOffline // paho has several untyped errors for a lost connection.
	}
	return fmt.Errorf("publish on %s: %w", topic, err)
}
