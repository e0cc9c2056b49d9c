package broker

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/eclipse/paho.golang/packets"
)

// refusal ends a connection, and tells the client why.
type refusal struct {
	code   byte
	reason string
}

func (r refusal) Error() string { return r.reason }

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// readFrame returns the bytes of one packet. It checks the length first, because
// paho allocates whatever a header claims.
func readFrame(r *bufio.Reader, limit uint64) ([]byte, error) {
	const maxHeaderBytes = 5
	for size := 2; size <= maxHeaderBytes; size++ {
		header, err := r.Peek(size)
		if err != nil {
			return nil, err
		}
		length, used := binary.Uvarint(header[1:])
		if used == 0 {
			continue
		}
		total := length + uint64(size)
		if total > limit {
			return nil, refusal{packets.DisconnectPacketTooLarge, fmt.Sprintf("a packet has %d bytes and the limit is %d", total, limit)}
		}
		frame := make([]byte, total)
		_, err = io.ReadFull(r, frame)
		return frame, err
	}
	return nil, refusal{packets.DisconnectMalformedPacket, "malformed packet length"}
}

func parseFrame(frame []byte) (packets.Packet, error) {
	if bytes.Equal(frame, []byte{packets.DISCONNECT << 4, 0}) {
		return &packets.Disconnect{}, nil // The short form is legal, but paho does not read it.
	}
	packet, err := packets.ReadPacket(bytes.NewReader(frame))
	if err != nil {
		return nil, refusal{packets.DisconnectMalformedPacket, "malformed packet, or not MQTT 5: " + err.Error()}
	}
	return packet.Content, nil
}

// forwarded returns a message with only the properties that pass from client to client.
func forwarded(topic string, payload []byte, qos byte, from *packets.Properties) packets.Publish {
	return packets.Publish{Topic: topic, Payload: payload, QoS: qos, Properties: &packets.Properties{
		PayloadFormat:   from.PayloadFormat,
		MessageExpiry:   from.MessageExpiry,
		ContentType:     from.ContentType,
		ResponseTopic:   from.ResponseTopic,
		CorrelationData: from.CorrelationData,
		User:            from.User,
	}}
}
