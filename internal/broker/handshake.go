package broker

import (
	"cmp"
	"crypto/tls"
	"errors"
	"math"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/google/uuid"
	"k8s.io/utils/ptr"

	"github.com/spokewire/spokewire/internal/wsconn"
)

// maxKeepAliveSeconds also applies to a client that asks for none, so that a dead one is noticed.
const maxKeepAliveSeconds = 3600

// handshake reads CONNECT and answers it. On success the session is registered.
func (s *session) handshake(guest *guest) error {
	if s.local = guest == nil; !s.local {
		defer guest.leave()
	}
	if err := s.conn.SetDeadline(time.Now().Add(connectTimeout)); err != nil {
		return err
	}
	if !s.local {
		conn, err := s.secure(guest)
		if err != nil {
			return err
		}
		if chains := conn.ConnectionState().VerifiedChains; len(chains) > 0 {
			s.certificate = chains[0][0]
		}
	}
	connack, err := s.admit()
	if r, refused := errors.AsType[refusal](err); refused {
		connack = &packets.Connack{ReasonCode: r.code, Properties: &packets.Properties{ReasonString: r.reason}}
	} else if err != nil {
		return err
	}
	return cmp.Or(err, s.write(connack))
}

// secure puts TLS on the connection, and WebSocket on that unless the client begins with CONNECT.
func (s *session) secure(guest *guest) (*tls.Conn, error) {
	conn := tls.Server(guest, s.broker.config.TLS)
	if err := guest.inTurns(conn.Handshake); err != nil {
		return nil, err
	}
	s.speakOn(conn)
	first, err := s.reader.Peek(1)
	if err != nil || first[0] == packets.CONNECT<<4 {
		return conn, err
	}
	stream, err := wsconn.Server(s.ctx, conn, s.reader)
	if err == nil {
		s.speakOn(stream)
	}
	return conn, err
}

func (s *session) admit() (*packets.Connack, error) {
	frame, err := readFrame(s.reader, maxConnectBytes)
	if err != nil {
		return nil, err
	}
	packet, err := parseFrame(frame)
	if err != nil {
		return nil, err
	}
	connect, ok := packet.(*packets.Connect)
	if !ok {
		return nil, errors.New("the first packet is not CONNECT")
	}
	if connect.ProtocolName != "MQTT" || connect.ProtocolVersion != 5 {
		return nil, refusal{packets.ConnackUnsupportedProtocolVersion, "only MQTT 5 is spoken here"}
	}
	disconnects := s.broker.disconnects.Load()
	if s.identity, err = s.authenticate(); err != nil {
		return nil, err
	}
	if err := s.acceptWill(connect); err != nil {
		return nil, err
	}

	absent := new(byte(0))
	properties := &packets.Properties{
		MaximumQOS: new(byte(1)), MaximumPacketSize: new(uint32(maxPacketBytes)), SessionExpiryInterval: new(uint32(0)),
		RetainAvailable: absent, SharedSubAvailable: absent, SubIDAvailable: absent,
	}
	if s.clientID = connect.ClientID; s.clientID == "" {
		s.clientID = uuid.NewString()
		properties.AssignedClientID = s.clientID
	}
	keepAlive := connect.KeepAlive
	if keepAlive == 0 || keepAlive > maxKeepAliveSeconds {
		keepAlive = maxKeepAliveSeconds
		properties.ServerKeepAlive = &keepAlive
	}
	s.idle.Timeout = time.Duration(keepAlive) * time.Second * 3 / 2
	s.maxPacketBytes = int64(ptr.Deref(connect.Properties.MaximumPacketSize, math.MaxUint32))
	window := ptr.Deref(connect.Properties.ReceiveMaximum, math.MaxUint16)
	if window == 0 {
		return nil, refusal{packets.ConnackProtocolError, "Receive Maximum is 0"}
	}
	s.outbox = newOutbox(int(window), s.writeOrEnd)

	replaced, ok := s.broker.router.join(s)
	if !ok {
		return nil, refusal{packets.ConnackQuotaExceeded, "too many connections use this cluster's certificates"}
	}
	if s.broker.disconnects.Load() != disconnects { // One that was meant for this session could not find it yet.
		if _, err := s.authenticate(); err != nil {
			return nil, err
		}
	}
	if replaced != nil {
		replaced.end(refusal{packets.DisconnectSessionTakenOver, "another connection took its client ID"})
		// Its will must not follow what this connection says.
		select {
		case <-replaced.closed:
		case <-s.ctx.Done():
		}
	}
	return &packets.Connack{Properties: properties}, nil
}

func (s *session) authenticate() (Identity, error) {
	if s.local {
		return Identity{Publish: []string{"#"}, Subscribe: []string{"#"}}, nil
	}
	if s.certificate == nil {
		return Identity{}, refusal{packets.ConnackNotAuthorized, "a client certificate is required"}
	}
	identity, err := s.broker.config.Authenticate(s.ctx, s.certificate)
	if err != nil {
		return Identity{}, refusal{packets.ConnackNotAuthorized, err.Error()}
	}
	return identity, nil
}

func (s *session) acceptWill(connect *packets.Connect) error {
	switch {
	case !connect.WillFlag:
		return nil
	case connect.WillRetain:
		return refusal{packets.ConnackRetainNotSupported, "retained messages are not supported"}
	case connect.WillQOS > 1:
		return refusal{packets.ConnackQoSNotSupported, "QoS 2 is not supported"}
	case !validTopic(connect.WillTopic):
		return refusal{packets.ConnackTopicNameInvalid, "the will's topic is invalid"}
	case !anyCovers(s.identity.Publish, connect.WillTopic):
		return refusal{packets.ConnackNotAuthorized, "this client may not publish on the will's topic"}
	}
	s.will = new(forwarded(connect.WillTopic, connect.WillMessage, connect.WillQOS, connect.WillProperties))
	return nil
}
