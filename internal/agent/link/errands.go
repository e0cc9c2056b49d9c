package link

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

// runErrands sends the heartbeats and requests that are due, and returns when the next is. One
// that fails is not tried again, since each is repeated until it has had its effect.
func (l *Link) runErrands(ctx context.Context) (next time.Time, err error) {
	l.mu.Lock()
	errands, next := l.contacts.due(time.Now())
	session, about := l.session, l.About
	l.mu.Unlock()

	for _, e := range errands {
		var failure error
		switch {
		case e.beat != nil:
			if e.beat.Session, e.beat.Digest = session, l.outbox.digest(e.source); e.about {
				e.beat.About = &about
			}
			failure = l.publish(ctx, l.Topics.AgentEvents, transport.Address{Source: e.source}, heartbeat.Encode(l.ClientID, *e.beat))
		default:
			failure = l.askForSpecs(ctx, e.source)
		}
		if isHopeless(failure) {
			l.Logger.Warn("cannot reach a source", "source", e.source, "error", failure)
		} else {
			err = cmp.Or(err, failure)
		}
	}
	return next, err
}

// askForSpecs lists what the agent holds, so that a source sends the rest. With no source, it asks all but the hubs.
func (l *Link) askForSpecs(ctx context.Context, source string) error {
	held := map[string][]codec.HeldVersion{}
	err := l.Store.Entries(func(entry inbox.Entry) {
		version := codec.HeldVersion{ID: entry.Spec.ID, Version: int64(entry.Spec.Version)}
		if entry.Lost { // Listed, so that it is deleted if its source no longer has it.
			version.Version = 0
		}
		if !entry.IsTombstone() {
			held[entry.Spec.Source] = append(held[entry.Spec.Source], version)
		}
	})
	if err != nil {
		return err
	}
	ask := func(pattern, to string, list []codec.HeldVersion, skipped []string) error {
		e, err := encode(codec.SpecResync{Agent: l.ClientID, Cluster: l.Cluster, Time: l.Now(), Held: list})
		if err != nil {
			return err
		}
		heartbeat.Skip(&e, skipped)
		return l.publish(ctx, pattern, transport.Address{Source: to}, e)
	}
	if source != "" {
		return ask(l.Topics.AgentEvents, source, held[source], nil)
	}

	l.mu.Lock()
	only, hubs := l.contacts.only, l.contacts.hubNames()
	l.mu.Unlock()
	if only != "" {
		return ask(cmp.Or(l.Topics.AgentBroadcast, l.Topics.AgentEvents), only, held[only], nil)
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(held)), func(source string) bool { return slices.Contains(hubs, source) })
	var all []codec.HeldVersion
	for _, other := range others {
		if all = append(all, held[other]...); l.Topics.AgentBroadcast == "" {
			err = cmp.Or(err, ask(l.Topics.AgentEvents, other, held[other], nil))
		}
	}
	if l.Topics.AgentBroadcast == "" {
		return err
	}
	return ask(l.Topics.AgentBroadcast, "", all, hubs)
}

// will begins a connection. A connection has one will, so of several hubs only the first gets it unless there is a broadcast topic.
func (l *Link) will() (string, event.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.session.Connection++
	pattern, to := l.Topics.AgentEvents, transport.Address{Source: l.contacts.only}
	if hubs := l.contacts.hubNames(); to.Source == "" && l.Topics.AgentBroadcast != "" {
		pattern = l.Topics.AgentBroadcast
	} else if to.Source == "" && len(hubs) > 0 {
		to.Source = hubs[0]
	}
	topic, _ := transport.TopicFor(pattern, to) // It is empty if there is no one to tell.
	return topic, heartbeat.Encode(l.ClientID, heartbeat.Goodbye{Session: l.session})
}
