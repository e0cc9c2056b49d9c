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
	*mqtt.Client
	Messages chan transport.Message
	// Connects gets an item for each connection after the first.
	Connects chan struct{}
	Stop     func()
}

// Connect returns once the peer is subscribed.
func Connect(tb testing.TB, config mqtt.Config, clientID string, filters ...string) *Peer {
	tb.Helper()
	client, err := mqtt.New(config, mqtt.Options{ClientID: clientID, Logger: Logger(tb)})
	require.NoError(tb, err)
	p := &Peer{Client: client, Messages: make(chan transport.Message), Connects: make(chan struct{}, 100)}
	p.Stop = Background(tb, func(ctx context.Context) error {
		return client.Run(ctx, transport.Subscription{
			Filters:   filters,
			OnConnect: func() { p.Connects <- struct{}{} },
			OnMessage: func(ctx context.Context, m transport.Message) {
				select {
				case p.Messages <- m:
				case <-ctx.Done():
				}
			},
		})
	})
	Receive(tb, p.Connects)
	return p
}
