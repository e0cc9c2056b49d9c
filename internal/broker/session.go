package broker

import (
	"bufio"
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/spokewire/spokewire/internal/idleconn"
)

const (
	stallTimeout = time.Minute
	// farewellTimeout is how long an ended session may take to say why.
	farewellTimeout = 250 * time.Millisecond
)

// session is one connection. One goroutine reads and handles its packets, and
// another writes what its outbox holds.
type session struct {
	broker *Broker
	conn   net.Conn
	idle   *idleconn.Reader
	reader *bufio.Reader
	writer *bufio.Writer
	ctx    context.Context
	end    context.CancelCauseFunc
	// closed closes once the session has had its last effect.
	closed chan struct{}
	// busySince is when the packet in hand began to arrive, or nil between packets.
	busySince atomic.Pointer[time.Time]

	// Fixed by the handshake.
	chains         [][]*x509.Certificate
	identity       Identity
	local          bool
	clientID       string
	maxPacketBytes int64
	outbox         *outbox

	// Touched by the reading goroutine only.
	will    *packets.Publish
	filters map[string]bool
}

func newSession(ctx context.Context, b *Broker, conn net.Conn) *session {
	s := &session{broker: b, closed: make(chan struct{}), filters: map[string]bool{}}
	s.speakOn(conn)
	s.ctx, s.end = context.WithCancelCause(ctx)
	// Only closing the connection interrupts a read or write that is stuck.
	context.AfterFunc(s.ctx, func() { time.AfterFunc(farewellTimeout, func() { _ = conn.Close() }) })
	return s
}

func (s *session) speakOn(conn net.Conn) {
	s.conn, s.idle = conn, &idleconn.Reader{Conn: conn}
	s.reader = bufio.NewReader(s.idle)
	s.writer = bufio.NewWriter(idleconn.Writer{Conn: conn, Timeout: stallTimeout})
}

func (s *session) close() {
	defer close(s.closed)
	s.end(nil)
	_ = s.conn.Close()
	s.broker.router.leave(s)
}

// run serves the session and returns why it ended.
func (s *session) run() error {
	var writing sync.WaitGroup
	writing.Go(func() { s.end(s.write()) })
	writing.Go(s.reassure)
	s.end(s.read())
	writing.Wait()
	if s.will != nil {
		s.route(*s.will)
	}
	return context.Cause(s.ctx)
}

func (s *session) write() error {
	defer s.conn.Close()
	for s.ctx.Err() == nil {
		for _, packet := range s.outbox.take(s.ctx) {
			if _, err := packet.WriteTo(s.writer); err != nil {
				s.end(err)
			}
		}
		if err := s.writer.Flush(); err != nil {
			return err
		}
	}
	if r, refused := errors.AsType[refusal](context.Cause(s.ctx)); refused {
		farewell := packets.Disconnect{ReasonCode: r.code, Properties: &packets.Properties{ReasonString: r.reason}}
		_, _ = farewell.WriteTo(s.writer)
	}
	return s.writer.Flush()
}

