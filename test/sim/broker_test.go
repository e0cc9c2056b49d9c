package sim

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/spokewire/spokewire/pkg/transport"
)

// weather is how badly the broker behaves. Each number is a probability.
type weather struct{ lose, repeat, delay float64 }

const longestDelay = 90 * time.Second

// broker moves events only when the simulation tells it to.
type broker struct {
	seed    uint64
	weather weather
	// downRate, if set, is how many bytes a second reach agents, in order. freeAt is when that line is next idle.
	downRate int
	freeAt   time.Time
	// watch sees each event that is published.
	watch func(transport.Message)

	mu        sync.Mutex
	clients   []*client
	published []transport.Message
	inFlight  []flight
}

type flight struct {
	transport.Message
	arrives time.Time
}

// client is one process's connection.
type client struct {
	broker *broker
	// Under the broker's lock. A client that is stalled believes that it is connected.
	ctx                context.Context
	sub                transport.Subscription
	connected, stalled bool
	will               transport.Message
}

func (b *broker) newClient() *client { return &client{broker: b} }

func (c *client) Run(ctx context.Context, sub transport.Subscription) error {
	b := c.broker
	b.mu.Lock()
	c.ctx, c.sub, b.clients = ctx, sub, append(b.clients, c)
	b.mu.Unlock()
	<-ctx.Done()
	b.mu.Lock()
	defer b.mu.Unlock()
	c.connected, b.clients = false, slices.DeleteFunc(b.clients, func(other *client) bool { return other == c })
	return nil
}

func (c *client) Connected() bool {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	return c.connected
}

func (c *client) Publish(_ context.Context, topic string, e event.Event) error {
	b := c.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case !c.connected:
		return transport.ErrOffline
	case !c.stalled:
		b.published = append(b.published, transport.Message{Topic: topic, Event: e})
	}
	return nil
}

func (c *client) connect() {
	synctest.Wait()
	c.disconnect(true)
	var will transport.Message
	if c.sub.Will != nil {
		will.Topic, will.Event = c.sub.Will()
	}
	c.broker.mu.Lock()
	c.connected, c.will = true, will
	c.broker.mu.Unlock()
	c.sub.OnConnect()
	synctest.Wait()
}

func (c *client) disconnect(withWill bool) {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	if c.connected && withWill && c.will.Topic != "" {
		c.broker.published = append(c.broker.published, c.will)
	}
	c.connected, c.stalled = false, false
}

func (c *client) stall() {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	c.stalled = true
}

func (c *client) isUp() bool {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	return c.connected && !c.stalled
}

// deliver hands on everything that is due, and whatever that causes, one event at a time.
func (b *broker) deliver() {
	for b.takeOff(); ; b.takeOff() {
		i := slices.IndexFunc(b.inFlight, func(f flight) bool { return !f.arrives.After(time.Now()) })
		if i < 0 {
			return
		}
		m := b.inFlight[i].Message
		b.inFlight = slices.Delete(b.inFlight, i, i+1)
		b.mu.Lock()
		clients := slices.Clone(b.clients)
		b.mu.Unlock()
		for _, c := range clients {
			if c.isUp() && slices.ContainsFunc(c.sub.Filters, func(filter string) bool { return matches(filter, m.Topic) }) {
				c.sub.OnMessage(c.ctx, m)
			}
		}
	}
}

// takeOff decides the fate of new events. So that a seed repeats itself whichever goroutine ran first,
// they are sorted, and a fate depends only on the seed, the time and what the event is.
func (b *broker) takeOff() {
	synctest.Wait()
	b.mu.Lock()
	published := b.published
	b.published = nil
	b.mu.Unlock()
	slices.SortStableFunc(published, func(a, b transport.Message) int { return cmp.Compare(describe(a), describe(b)) })
	for _, m := range published {
		if b.watch != nil {
			b.watch(m)
		}
		name := fnv.New64a()
		fmt.Fprint(name, describe(m), time.Now().UnixNano())
		random := rand.New(rand.NewPCG(b.seed, name.Sum64()))
		for more := random.Float64() >= b.weather.lose; more; more = random.Float64() < b.weather.repeat {
			f := flight{m, time.Now()}
			if random.Float64() < b.weather.delay {
				f.arrives = f.arrives.Add(time.Duration(random.Float64() * random.Float64() * float64(longestDelay)))
			}
			if b.downRate > 0 && strings.HasSuffix(m.Topic, "sourceevents") {
				b.freeAt = time.Now().Add(max(time.Until(b.freeAt), 0) + time.Duration(len(m.Event.Data()))*time.Second/time.Duration(b.downRate))
				f.arrives = b.freeAt
			}
			b.inFlight = append(b.inFlight, f)
		}
	}
}

// kindOf returns the end of an event's type, such as "heartbeat" or "spec.resync_request".
func kindOf(m transport.Message) string {
	_, kind, _ := strings.Cut(m.Event.Type(), "manifestbundles.")
	return cmp.Or(kind, strings.TrimPrefix(m.Event.Type(), "io.spokewire.link.v1."))
}

func describe(m transport.Message) string {
	text := m.Topic + " " + kindOf(m)
	if ext := m.Event.Extensions(); ext["resourceid"] != nil {
		text += fmt.Sprintf(" %.8s v%v", ext["resourceid"], ext["resourceversion"])
	}
	return text
}

func matches(filter, topic string) bool {
	return slices.EqualFunc(strings.Split(filter, "/"), strings.Split(topic, "/"), func(f, level string) bool { return f == "+" || f == level })
}
