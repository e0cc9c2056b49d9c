package nats

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/internal/eventform"
)

// maxSubjectBytes keeps well within the 4 KiB line past which a server closes the connection.
const maxSubjectBytes = 1024

// toMsg maps an event to structured mode.
func toMsg(topic string, e event.Event) (*nats.Msg, error) {
	if _, err := eventform.Check(topic, e); err != nil {
		return nil, err
	}
	subject, err := toSubject(topic)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", transport.ErrInvalid, err)
	}
	if _, clashes := e.Extensions()["data"]; clashes || e.SpecVersion() != event.CloudEventsVersionV1 {
		return nil, fmt.Errorf("%w: it must be CloudEvents 1.0, with no extension named data", transport.ErrInvalid)
	}
	e.DataBase64 = !staysTheSameInline(e)
	if len(e.DataEncoded) == 0 {
		e.DataEncoded = nil
	}
	payload, err := e.MarshalJSON() // json.Marshal would rewrite the data.
	if err != nil {
		return nil, fmt.Errorf("%w: %w", transport.ErrInvalid, err)
	}
	return &nats.Msg{Subject: subject, Data: payload}, nil
}

// staysTheSameInline reports whether a receiver would get the data back byte for byte without base64.
func staysTheSameInline(e event.Event) bool {
	data := e.Data()
	return e.DataContentType() == event.ApplicationJSON && bytes.HasPrefix(data, []byte("{")) && bytes.HasSuffix(data, []byte("}")) && json.Valid(data)
}

func toMessage(m *nats.Msg) transport.Message {
	if strings.Contains(m.Subject, "/") { // It would pass for a topic that the server guards under another subject.
		return transport.Message{Event: event.New(), Err: fmt.Errorf("subject %.200q has a slash", m.Subject)}
	}
	return eventform.ReadStructured(strings.ReplaceAll(m.Subject, ".", "/"), m.Data)
}

// toSubject maps a topic or a filter level by level.
func toSubject(topic string) (string, error) {
	levels := strings.Split(topic, "/")
	for i, level := range levels {
		switch {
		case level == "+":
			levels[i] = "*"
		case level == "#" && i == len(levels)-1:
			levels[i] = ">"
		case !isToken(level):
			return "", fmt.Errorf("%q has no NATS subject: a level may not be empty, or hold a space or any of .*>+#", topic)
		}
	}
	if len(topic) > maxSubjectBytes {
		return "", fmt.Errorf("a topic has %d bytes and the limit is %d", len(topic), maxSubjectBytes)
	}
	return strings.Join(levels, "."), nil
}

func isToken(s string) bool {
	return s != "" && !strings.ContainsAny(s, ".*>+#") && !strings.ContainsFunc(s, unicode.IsSpace)
}

// toSubscription maps $share/GROUP/ to a queue group.
func toSubscription(filter string) (subject, queue string, err error) {
	if shared, ok := strings.CutPrefix(filter, "$share/"); ok {
		if queue, filter, _ = strings.Cut(shared, "/"); !isToken(queue) {
			return "", "", fmt.Errorf("%q cannot name a NATS queue group", queue)
		}
	}
	subject, err = toSubject(filter)
	return subject, queue, err
}
