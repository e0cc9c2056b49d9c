package broker

import (
	"context"
	"sync"

	"github.com/eclipse/paho.golang/packets"
)

const (
	maxQueuedMessages = 4096
	maxQueuedBytes    = 4 * maxPacketBytes
	maxQueuedAnswers  = 1024
	maxInFlight       = 1024
)

type message struct {
	packets.Publish
	size int64
}

// outbox holds what waits to be written to one client. Messages keep their order
// and respect the client's Receive Maximum; answers pass them.
type outbox struct {
	mu      sync.Mutex
	changed *sync.Cond

	answers     []packets.Packet
	messages    []message
	queuedBytes int64

	window   int
	inFlight map[uint16]bool
	lastID   uint16
}

func newOutbox(window int) *outbox {
	o := &outbox{window: min(window, maxInFlight), inFlight: map[uint16]bool{}}
	o.changed = sync.NewCond(&o.mu)
	return o
}

// when waits until ready holds and then runs change, unless ctx ends first.
func (o *outbox) when(ctx context.Context, ready func() bool, change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !ready() {
		defer context.AfterFunc(ctx, func() {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.changed.Broadcast()
		})()
	}
	for !ready() {
		if ctx.Err() != nil {
			return
		}
		o.changed.Wait()
	}
	change()
	o.changed.Broadcast()
}

func (o *outbox) answer(ctx context.Context, p packets.Packet) {
	o.when(ctx, func() bool { return len(o.answers) < maxQueuedAnswers }, func() { o.answers = append(o.answers, p) })
}

// push waits for room.
func (o *outbox) push(ctx context.Context, m message) {
	o.when(ctx, func() bool { return o.hasRoom(m) }, func() { o.add(m) })
}

// tryPush reports whether there was room.
func (o *outbox) tryPush(m message) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.hasRoom(m) {
		return false
	}
	o.add(m)
	o.changed.Broadcast()
	return true
}

func (o *outbox) hasRoom(m message) bool {
	return len(o.messages) < maxQueuedMessages && o.queuedBytes+m.size <= maxQueuedBytes
}

func (o *outbox) add(m message) {
	o.messages = append(o.messages, m)
	o.queuedBytes += m.size
}

func (o *outbox) acknowledge(id uint16) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.inFlight, id)
	o.changed.Broadcast()
}

// take waits for something to write. It returns nothing if ctx ends first.
func (o *outbox) take(ctx context.Context) (batch []packets.Packet) {
	o.when(ctx, func() bool { return len(o.answers) > 0 || o.canSend() }, func() {
		batch, o.answers = o.answers, nil
		// A small batch keeps answers from waiting behind a long queue.
		const batchBytes = 64 << 10
		for taken := int64(0); taken < batchBytes && o.canSend(); {
			m := o.messages[0]
			o.messages[0] = message{}
			o.messages = o.messages[1:]
			o.queuedBytes -= m.size
			taken += m.size
			if m.QoS > 0 {
				m.PacketID = o.reserveID()
			}
			batch = append(batch, &m.Publish)
		}
	})
	return batch
}

func (o *outbox) canSend() bool {
	return len(o.messages) > 0 && (o.messages[0].QoS == 0 || len(o.inFlight) < o.window)
}

func (o *outbox) reserveID() uint16 {
	for o.lastID++; o.lastID == 0 || o.inFlight[o.lastID]; {
		o.lastID++
	}
	o.inFlight[o.lastID] = true
	return o.lastID
}
