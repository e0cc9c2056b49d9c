package agent

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/agent/link"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// tapped is a link on a real state, whose statuses a test reads.
type tapped struct {
	*link.Link
	t        *testing.T
	sub      chan transport.Subscription
	statuses chan codec.Status
	accepted chan bundle.Spec
	stop     func()
}

// forgetful stands for a crash between a publish and its write.
type forgetful struct{ link.Store }

func (forgetful) SaveStatuses([]bundle.Status) error { return nil }

func startLink(t *testing.T, dir string, now time.Time, savesStatuses bool) *tapped {
	t.Helper()
	s, _, err := openState(dir, fixture.Cluster, "hub:1883")
	require.NoError(t, err)
	var store link.Store = linkStore{s}
	if !savesStatuses {
		store = forgetful{store}
	}
	l := &tapped{t: t, sub: make(chan transport.Subscription, 1), statuses: make(chan codec.Status, 1), accepted: make(chan bundle.Spec, 2)}
	l.Link, err = link.New(link.Config{
		Cluster: fixture.Cluster, ClientID: "agent", Transport: tap{l}, Topics: transport.DefaultTopics(), Store: store,
		OnAccepted: func(_ context.Context, spec bundle.Spec) { l.accepted <- spec },
		Now:        func() time.Time { return now }, Jitter: rand.Float64, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	l.stop = testenv.Background(t, func(ctx context.Context) error {
		defer s.db.Close()
		return l.Run(ctx)
	})
	return l
}

type tap struct{ *tapped }

func (tap) Connected() bool { return true }

func (t tap) Run(ctx context.Context, sub transport.Subscription) error {
	t.sub <- sub
	<-ctx.Done()
	return nil
}

func (t tap) Publish(_ context.Context, _ string, e event.Event) error {
	message, err := codec.Decode(e)
	if status, ok := message.(codec.Status); ok {
		t.statuses <- status
	}
	return err
}

func (l *tapped) offer(message string) {
	l.Offer(bundle.Status{Header: fixture.Spec("shop", 1, fixture.Work("")).Header, Work: fixture.Status("Healthy", message)})
}

func (l *tapped) next() codec.Status { return testenv.Receive(l.t, l.statuses) }

func (l *tapped) hear(messages ...codec.Message) {
	sub := testenv.Receive(l.t, l.sub)
	l.sub <- sub
	for _, message := range messages {
		e, err := codec.Encode(message)
		require.NoError(l.t, err)
		sub.OnMessage(l.t.Context(), transport.Message{Topic: "sources/" + e.Source() + "/clusters/edge1/sourceevents", Event: e})
	}
}

func TestAStoredStatusDoesNotOvertakeOneThatACrashLeftUnstored(t *testing.T) {
	dir := t.TempDir()
	l := startLink(t, dir, fixture.Time, true)
	l.offer("old")
	l.next()
	l.stop()
	l = startLink(t, dir, fixture.Time, false)
	l.offer("new")
	unstored := l.next()
	l.stop()

	l = startLink(t, dir, fixture.Time, true)
	l.hear(codec.StatusResync{Source: fixture.Source})
	assert.Less(t, l.next().Sequence, unstored.Sequence)
	// The cluster is as the stored status says, which the source has just dropped.
	l.offer("old")
	assert.Greater(t, l.next().Sequence, unstored.Sequence)
}

func TestSequenceIDsRiseThoughTheClockStepsBackOverARestart(t *testing.T) {
	dir := t.TempDir()
	l := startLink(t, dir, fixture.Time.Add(24*time.Hour), true)
	l.offer("a")
	before := l.next()
	l.stop()

	l = startLink(t, dir, fixture.Time, true)
	l.offer("a")
	l.Offer(bundle.Status{Header: fixture.Spec("other", 1, fixture.Work("")).Header})
	after := l.next()
	assert.Greater(t, after.Sequence, before.Sequence)
	l.stop()
	assert.Equal(t, "other", after.Name, "a restart is no news")
	assert.Empty(t, l.statuses)
}

// No status is offered here, so only the inbox knows whose ID it is.
func TestADeleteForAnotherSourcesIDIsIgnored(t *testing.T) {
	theirs := bundle.Header{Source: "other", Cluster: fixture.Cluster, ID: "other-1", Version: 1}
	receive := func(l *tapped) {
		l.hear(codec.Spec{Spec: bundle.Spec{Header: theirs, Work: fixture.Work("", fixture.ConfigMap("shop", "a", "1"))}})
		testenv.Receive(l.t, l.accepted)
	}
	find := func(l *tapped) { require.NoError(l.t, l.Recover([]bundle.Header{theirs})) }
	deleteOf := func(id string) codec.Spec {
		return codec.Spec{Spec: bundle.Spec{Header: bundle.Header{Source: "maestro", Cluster: fixture.Cluster, ID: id, Version: 1}, DeletedAt: fixture.Time}}
	}
	for name, c := range map[string]struct {
		hold    func(*tapped)
		restart bool
	}{
		"just received":             {receive, false},
		"received before a restart": {receive, true},
		"found on the cluster":      {find, false},
		"found before a restart":    {find, true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			l := startLink(t, dir, fixture.Time, true)
			if c.hold(l); c.restart {
				l.stop()
				l = startLink(t, dir, fixture.Time, true)
			}
			l.hear(deleteOf(theirs.ID), deleteOf("maestro-1"))
			assert.Equal(t, "maestro-1", testenv.Receive(t, l.accepted).ID)
		})
	}
}
