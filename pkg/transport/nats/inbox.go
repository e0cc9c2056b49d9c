package nats

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/internal/eventform"
	"github.com/spokewire/spokewire/pkg/transport/internal/uplink"
)

const (
	maxWaitingMessages = 1 << 16
	maxWaitingBytes    = 4 * eventform.MaxBytes
)

var errBehind = errors.New("too many messages wait for their handler")

// inbox holds what waits behind a slow handler, in order across subscriptions. NATS has no flow
// control, so a full inbox ends the connection: the peers then resync, and no gap goes unnoticed.
type inbox struct {
	arrivals, waiting chan *nats.Msg
	waitingBytes      atomic.Int64
	running           sync.WaitGroup
}

func newInbox() *inbox {
	return &inbox{arrivals: make(chan *nats.Msg, maxWaitingMessages), waiting: make(chan *nats.Msg, maxWaitingMessages)}
}

// start works until the attempt ends.
func (in *inbox) start(a *uplink.Attempt, onMessage func(context.Context, transport.Message)) {
	ctx := a.Context()
	in.running.Go(func() {
		each(ctx, in.arrivals, func(m *nats.Msg) {
			if in.waitingBytes.Add(int64(m.Size())) > maxWaitingBytes || len(in.waiting) == cap(in.waiting) {
				a.End(errBehind)
				return
			}
			in.waiting <- m
		})
	})
	in.running.Go(func() {
		each(ctx, in.waiting, func(m *nats.Msg) {
			in.waitingBytes.Add(-int64(m.Size()))
			onMessage(ctx, toMessage(m))
		})
	})
}

func each(ctx context.Context, messages <-chan *nats.Msg, handle func(*nats.Msg)) {
	for ctx.Err() == nil {
		select {
		case m := <-messages:
			handle(m)
		case <-ctx.Done():
		}
	}
}
