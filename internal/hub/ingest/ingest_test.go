package ingest

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// hub has one bundle, "shop", and remembers the header of each version that was due.
type hub struct {
	storetest.Store
	t       *testing.T
	ingest  *Ingest
	headers map[int32]bundle.Header
	// stock says who sends the events, and unsure is from the last of them.
	stock  bool
	unsure []string
}

func newHub(t *testing.T) *hub {
	t.Helper()
	h := &hub{Store: storetest.New(t), t: t, headers: map[int32]bundle.Header{}}
	h.ingest = New(Config{Store: h.Store.Store, OnEvent: func(context.Context, Event) {}, Logger: testenv.Logger(t)})
	for _, value := range []string{"1", "2"} {
		h.Put("shop", "", value)
		h.send()
	}
	return h
}

func (h *hub) send() {
	h.t.Helper()
	spec, _, err := h.DueSpec(h.t.Context(), fixture.Cluster, "shop")
	require.NoError(h.t, err)
	h.headers[spec.Version] = spec.Header
}

func (h *hub) status(version int32, sequence int64, conditionType, message string) codec.Status {
	return codec.Status{Agent: "agent", Status: bundle.Status{Header: h.headers[version], Sequence: sequence, Work: fixture.Status(conditionType, message)}}
}

func (h *hub) take(message codec.Message) (v verdict) {
	h.t.Helper()
	require.NoError(h.t, h.Transact(h.t.Context(), store.Request{}, func(tx *store.Tx) (err error) {
		e := Event{Cluster: fixture.Cluster, Ours: !h.stock}
		require.NoError(h.t, e.carry(message))
		v, err = h.ingest.take(tx, &e)
		h.unsure = e.Unsure
		return err
	}))
	return v
}

func (h *hub) shown() string {
	h.t.Helper()
	work, err := h.GetBundle(h.t.Context(), fixture.Cluster, "shop")
	require.NoError(h.t, err)
	return work.Status.Conditions[0].Message
}

func TestOnlyNewsReachesTheLog(t *testing.T) {
	h := newHub(t)
	for _, step := range []struct {
		name     string
		version  int32
		sequence int64
		message  string
		want     verdict
	}{
		{"an earlier version's first status", 1, 90, "a", stored},
		{"a newer version, whatever its sequence", 2, 10, "a", stored},
		{"the same event", 2, 10, "a", repeated},
		{"a lower sequence", 2, 9, "b", stale},
		{"a lower version", 1, 99, "b", stale},
		{"the same content", 2, 20, "a", repeated},
		{"what that repeat has outdated", 2, 15, "b", stale},
		{"a change", 2, 21, "c", stored},
	} {
		before := len(h.Events())
		require.Equal(t, step.want, h.take(h.status(step.version, step.sequence, "Applied", step.message)), step.name)
		assert.Equal(t, step.want == stored, len(h.Events()) > before, step.name)
	}
	assert.Equal(t, "c", h.shown())
}

func TestAnyOrderOfStatusesEndsAtTheNewest(t *testing.T) {
	for seed := range uint64(20) {
		h, random := newHub(t), rand.New(rand.NewPCG(seed, 0))
		messages := []string{"a", "b", "a", "c", "b", "a"}
		for _, i := range random.Perm(2 * len(messages)) {
			i %= len(messages)
			h.take(h.status(int32(1+i/3), int64(i+1), "Applied", messages[i]))
		}
		require.Equal(t, "a", h.shown(), "seed %d", seed)
	}
}

func TestDeliveryEndsOnlyWithTheVersionAndItsDigest(t *testing.T) {
	h := newHub(t)
	refusal := h.status(2, 1, "Applied", "")
	refusal.Header = heartbeat.AsRefused(refusal.Header)
	assert.Equal(t, stored, h.take(h.status(1, 1, "Applied", "")))
	assert.Equal(t, stored, h.take(refusal))
	refusal.Version = 9
	assert.Equal(t, stale, h.take(refusal), "it does not hold what it refuses")
	assert.EqualValues(t, 2, h.Due("shop"))

	h.take(h.status(2, 5, "Applied", ""))
	assert.Zero(t, h.Due("shop"))

	request := codec.SpecResync{Cluster: fixture.Cluster, Held: []codec.HeldVersion{{ID: h.headers[2].ID, Version: 2}}}
	h.take(request)
	assert.Zero(t, h.Due("shop"))
	request.Held = nil
	h.take(request)
	assert.EqualValues(t, 2, h.Due("shop"), "the agent has lost it")
}

func TestOnlyDeletedAtTheDeletesVersionEndsIt(t *testing.T) {
	h := newHub(t)
	assert.Equal(t, stale, h.take(h.status(2, 1, "Deleted", "nobody asked")))
	h.Delete("shop")
	h.send()
	assert.Equal(t, stale, h.take(h.status(2, 2, "Deleted", "too early")))
	assert.Equal(t, stored, h.take(h.status(3, 3, "Deleting", "")))
	assert.Equal(t, deleted, h.take(h.status(3, 4, "Deleted", "")))

	h.Put("shop", "", "again")
	assert.Equal(t, stale, h.take(h.status(3, 5, "Deleted", "repeated")))
	assert.Equal(t, stale, h.take(h.status(2, 6, "Applied", "of the earlier bundle")))
	assert.EqualValues(t, 4, h.Due("shop"))
}