// reassure answers the pings that must be waiting behind a packet that takes long to arrive
// or to route. The client could not otherwise tell that from a dead link.
func (s *session) reassure() {
	interval := s.idle.Timeout / 4
	for ticks := time.Tick(interval); ; {
		select {
		case <-ticks:
			if since := s.busySince.Load(); since != nil && time.Since(*since) >= interval {
				s.outbox.answer(s.ctx, &packets.Pingresp{})
			}
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *session) read() error {
	for s.ctx.Err() == nil {
		s.busySince.Store(nil)
		if _, err := s.reader.Peek(1); err != nil {
			return err
		}
		s.busySince.Store(new(time.Now()))
		frame, err := readFrame(s.reader, maxPacketBytes)
		if err != nil {
			return err
		}
		packet, err := parseFrame(frame)
		if err != nil {
			return err
		}
		answer, err := s.handle(packet)
		if err != nil {
			return err
		}
		if answer != nil {
			s.outbox.answer(s.ctx, answer)
		}
	}
	return nil
}

// handle acts on a packet and returns the answer to it, if it has one.
func (s *session) handle(packet packets.Packet) (packets.Packet, error) {
	switch p := packet.(type) {
	case *packets.Publish:
		return s.publish(p)
	case *packets.Puback:
		s.outbox.acknowledge(p.PacketID)
		return nil, nil
	case *packets.Subscribe:
		return s.subscribe(p)
	case *packets.Unsubscribe:
		return s.unsubscribe(p), nil
	case *packets.Pingreq:
		return &packets.Pingresp{}, nil
	case *packets.Disconnect:
		if p.ReasonCode == packets.DisconnectNormalDisconnection {
			s.will = nil
		}
		return nil, io.EOF
	}
	return nil, refusal{packets.DisconnectProtocolError, "unexpected packet"}
}

func (s *session) publish(p *packets.Publish) (packets.Packet, error) {
	switch {
	case p.QoS > 1:
		return nil, refusal{packets.DisconnectQoSNotSupported, "QoS 2 is not supported"}
	case p.Retain:
		return nil, refusal{packets.DisconnectRetainNotSupported, "retained messages are not supported"}
	case p.Properties.TopicAlias != nil:
		return nil, refusal{packets.DisconnectTopicAliasInvalid, "topic aliases are not supported"}
	case !validTopic(p.Topic):
		return nil, refusal{packets.DisconnectTopicNameInvalid, "invalid topic"}
	}

	puback := &packets.Puback{PacketID: p.PacketID}
	if anyCovers(s.identity.Publish, p.Topic) {
		s.route(forwarded(p.Topic, p.Payload, p.QoS, p.Properties))
	} else {
		s.broker.refusals.WithLabelValues("publish").Inc()
		puback.ReasonCode = packets.PubackNotAuthorized
	}
	if p.QoS == 0 {
		return nil, nil
	}
	return puback, nil
}

func (s *session) route(p packets.Publish) {
	size, err := p.WriteTo(io.Discard)
	if err != nil {
		return
	}
	for receiver, qos := range s.broker.router.receivers(s, p.Topic) {
		if size > receiver.maxPacketBytes {
			continue // MQTT says to drop what the client has declared too large.
		}
		m := message{Publish: p, size: size}
		m.QoS = min(p.QoS, qos)
		if receiver.local {
			receiver.outbox.push(receiver.ctx, m)
		} else if !receiver.outbox.tryPush(m) {
			receiver.end(refusal{packets.DisconnectQuotaExceeded, "it reads too slowly"})
		}
	}
}

func (s *session) subscribe(p *packets.Subscribe) (packets.Packet, error) {
	if len(p.Subscriptions) == 0 {
		return nil, refusal{packets.DisconnectProtocolError, "SUBSCRIBE has no filter"}
	}
	suback := &packets.Suback{PacketID: p.PacketID}
	for _, options := range p.Subscriptions {
		options.QoS = min(options.QoS, 1)
		code := options.QoS
		switch {
		case !validFilter(options.Topic):
			code = packets.SubackTopicFilterinvalid
		case strings.HasPrefix(options.Topic, "$share/"):
			code = packets.SubackSharedSubscriptionnotsupported
		case !anyCovers(s.identity.Subscribe, options.Topic):
			s.broker.refusals.WithLabelValues("subscribe").Inc()
			code = packets.SubackNotauthorized
		case len(s.filters) >= maxSubscriptions && !s.filters[options.Topic]:
			code = packets.SubackQuotaexceeded
		default:
			s.broker.router.subscribe(s, options)
		}
		suback.Reasons = append(suback.Reasons, code)
	}
	return suback, nil
}

func (s *session) unsubscribe(p *packets.Unsubscribe) packets.Packet {
	unsuback := &packets.Unsuback{PacketID: p.PacketID}
	for _, filter := range p.Topics {
		code := byte(packets.UnsubackNoSubscriptionFound)
		if s.filters[filter] {
			s.broker.router.unsubscribe(s, filter)
			code = packets.UnsubackSuccess
		}
		unsuback.Reasons = append(unsuback.Reasons, code)
	}
	return unsuback
}
