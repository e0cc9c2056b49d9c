package contract

import (
	"bytes"
	"context"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/test/testenv"
)

const topic = "sources/hub/clusters/edge1/sourceevents"

func newEvent(id string) event.Event {
	e := event.New()
	e.SetID(id)
	e.SetSource("hub")
	e.SetType("com.example.test")
	return e
}

func connectPair(t *testing.T, b testBroker) (sender, receiver *testenv.Peer) {
	t.Helper()
	return b.connect(t, "sender"), b.connect(t, "receiver", topic)
}

// requireDelivery also shows that nothing else was on its way before.
func requireDelivery(t *testing.T, sender, receiver *testenv.Peer) {
	t.Helper()
	require.NoError(t, sender.Publish(t.Context(), topic, newEvent("probe")))
	require.Equal(t, "probe", testenv.Receive(t, receiver.Messages).Event.ID())
}

func TestAnEventArrivesWhole(t *testing.T) {
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		sender, receiver := connectPair(t, b)
		e := newEvent("1")
		e.SetTime(time.Date(2026, 3, 1, 12, 0, 0, 123456789, time.UTC))
		e.SetSubject("größe")
		e.SetExtension("empty", "")
		e.SetExtension("metadata", `{"name":"a"}`)
		e.SetDataContentType(event.ApplicationJSON)
		for _, size := range []int{1, 9 << 20} {
			e.DataEncoded = bytes.Repeat([]byte("7"), size)
			require.NoError(t, sender.Publish(t.Context(), topic, e))
			m := testenv.Receive(t, receiver.Messages)
			require.NoError(t, m.Err)
			assert.Equal(t, topic, m.Topic)
			assert.Equal(t, e.Context, m.Event.Context)
			assert.True(t, bytes.Equal(e.Data(), m.Event.Data()), "payload of %d bytes", size)
		}
	})
}

func TestFiltersSelectTopics(t *testing.T) {
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		sender := b.connect(t, "sender")
		receiver := b.connect(t, "receiver", "a/+/c", "x/y", topic)
		for _, to := range []string{"a/c", "a/b/c", "a/b/c/d", "x/y/z", "x/y", "x"} {
			require.NoError(t, sender.Publish(t.Context(), to, newEvent("1")))
		}
		assert.Equal(t, "a/b/c", testenv.Receive(t, receiver.Messages).Topic)
		assert.Equal(t, "x/y", testenv.Receive(t, receiver.Messages).Topic)
		requireDelivery(t, sender, receiver)
	})
}

func TestAStalledReceiverLosesNothingAndKeepsEachSendersOrder(t *testing.T) {
	const senders, each = 4, 400 // More than the receiver's window, and than Mosquitto's default queue.
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		sender, receiver := connectPair(t, b)
		var sending errgroup.Group
		for s := range senders {
			sending.Go(func() (err error) {
				for i := 0; i < each && err == nil; i++ {
					e := newEvent(strconv.Itoa(i))
					e.SetSubject(strconv.Itoa(s))
					err = sender.Publish(t.Context(), topic, e)
				}
				return err
			})
		}
		require.NoError(t, sending.Wait())

		next := map[string]int{}
		for range senders * each {
			e := testenv.Receive(t, receiver.Messages).Event
			require.Equal(t, strconv.Itoa(next[e.Subject()]), e.ID())
			next[e.Subject()]++
		}
		assert.Empty(t, receiver.Connects)
	})
}

func TestClientsSubscribeAgainAfterTheBrokerRestarts(t *testing.T) {
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		sender, receiver := connectPair(t, b)
		b.stop()
		testenv.Eventually(t, func(c *assert.CollectT) { assert.False(c, sender.Connected()) })
		require.ErrorIs(t, sender.Publish(t.Context(), topic, newEvent("lost")), transport.ErrOffline)

		b.start()
		testenv.Receive(t, sender.Connects)
		testenv.Receive(t, receiver.Connects)
		requireDelivery(t, sender, receiver)
	})
}

