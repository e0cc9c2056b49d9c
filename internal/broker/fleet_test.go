package broker

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnIdleClientTakesOneGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, before := New(Config{Logger: slog.New(slog.DiscardHandler)}), runtime.NumGoroutine()
		for i := range maxSessionsPerIdentity {
			conn, served := net.Pipe()
			defer conn.Close()
			go b.serve(t.Context(), served, nil)
			ask[*packets.Connack](client{t, conn}, strings.NewReader(encode(t, hello(strconv.Itoa(i)))))
			ask[*packets.Pingresp](client{t, conn}, strings.NewReader(encode(t, &packets.Pingreq{})))
		}
		synctest.Wait()
		assert.Less(t, runtime.NumGoroutine()-before, 2*maxSessionsPerIdentity)
		for _, s := range b.router.sessionsOf("") {
			s.end(nil)
		}
		synctest.Wait()
		time.Sleep(farewellTimeout)
	})
}

func TestPublishersWaitForTheHubInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const waiting = 100
		written := make(chan *packets.Publish)
		o := newOutbox(1, func(batch []packets.Packet) { written <- batch[0].(*packets.Publish) })
		defer o.close()
		for i := range 1 + maxQueuedMessages + waiting {
			go o.push(message{Publish: *publish(strconv.Itoa(i))})
			synctest.Wait()
		}
		require.Len(t, o.messages, maxQueuedMessages)
		for i := range 1 + maxQueuedMessages + waiting {
			p := <-written
			require.Equal(t, strconv.Itoa(i), p.Topic)
			o.acknowledge(p.PacketID)
		}
	})
}

func listener(r *router, filter string) *session {
	s := &session{filters: map[string]bool{}}
	r.subscribe(s, packets.SubOptions{Topic: filter})
	return s
}

func TestRoutingAgreesWithMatchingEveryFilter(t *testing.T) {
	random, r, filters := rand.New(rand.NewPCG(1, 0)), newRouter(), map[*session]string{}
	pick := func(names ...string) string {
		levels := make([]string, 1+random.IntN(4))
		for i := range levels {
			levels[i] = names[random.IntN(len(names))]
		}
		return strings.Join(levels, "/")
	}
	for len(filters) < 300 {
		if filter := pick("a", "b", "", "$s", "+", "+", "#"); validFilter(filter) {
			filters[listener(r, filter)] = filter
		}
	}
	for s := range filters {
		topic := pick("a", "b", "c", "", "$s")
		receivers := r.receivers(nil, topic)
		for other, filter := range filters {
			_, receives := receivers[other]
			require.Equal(t, covers(filter, topic), receives, "%q on %q", filter, topic)
		}
		r.leave(s)
		delete(filters, s)
	}
	assert.Empty(t, r.shapes)
}

func TestAgentsThatListenToAnySourceAddNoLookUps(t *testing.T) {
	r := newRouter()
	for i := range 100 {
		listener(r, fmt.Sprintf("sources/+/clusters/site-%d/sourceevents", i))
	}
	assert.Len(t, r.shapes, 1)
	assert.Len(t, r.receivers(nil, "sources/hub/clusters/site-7/sourceevents"), 1)
}
