package envelope

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/spokewire/spokewire/pkg/transport"
)

const (
	maxTopicBytes = 32 << 20
	maxHeldBytes  = 256 << 20
	// partialOverhead stands for the bookkeeping, and so bounds the number of partial events.
	partialOverhead = 8 << 10

	// A partial event is dropped once it has gained nothing for maxIdle, or at maxAge.
	maxIdle = 15 * time.Minute
	maxAge  = 6 * time.Hour
	// One that has gained nothing for this long waits for another attempt.
	stalledAfter = 30 * time.Second
	sweepEvery   = time.Minute
)

// assembler holds the chunks of events that are not yet whole. It is not safe for concurrent use.
type assembler struct {
	topics               map[string]*backlog
	held                 int
	topicLimit, allLimit int
	started              uint64 // Partial events so far.
	swept                time.Time
}

// backlog is what one topic holds. A broker guards topics, so a peer can fill or spoil only its own.
type backlog struct {
	topic    string
	partials map[partialKey]*partial
	held     int
}

type partialKey struct {
	digest digest
	total  int
}

type partial struct {
	key          partialKey
	blocks       map[int][]byte // By offset.
	have         int
	serial       uint64
	began, grown time.Time
}

func newAssembler() *assembler {
	return &assembler{topics: map[string]*backlog{}, topicLimit: maxTopicBytes, allLimit: maxHeldBytes}
}

// receive returns the message to hand on, if there is one yet.
func (a *assembler) receive(m transport.Message, now time.Time) (_ transport.Message, ready bool) {
	a.sweep(now)
	if m.Err != nil || !IsChunk(m.Event) {
		return m, true
	}
	c, err := readChunk(m.Event)
	if err != nil {
		m.Err = fmt.Errorf("damaged chunk: %w", err)
		return m, true
	}
	packed := c.data
	if len(packed) < c.total {
		if packed = a.add(m.Topic, c, now); packed == nil {
			return transport.Message{}, false
		}
	}
	if err := restore(&m, c, packed); err != nil {
		m.Err = fmt.Errorf("damaged event in chunks: %w", err)
	}
	return m, true
}

// restore replaces an event's last chunk with the event.
func restore(m *transport.Message, last chunk, packed []byte) error {
	if digestOf(packed) != last.digest {
		return errors.New("it does not match its digest")
	}
	e, err := unpack(packed)
	if err != nil {
		return err
	}
	e.SetID(last.id)
	e.SetTime(m.Event.Time())
	e.SetExtension(SignatureExtension, m.Event.Extensions()[SignatureExtension])
	if err := e.Validate(); err != nil {
		return err
	}
	m.Event = e
	return nil
}

// add returns the packed event if the chunk completes it.
func (a *assembler) add(topic string, c chunk, now time.Time) []byte {
	b := a.topics[topic]
	if b == nil {
		b = &backlog{topic: topic, partials: map[partialKey]*partial{}}
		a.topics[topic] = b
	}
	key := partialKey{c.digest, c.total}
	p := b.partials[key]
	if p == nil {
		a.started++
		p = &partial{key: key, blocks: map[int][]byte{}, serial: a.started, began: now}
		b.partials[key] = p
		a.charge(b, partialOverhead)
	}
	for at := 0; at < len(c.data); at += blockBytes {
		if p.blocks[c.offset+at] == nil {
			block := bytes.Clone(c.data[at:min(at+blockBytes, len(c.data))])
			p.blocks[c.offset+at], p.grown = block, now
			p.have += len(block)
			a.charge(b, len(block))
		}
	}
	if p.have < c.total {
		a.makeRoom(b, now)
		return nil
	}

	a.drop(b, p)
	packed := make([]byte, c.total)
	for offset, block := range p.blocks {
		copy(packed[offset:], block)
	}
	return packed
}

func (a *assembler) charge(b *backlog, n int) {
	b.held += n
	a.held += n
}

func (a *assembler) drop(b *backlog, p *partial) {
	a.charge(b, -p.have-partialOverhead)
	delete(b.partials, p.key)
	if len(b.partials) == 0 {
		delete(a.topics, b.topic)
	}
}

// makeRoom takes from the topic that holds the most, so that none can starve another.
func (a *assembler) makeRoom(grown *backlog, now time.Time) {
	for grown.held > a.topicLimit {
		a.drop(grown, grown.victim(now))
	}
	for a.held > a.allLimit {
		largest := grown
		for _, b := range a.topics {
			if b.held > largest.held || b.held == largest.held && b.topic < largest.topic {
				largest = b
			}
		}
		a.drop(largest, largest.victim(now))
	}
}

// victim is the event that stalled first or, if all are arriving, the one that began last:
// dropping each in turn would let none finish.
func (b *backlog) victim(now time.Time) *partial {
	var idlest, newest *partial
	for _, p := range b.partials {
		if idlest == nil || p.grown.Before(idlest.grown) || p.grown.Equal(idlest.grown) && p.serial < idlest.serial {
			idlest = p
		}
		if newest == nil || p.serial > newest.serial {
			newest = p
		}
	}
	if now.Sub(idlest.grown) >= stalledAfter {
		return idlest
	}
	return newest
}

func (a *assembler) sweep(now time.Time) {
	if now.Sub(a.swept) < sweepEvery {
		return
	}
	a.swept = now
	for _, b := range a.topics {
		for _, p := range b.partials {
			if now.Sub(p.grown) >= maxIdle || now.Sub(p.began) >= maxAge {
				a.drop(b, p)
			}
		}
	}
}
