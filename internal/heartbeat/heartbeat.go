// Package heartbeat is what Spokewire adds to OCM's protocol so that a hub knows whether
// an agent is there, and whether the two agree.
//
// Its events use OCM's topics, so that a broker needs no new rule, and types that stock peers drop.
package heartbeat

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"k8s.io/apimachinery/pkg/util/rand"
)

const (
	typePrefix  = "io.spokewire.link.v1."
	beatType    = typePrefix + "heartbeat"
	goodbyeType = typePrefix + "goodbye"
	probeType   = typePrefix + "probe"
)

// The bounds of the time between heartbeats.
const (
	MinInterval = 100 * time.Millisecond
	MaxInterval = time.Hour
)

// maxTextBytes bounds each text of an agent's that a hub stores.
const maxTextBytes = 256

// Message is a [Beat], a [Goodbye] or a [Probe].
type Message interface {
	eventType() string
	check() error
}

// Session names one connection of one process.
type Session struct {
	// Run is random, and new at each start.
	Run string `json:"run"`
	// Connection counts that run's attempts to connect, from 1.
	Connection int64 `json:"conn"`
}

// Beat is an agent's sign of life. One is sent every minute for years, hence the short keys.
type Beat struct {
	Session
	Digest Digest `json:"digest"`
	// Echo is the token of the last probe that this run got.
	Echo int64 `json:"echo,omitempty"`
	// Hello asks for a probe in answer. It is set until one has come on this connection.
	Hello bool `json:"hello,omitempty"`
	// About comes with a hello, in answer to a probe, and after a change.
	About *About `json:"about,omitempty"`
}

// About describes an agent.
type About struct {
	// Name tells it from another agent of the same cluster.
	Name              string `json:"name"`
	Version           string `json:"version"`
	KubernetesVersion string `json:"kubernetes,omitempty"`
	IntervalMillis    int64  `json:"intervalMs"`
}

// Interval returns the time between the agent's heartbeats.
func (a About) Interval() time.Duration { return time.Duration(a.IntervalMillis) * time.Millisecond }

// Goodbye says that a connection has ended. It is the agent's will.
type Goodbye struct{ Session }

// Probe is a hub's answer to a hello, and its way to ask for something.
type Probe struct {
	// Token rises with each probe. An echo of it proves that an agent was running after it was sent.
	Token int64 `json:"token"`
	// Sequence is the highest sequence ID that the hub has from this cluster. The agent goes on above it.
	Sequence int64 `json:"sequence,omitempty,string"`
	// Reply asks for a heartbeat at once, and Resync for OCM's spec resync request.
	Reply  bool `json:"reply,omitempty"`
	Resync bool `json:"resync,omitempty"`
}

func (Beat) eventType() string    { return beatType }
func (Goodbye) eventType() string { return goodbyeType }
func (Probe) eventType() string   { return probeType }

func (s Session) check() error {
	if s.Run == "" || len(s.Run) > maxTextBytes || s.Connection < 1 {
		return errors.New("it names no run and connection")
	}
	return nil
}

func (b Beat) check() error {
	switch a := b.About; {
	case a == nil:
	case a.IntervalMillis < MinInterval.Milliseconds() || a.IntervalMillis > MaxInterval.Milliseconds():
		return fmt.Errorf("the interval must be from %s to %s", MinInterval, MaxInterval)
	case max(len(a.Name), len(a.Version), len(a.KubernetesVersion)) > maxTextBytes:
		return fmt.Errorf("a name or version has more than %d bytes", maxTextBytes)
	}
	return b.Session.check()
}

func (Probe) check() error { return nil }

// Fit cuts a text to what [About] may hold.
func Fit(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "") }

// Encode returns the event for a message. The topic says which cluster it is about.
func Encode(sender string, m Message) event.Event {
	const idLength = 8
	e := event.New()
	e.SetID(rand.String(idLength))
	e.SetSource(sender)
	e.SetType(m.eventType())
	e.SetDataContentType(event.ApplicationJSON)
	e.DataEncoded, _ = json.Marshal(m) // Texts and numbers cannot fail.
	return e
}

// Is reports whether an event is one of this package's, or a later addition to them.
func Is(e event.Event) bool { return strings.HasPrefix(e.Type(), typePrefix) }

// Decode returns the message in an event.
func Decode(e event.Event) (Message, error) {
	switch e.Type() {
	case beatType:
		return decode[Beat](e)
	case goodbyeType:
		return decode[Goodbye](e)
	case probeType:
		return decode[Probe](e)
	}
	return nil, fmt.Errorf("event type %.80q is unknown to this version", e.Type())
}

func decode[M Message](e event.Event) (Message, error) {
	var m M
	err := json.Unmarshal(e.Data(), &m)
	if err == nil {
		err = m.check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", strings.TrimPrefix(e.Type(), typePrefix), err)
	}
	return m, nil
}