func TestAnEventThatCannotBeSentKeepsTheConnection(t *testing.T) {
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		sender, receiver := connectPair(t, b)
		large, long, control := newEvent("large"), newEvent("long"), newEvent("control")
		large.DataEncoded = make([]byte, 16<<20)
		long.SetExtension("metadata", strings.Repeat("a", 1<<16))
		control.SetExtension("metadata", "a\x00")

		require.ErrorIs(t, sender.Publish(t.Context(), topic, large), transport.ErrTooLarge)
		require.ErrorIs(t, sender.Publish(t.Context(), topic, long), transport.ErrTooLarge)
		require.ErrorIs(t, sender.Publish(t.Context(), topic, control), transport.ErrInvalid)
		require.ErrorIs(t, sender.Publish(t.Context(), topic, event.New()), transport.ErrInvalid)
		require.ErrorIs(t, sender.Publish(t.Context(), "a/+", newEvent("wildcard")), transport.ErrInvalid)
		requireDelivery(t, sender, receiver)
		assert.Empty(t, sender.Connects)
	})
}

func TestRunEndsWhileAHandlerBlocks(t *testing.T) {
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		sender, receiver := connectPair(t, b)
		for range 3 {
			require.NoError(t, sender.Publish(t.Context(), topic, newEvent("1")))
		}
		testenv.Receive(t, receiver.Messages)
		receiver.Stop()
		assert.False(t, receiver.Connected())
	})
}

// lines passes on each record of a log.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	select {
	case l <- string(p):
	default:
	}
	return len(p), nil
}

func (l lines) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// firstLogged runs a client that is expected to fail, until it has said something.
func firstLogged(t *testing.T, newClient func(*slog.Logger) (transport.Transport, error), filters ...string) string {
	t.Helper()
	log := make(lines, 1)
	client, err := newClient(log.logger())
	require.NoError(t, err)
	defer testenv.Background(t, func(ctx context.Context) error { return client.Run(ctx, transport.Subscription{Filters: filters}) })()
	return testenv.Receive(t, log)
}

func TestBothSidesCheckCertificates(t *testing.T) {
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		stranger := testBroker{authority: testenv.Authority(t)}.settings(t, "stranger")
		for name, change := range map[string]func(*settings){
			"no certificate":      func(s *settings) { s.cert, s.key = nil, nil },
			"another CA's client": func(s *settings) { s.cert, s.key = stranger.cert, stranger.key },
			"another CA's broker": func(s *settings) { s.ca = stranger.ca },
			"no TLS":              func(s *settings) { s.ca, s.cert, s.key = nil, nil, nil },
		} {
			s := b.settings(t, "client")
			change(&s)
			assert.Contains(t, firstLogged(t, func(logger *slog.Logger) (transport.Transport, error) {
				s.logger = logger
				return b.newClient(s)
			}), "no connection to the broker", name)
		}
	})
}

func TestDataArrivesByteForByte(t *testing.T) {
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		sender, receiver := connectPair(t, b)
		for _, contentType := range []string{"", event.ApplicationJSON, "application/octet-stream", event.TextPlain} {
			for _, data := range []string{"", "null", `{"a": "<b>", "c":1e999}`, " {}\n", `{"cut":`, "\xff\x00"} {
				e := newEvent("1")
				e.SetDataContentType(contentType)
				e.DataEncoded = []byte(data)
				require.NoError(t, sender.Publish(t.Context(), topic, e))
				m := testenv.Receive(t, receiver.Messages)
				require.NoError(t, m.Err, data)
				assert.Equal(t, data, string(m.Event.Data()))
				assert.Equal(t, contentType, m.Event.DataContentType())
			}
		}
	})
}

// withWill returns a subscription whose wills have the IDs 1, 2 and so on.
func withWill(to string) transport.Subscription {
	calls := 0
	return transport.Subscription{Will: func() (string, event.Event) {
		calls++
		e := newEvent(strconv.Itoa(calls))
		e.SetExtension("clustername", "edge1")
		e.SetDataContentType(event.ApplicationJSON)
		e.DataEncoded = []byte(`{"gone":true}`)
		return to, e
	}}
}

func requireWill(t *testing.T, receiver *testenv.Peer, id string) {
	t.Helper()
	m := testenv.Receive(t, receiver.Messages)
	require.NoError(t, m.Err)
	_, want := withWill(topic).Will()
	want.SetID(id)
	require.Equal(t, want.Context, m.Event.Context)
	require.Equal(t, want.Data(), m.Event.Data())
}

func TestACleanStopPublishesTheWillOnce(t *testing.T) {
	onEveryBroker(t, func(t *testing.T, b testBroker) {
		sender, receiver := connectPair(t, b)
		b.subscribe(t, b.settings(t, "no-will"), withWill("")).Stop()
		b.subscribe(t, b.settings(t, "leaver"), withWill(topic)).Stop()
		requireWill(t, receiver, "1")
		requireDelivery(t, sender, receiver)
	})
}
