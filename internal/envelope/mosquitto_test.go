package envelope

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestALargeEventCrossesABrokerWithASmallLimit(t *testing.T) {
	for limit, size := range map[int]int{128_000: 1 << 20, 10_000: 200 << 10} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			broker, err := testenv.StartMosquitto(t.Context(), t.TempDir())
			require.NoError(t, err)
			t.Cleanup(broker.Kill)
			require.NoError(t, broker.LimitPackets(t.Context(), limit))

			client, err := mqtt.New(mqtt.Config{BrokerHost: broker.Address}, mqtt.Options{ClientID: "peer", Logger: testenv.Logger(t)})
			require.NoError(t, err)
			link := Wrap(client, func(to string) bool { return to == topic })
			connected, messages := make(chan struct{}, 100), make(chan transport.Message, 100)
			testenv.Background(t, func(ctx context.Context) error {
				return link.Run(ctx, transport.Subscription{
					Filters:   []string{topic},
					OnConnect: func() { connected <- struct{}{} },
					OnMessage: func(_ context.Context, m transport.Message) { messages <- m },
				})
			})
			testenv.Receive(t, connected)

			require.ErrorIs(t, link.Publish(t.Context(), "a/stock/peer", newEvent("0", prose(size))), transport.ErrTooLarge)
			for _, data := range [][]byte{noise(1, size), prose(size), prose(100), nil} {
				e := newEvent("1", data)
				require.NoError(t, link.Publish(t.Context(), topic, e))
				requireOnly(t, e, []transport.Message{testenv.Receive(t, messages)})
			}
			assert.Empty(t, connected, "the broker never hung up")
		})
	}
}