func TestWhatThisHubDidNotSendHasDiverged(t *testing.T) {
	for name, edit := range map[string]func(*codec.Status){
		"a higher version": func(s *codec.Status) { s.Version = 3 },
		"other content":    func(s *codec.Status) { s.Annotations = map[string]string{bundle.DigestAnnotation: "other"} },
		"no digest":        func(s *codec.Status) { s.Annotations = nil },
		"a later delete":   func(s *codec.Status) { s.Version, s.Work = 3, fixture.Status("Deleted", "") },
		"a lost later one": func(s *codec.Status) { s.Version, s.Annotations = 3, heartbeat.AsLost(s.Header).Annotations },
	} {
		h := newHub(t)
		status := h.status(2, 5, "Applied", "")
		edit(&status)
		assert.Equal(t, diverged, h.take(status), name)
		assert.Zero(t, h.Due("shop"), name)
		assert.Equal(t, stale, h.take(h.status(2, 4, "Applied", "late")), name)
	}
}

func TestAnUnknownBundleIsListedAndNeverDeleted(t *testing.T) {
	h := newHub(t)
	stray := h.status(2, 1, "Applied", "")
	stray.ID = "other"
	for _, name := range []string{"shop", "a/b"} {
		stray.Name = name
		assert.Equal(t, unknown, h.take(stray), name)
	}
	stray.Name = "stray"
	assert.Equal(t, diverged, h.take(stray))
	assert.Zero(t, h.Due("stray"))

	h.take(codec.SpecResync{Cluster: fixture.Cluster, Held: []codec.HeldVersion{{ID: "other", Version: 2}, {ID: "third", Version: 1}}})
	assert.Equal(t, []string{"third"}, h.unsure)
}

func TestAVersionThatProtectsMustBeActedOn(t *testing.T) {
	h := newHub(t)
	h.Put("shop", fixture.Orphan, "3")
	h.send()
	status := h.status(3, 1, "Applied", "")
	h.take(status)
	require.Zero(t, h.Due("shop"))

	h.Delete("shop")
	h.take(status)
	assert.EqualValues(t, 3, h.Due("shop"), "it was only received")
	status.Sequence, status.Work.Conditions[0].ObservedGeneration = 2, 3
	h.take(status)
	assert.EqualValues(t, 4, h.Due("shop"))
}

func TestADeleteIsRepeatedIfTheBundleIsBack(t *testing.T) {
	h := newHub(t)
	h.Delete("shop")
	h.send()
	require.Equal(t, deleted, h.take(h.status(3, 10, "Deleted", "")))
	assert.Equal(t, stale, h.take(h.status(2, 9, "Applied", "late")))
	assert.Zero(t, h.Due("shop"))
	assert.Equal(t, lingering, h.take(h.status(2, 11, "Applied", "back")))
	assert.EqualValues(t, 3, h.Due("shop"))
}

func TestAStockAgentIsBelievedAfterItsClockHasSteppedBack(t *testing.T) {
	h := newHub(t)
	h.stock = true
	h.take(h.status(2, 1000, "Applied", "from the future"))
	answer := h.status(2, 5, "Applied", "true")
	answer.Action = codec.ResyncResponse
	for range 2 { // A repeat is no answer to the question that it raised.
		assert.Equal(t, stale, h.take(answer))
		assert.Equal(t, []string{answer.ID}, h.unsure)
	}
	answer.Sequence++
	assert.Equal(t, stored, h.take(answer))
	assert.Equal(t, stored, h.take(h.status(2, 7, "Applied", "later")))
}

func TestAMalformedEventIsCountedAndBlocksNothing(t *testing.T) {
	h := newHub(t)
	testenv.Background(t, h.ingest.Run)
	const topic = "sources/hub/clusters/edge1/agentevents"
	message := func(topic string, m codec.Message) transport.Message {
		e, err := codec.Encode(m)
		require.NoError(t, err)
		return transport.Message{Topic: topic, Event: e}
	}
	forged, forOtherHub := h.status(2, 9, "Applied", "forged"), h.status(2, 9, "Applied", "forged")
	forOtherHub.Source = "other"
	cutOff := message(topic, forged)
	cutOff.Event.DataEncoded = []byte("{")
	farFuture := message(topic, forged)
	farFuture.Event.DataEncoded = []byte(`{"conditions": [{"lastTransitionTime": "9999-12-31T23:59:59-01:00"}]}`)

	for _, m := range []transport.Message{
		{Topic: topic, Err: errors.New("no CloudEvent")}, cutOff, farFuture, message(topic, forOtherHub), message(topic, codec.Spec{Spec: fixture.Delete("shop", 9)}),
		message("sources/hub/clusters/edge2/agentevents", forged),
		message(topic, h.status(2, 1, "Applied", "true")),
	} {
		h.ingest.Receive(t.Context(), m)
	}
	count := func(v verdict) int { return int(testutil.ToFloat64(h.ingest.events.WithLabelValues(string(v)))) }
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, 1, count(stored)) })
	assert.Equal(t, 6, count(malformed))
	assert.Equal(t, "true", h.shown())
}
