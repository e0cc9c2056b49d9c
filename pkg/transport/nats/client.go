// Package nats is the NATS transport: core publish and subscribe, with CloudEvents in
// structured mode. A topic's levels are a subject's tokens, and $share/GROUP/ names a queue group.
//
// Nothing is queued while the server is away, here or there. NATS has no wills, so one
// is published only at a clean stop.
package nats

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"k8s.io/utils/ptr"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/internal/uplink"
)

// Options are the settings that nats.yaml does not hold.
type Options struct {
	// ClientID names the connection in the server's monitoring.
	ClientID string
	// Logger defaults to slog's.
	Logger *slog.Logger
	// Dial replaces the TCP dialer. TLS, if configured, runs on top of it.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Client is a [transport.Transport] over NATS.
type Client struct {
	config  Config
	options Options
	session atomic.Pointer[session]
}

var _ transport.Transport = (*Client)(nil)

// New checks the configuration. It does not connect; Run does.
func New(config Config, options Options) (*Client, error) {
	if options.ClientID == "" {
		return nil, errors.New("a NATS client needs a client ID")
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, slog.Default()).With("broker", config.BrokerHost)
	return &Client{config: config, options: options}, nil
}

// Connected implements [transport.Transport].
func (c *Client) Connected() bool { return c.session.Load() != nil }

// Run implements [transport.Transport]. A server that is down or refuses the
// client is logged once per cause and tried again for ever.
func (c *Client) Run(ctx context.Context, sub transport.Subscription) error {
	config := uplink.Config{Dial: c.options.Dial, DialTimeout: c.config.DialTimeout, Logger: c.options.Logger, OnEnd: sub.OnDisconnect}
	uplink.Keep(ctx, config, func(a *uplink.Attempt) error { return c.serve(ctx, a, sub) })
	return nil
}

// serve returns why the attempt ended.
func (c *Client) serve(ctx context.Context, a *uplink.Attempt, sub transport.Subscription) error {
	var willTopic string
	var will event.Event
	if sub.Will != nil {
		willTopic, will = sub.Will()
	}
	s, err := connect(a, c.config, c.options.ClientID)
	if err != nil {
		return err
	}
	defer s.close()
	defer func() {
		if ctx.Err() == nil || willTopic == "" {
			return
		}
		if err := s.leave(willTopic, will); err != nil {
			c.options.Logger.Warn("the will was not sent", "error", err)
		}
	}()

	if err := s.subscribe(sub.Filters, sub.OnMessage); err != nil {
		return err
	}
	c.session.Store(s)
	defer c.session.Store(nil)
	return a.Hold(time.Duration(ptr.Deref(c.config.KeepAlive, uplink.DefaultKeepAliveSeconds))*time.Second, sub.OnConnect, s.ping)
}

// Publish implements [transport.Transport].
func (c *Client) Publish(ctx context.Context, topic string, e event.Event) error {
	m, err := toMsg(topic, e)
	if err != nil {
		return err
	}
	s := c.session.Load()
	if s == nil {
		return transport.ErrOffline
	}
	return s.publish(ctx, m)
}
