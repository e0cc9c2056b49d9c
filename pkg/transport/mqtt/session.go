package mqtt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/internal/eventform"
	"github.com/spokewire/spokewire/pkg/transport/internal/uplink"
)

// session speaks MQTT on one connection.
type session struct {
	attempt        *uplink.Attempt
	conn           *packetConn
	client         *paho.Client
	maxPacketBytes int64
	// goodbye is the reason code of the last packet.
	goodbye byte
}

func newSession(a *uplink.Attempt, conn net.Conn, onMessage func(context.Context, transport.Message)) *session {
	s := &session{attempt: a, conn: newPacketConn(conn)}
	s.client = paho.NewClient(paho.ClientConfig{
		Conn:          s.conn,
		PingHandler:   noPinger{},
		PacketTimeout: math.MaxInt64, // The attempt bounds every wait.
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(p paho.PublishReceived) (bool, error) {
			onMessage(a.Context(), toMessage(p.Packet))
			return true, nil
		}},
		OnClientError:      a.End,
		OnServerDisconnect: func(d *paho.Disconnect) { a.End(fmt.Errorf("disconnected by the broker: %s", d.Packet().Reason())) },
	})
	return s
}

func (s *session) subscribe(filters []string, qos byte) error {
	for _, filter := range filters {
		request := &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: qos}}}
		if suback, err := s.client.Subscribe(s.attempt.Context(), request); err != nil {
			if suback != nil {
				return fmt.Errorf("the broker refused a subscription to %s: %s", filter, suback.Packet().Reason(0))
			}
			return fmt.Errorf("subscribe to %s: %w", filter, err)
		}
	}
	return nil
}

// ping needs no result: a failed write closes the connection.
func (s *session) ping(context.Context) { _, _ = new(packets.Pingreq).WriteTo(s.conn) }

func (s *session) publish(ctx context.Context, p *paho.Publish) error {
	size, err := p.Packet().WriteTo(io.Discard)
	if err != nil {
		return err
	}
	if err := eventform.CheckSize(size, s.maxPacketBytes); err != nil { // paho does not.
		return err
	}

	whileConnected, done := s.attempt.Publishing(ctx, size)
	defer done()
	answer, err := s.client.Publish(whileConnected, p)
	switch {
	case err == nil:
		return nil
	case answer == nil && ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, paho.ErrInvalidArguments):
		return transport.ErrOffline // paho has several untyped errors for a lost connection.
	}
	return fmt.Errorf("publish on %s: %w", p.Topic, err)
}

// leave publishes the will at a clean stop, or else asks the broker to.
func (s *session) leave(ctx context.Context, will *paho.Publish) {
	ctx, cancel := context.WithTimeout(ctx, uplink.FarewellTimeout)
	defer cancel()
	if _, err := s.client.Publish(ctx, will); err != nil {
		s.goodbye = packets.DisconnectDisconnectWithWillMessage
	}
}

// close says goodbye if the broker still listens, and waits for paho's goroutines.
func (s *session) close() {
	s.attempt.End(nil) // Releases a handler that blocks.
	_ = s.client.Disconnect(&paho.Disconnect{ReasonCode: s.goodbye})
	<-s.client.Done()
}
