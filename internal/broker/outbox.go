package broker

import (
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
//
// A writer runs only while there is something to write, since most clients are idle.
type outbox struct {
	write   func([]packets.Packet)
	writers sync.WaitGroup
	// turn lines up those who push, so that room for one message wakes one of them and not a fleet.
	turn chan struct{}

	mu      sync.Mutex
	changed sync.Cond

	writing, closed bool

	answers     []packets.Packet
	messages    []message
	queuedBytes int64

	window   int
	inFlight map[uint16]bool
	lastID   uint16
}

func newOutbox(window int, write func([]packets.Packet)) *outbox {
	o := &outbox{write: write, turn: make(chan struct{}, 1), window: min(window, maxInFlight), inFlight: map[uint16]bool{}}
	o.changed.L = &o.mu
	return o
}

// close drops what is left, frees whoever waits for room, and waits for the writer.
func (o *outbox) close() {
	o.mu.Lock()
	o.closed = true
	o.changed.Broadcast()
	o.mu.Unlock()
	o.writers.Wait()
}

// when waits until ready holds and then runs change, unless the outbox is closed first.
func (o *outbox) when(ready func() bool, change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for !o.closed && !ready() {
		o.changed.Wait()
	}
	if !o.closed {
		change()
		o.wakeWriter()
	}
}

func (o *outbox) wakeWriter() {
	if o.writing || !o.hasWork() {
		return
	}
	o.writing = true
	o.writers.Go(func() {
		for batch := o.take(); len(batch) > 0; batch = o.take() {
			o.write(batch)
		}
	})
}

func (o *outbox) hasWork() bool { return !o.closed && (len(o.answers) > 0 || o.canSend()) }

func (o *outbox) answer(p packets.Packet) {
	o.when(func() bool { return len(o.answers) < maxQueuedAnswers }, func() { o.answers = append(o.answers, p) })
}

// push waits for room. Those who wait are served in order.
func (o *outbox) push(m message) {
	o.turn <- struct{}{}
	defer func() { <-o.turn }()
	o.when(func() bool { return o.hasRoom(m) }, func() { o.add(m) })
}

// tryPush reports whether there was room.
func (o *outbox) tryPush(m message) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.hasRoom(m) {
		return false
	}
	o.add(m)
	o.wakeWriter()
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
	o.wakeWriter()
}

// take returns what to write next. If there is nothing, the writer must end.
func (o *outbox) take() (batch []packets.Packet) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writing = o.hasWork(); !o.writing {
		return nil
	}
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
	o.changed.Broadcast()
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
