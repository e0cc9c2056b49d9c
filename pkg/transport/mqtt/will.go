package mqtt

import (
	"fmt"
	"log/slog"
	"math"
	"slices"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/eclipse/paho.golang/paho"

	"github.com/spokewire/spokewire/pkg/transport"
)

// willStage tracks whether the broker takes a will. A refused will looks just like refused
// credentials, or like a broker that is going down, so it takes three attempts to be sure.
type willStage int

const (
	offering   willStage = iota // with the will
	probing                     // without, after a refusal
	confirming                  // with it, now that the broker is known to let us in
	forgoing                    // without, for this connection
)

// wills decides, for the attempts of one Run, which carry a will.
type wills struct {
	source func() (string, event.Event)
	logger *slog.Logger
	stage  willStage
	warned bool
}

// next returns the will for an attempt, or nil.
func (w *wills) next() *paho.Publish {
	if w.source == nil {
		return nil
	}
	topic, e := w.source()
	if topic == "" {
		return nil
	}
	will, err := toPublish(topic, e)
	if err == nil && len(will.Payload) > math.MaxUint16 {
		err = fmt.Errorf("%w: a will's data may have %d bytes", transport.ErrTooLarge, math.MaxUint16)
	}
	if err != nil {
		w.warn("the will cannot be sent; connecting without one", "error", err)
		return nil
	}
	return will
}

func (w *wills) attach(will *paho.Publish, connect *paho.Connect) {
	if will == nil || w.stage == probing || w.stage == forgoing {
		return
	}
	connect.WillMessage = &paho.WillMessage{Topic: will.Topic, Payload: will.Payload, QoS: will.QoS}
	connect.WillProperties = &paho.WillProperties{User: slices.Clone(will.Properties.User)}
	if contentType := will.Properties.ContentType; contentType != "" { // paho does not write a will's Content Type.
		connect.WillProperties.User.Add(attributePrefix+"datacontenttype", contentType)
	}
}

// answered takes the broker's answer to CONNECT, and reports whether to start over at once.
func (w *wills) answered(will *paho.Publish, accepted bool) (again bool) {
	switch stage := w.stage; {
	case will == nil:
	case stage == forgoing:
		if accepted {
			w.warn("the broker refuses the will; connecting without one, so it will not announce a lost link", "topic", will.Topic)
		}
		w.stage = confirming // Its rules may change.
	case stage == probing && accepted, stage == confirming && !accepted:
		w.stage++
		return true
	case stage == offering && !accepted:
		w.stage = probing
	default:
		w.stage = offering
	}
	return false
}

func (w *wills) warn(message string, args ...any) {
	if !w.warned {
		w.warned = true
		w.logger.Warn(message, args...)
	}
}
