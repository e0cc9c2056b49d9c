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
	l := &tapped{t: t, sub: make(chan transport.Subscription, 1), statuses: make(chan codec.Status, 1)}
	l.Link, err = link.New(link.Config{
		Cluster: fixture.Cluster, ClientID: "agent", Transport: tap{l}, Topics: transport.DefaultTopics(), Store: store,
		Now: func() time.Time { return now }, Jitter: rand.Float64, Logger: slog.New(slog.DiscardHandler),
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
	request, err := codec.Encode(codec.StatusResync{Source: fixture.Source})
	require.NoError(t, err)
	testenv.Receive(t, l.sub).OnMessage(t.Context(), transport.Message{Topic: "sources/hub/sourcebroadcast", Event: request})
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
