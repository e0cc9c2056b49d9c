package inbox

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

// maxIDBytes keeps a bundle's key within what the state can store.
const maxIDBytes = 1024

// Receive returns what a message holds for a cluster's agent: a valid [codec.Spec], a
// [codec.StatusResync] or a [heartbeat.Probe]. An error makes it [Malformed].
func Receive(m transport.Message, cluster string) (message any, err error) {
	switch {
	case m.Err != nil:
		return nil, m.Err
	case heartbeat.Is(m.Event):
		message, err = heartbeat.Decode(m.Event)
	default:
		message, err = Read(m.Event)
	}
	if err != nil {
		return nil, err
	}
	switch message := message.(type) {
	case codec.Spec:
		return message, checkAddress(m.Topic, cluster, message.Header)
	case codec.StatusResync:
		return message, checkAddress(m.Topic, cluster, bundle.Header{Source: message.Source, Cluster: cmp.Or(message.Cluster, cluster)})
	case heartbeat.Probe:
		return message, checkAddress(m.Topic, cluster, bundle.Header{Source: m.Event.Source(), Cluster: cluster})
	}
	return nil, errors.New("only an agent sends this type of event")
}

// Identify reports whether a malformed message names a bundle of the cluster, whose source can then be told.
func Identify(m transport.Message, cluster string) (bundle.Header, bool) {
	h, named := codec.Identify(m.Event)
	h.Cluster = cmp.Or(h.Cluster, cluster)
	return h, named && checkAddress(m.Topic, cluster, h) == nil
}

// checkAddress trusts the topic, which the broker guards, over what the event says of itself.
// Only an event from a hub's log has none.
func checkAddress(topic, cluster string, h bundle.Header) error {
	switch {
	case h.Cluster != cluster:
		return fmt.Errorf("the event is for cluster %.64q", h.Cluster)
	case topic != "" && h.Source != transport.AddressOf(topic).Source:
		return fmt.Errorf("the event names source %.64q, and its topic does not", h.Source)
	case len(h.ID) > maxIDBytes:
		return fmt.Errorf("the resource ID has more than %d bytes", maxIDBytes)
	}
	return nil
}
