package broker

import (
	"bufio"
	"context"
	"crypto/x509"
	"errors"
	"io"
	"math"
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
	// readBytes is small because TLS has a buffer of its own, and a large packet is read past this one.
	readBytes = 256
)

// writeBuffers are held only during a write.
var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 16<<10) }}

// session is one connection. One goroutine reads and handles its packets, and
// its outbox starts another while there is something to write.
type session struct {
	broker *Broker
	conn   net.Conn
	idle   *idleconn.Reader
	reader *bufio.Reader
	ctx    context.Context
	end    context.CancelCauseFunc
	// closed closes once the session has had its last effect.
	closed chan struct{}
	// busy is set from when a packet begins to arrive until it is handled.
	busy        atomic.Bool
	reassurance *time.Timer

	// Fixed by the handshake.
	identity       Identity
	certificate    *x509.Certificate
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
	s.reader = bufio.NewReaderSize(s.idle, readBytes)
}

func (s *session) close() {
	defer close(s.closed)
	s.end(nil)
	_ = s.conn.Close()
	s.broker.router.leave(s)
}

// run serves the session and returns why it ended.
func (s *session) run() error {
	hungUp := make(chan struct{})
	context.AfterFunc(s.ctx, func() {
		defer close(hungUp)
		s.hangUp()
	})
	s.reassurance = time.AfterFunc(math.MaxInt64, s.reassure)
	s.end(s.read())
	s.setBusy(false)
	<-hungUp
	if s.will != nil {
		s.route(*s.will)
	}
	return context.Cause(s.ctx)
}

func (s *session) write(batch ...packets.Packet) error {
	w := writeBuffers.Get().(*bufio.Writer)
	defer writeBuffers.Put(w)
	defer w.Reset(nil)
	w.Reset(idleconn.Writer{Conn: s.conn, Timeout: stallTimeout})
	for _, packet := range batch {
		if _, err := packet.WriteTo(w); err != nil {
			return err
		}
	}
	return w.Flush()
}

func (s *session) writeOrEnd(batch []packets.Packet) {
	if err := s.write(batch...); err != nil {
		s.end(err)
	}
}

// hangUp tells the client why its session has ended, and releases the reader.
func (s *session) hangUp() {
	s.outbox.close()
	if r, refused := errors.AsType[refusal](context.Cause(s.ctx)); refused {
		_ = s.write(&packets.Disconnect{ReasonCode: r.code, Properties: &packets.Properties{ReasonString: r.reason}})
	}
	_ = s.conn.Close()
}

// reassure answers the pings that must be waiting behind a packet that takes long to arrive
// or to route. The client could not otherwise tell that from a dead link.
func (s *session) reassure() {
	if s.busy.Load() {
		s.outbox.answer(&packets.Pingresp{})
		s.reassurance.Reset(s.idle.Timeout / 4)
	}
}

func (s *session) setBusy(busy bool) {
	if s.busy.Store(busy); busy {
		s.reassurance.Reset(s.idle.Timeout / 4)
	} else {
		s.reassurance.Stop()
	}
}

func (s *session) read() error {
	for s.ctx.Err() == nil {
		s.setBusy(false)
		if _, err := s.reader.Peek(1); err != nil {
			return err
		}
		s.setBusy(true)
		frame, err := readFrame(s.reader, maxPacketBytes)
		if err != nil {
			return err
		}
		if frame[0]>>4 == packets.PUBLISH && !s.local {
			if err := s.broker.quotas.Of(s.identity.Name).Wait(s.ctx, len(frame)); err != nil {
				return err
			}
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
			s.outbox.answer(answer)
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
			receiver.outbox.push(m)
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
