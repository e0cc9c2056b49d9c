package testenv

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
)

// Peer is a test's own client of a broker.
type Peer struct {
	transport.Transport
	Messages chan transport.Message
	// Connects gets an item for each connection after the first.
	Connects chan struct{}
	Stop     func()
}

// Connect returns once the peer is subscribed over MQTT.
func Connect(tb testing.TB, config mqtt.Config, clientID string, filters ...string) *Peer {
	tb.Helper()
	client, err := mqtt.New(config, mqtt.Options{ClientID: clientID, Logger: Logger(tb)})
	require.NoError(tb, err)
	return Subscribe(tb, client, transport.Subscription{Filters: filters})
}

// Subscribe runs a client with the filters and the will of sub, and returns once it is subscribed.
func Subscribe(tb testing.TB, client transport.Transport, sub transport.Subscription) *Peer {
	tb.Helper()
	p := &Peer{Transport: client, Messages: make(chan transport.Message), Connects: make(chan struct{}, 100)}
	sub.OnConnect = func() { p.Connects <- struct{}{} }
	sub.OnMessage = func(ctx context.Context, m transport.Message) {
		select {
		case p.Messages <- m:
		case <-ctx.Done():
		}
	}
	p.Stop = Background(tb, func(ctx context.Context) error { return client.Run(ctx, sub) })
	Receive(tb, p.Connects)
	return p
}
