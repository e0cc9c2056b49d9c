// Package transport carries CloudEvents between a hub and its agents. It knows
// nothing of their payloads.
//
// An event may be lost, arrive twice or arrive late, and a peer that is offline
// misses everything, so receivers compare versions and senders repeat
// themselves until they are answered.
package transport

import (
	"context"
	"errors"

	"github.com/cloudevents/sdk-go/v2/event"
)

var (
	// ErrOffline means that there is no connection. Publish again after the next OnConnect.
	ErrOffline = errors.New("not connected to the broker")
	// ErrTooLarge means that the broker would not take the event. Trying again will not help.
	ErrTooLarge = errors.New("event is too large for the broker")
	// ErrInvalid means that the event or its topic breaks a rule of the protocol. Trying again will not help.
	ErrInvalid = errors.New("event cannot be sent")
)

// Transport is a connection to a broker that restores itself.
type Transport interface {
	// Run keeps the connection and the subscription up until ctx ends, and then
	// returns nil. No callback runs after it has returned.
	Run(ctx context.Context, sub Subscription) error
	// Publish returns once the broker has the event; the peer may never get it.
	// It is safe for concurrent use.
	Publish(ctx context.Context, topic string, e event.Event) error
	// Connected reports whether the subscription is in place.
	Connected() bool
}

// Subscription says what a transport listens to and whom it tells.
type Subscription struct {
	// Filters are topics, in which "+" stands for any one level.
	Filters []string
	// OnMessage is called for one message at a time. While it blocks, later
	// messages wait. Its context ends with the connection.
	OnMessage func(context.Context, Message)
	// OnConnect, if set, is called each time the subscription is in place.
	// Anything may have been missed before that. It must not block.
	OnConnect func()
	// OnDisconnect, if set, is told why a connection, or an attempt at one, has ended.
	// It is not called for the end of Run, and must not block.
	OnDisconnect func(cause error)
	// Will, if set, is called before each attempt to connect. Its event is published when
	// that connection ends: by the transport at a clean stop, and otherwise by a broker
	// that has wills. An empty topic means none. It must not block.
	Will func() (topic string, e event.Event)
}

// Message is an event as it arrived.
type Message struct {
	Topic string
	Event event.Event
	// Err is set if the message is not a valid CloudEvent. Event then holds
	// whatever could be read.
	Err error
}
