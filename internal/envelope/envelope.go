// Package envelope compresses and splits events between Spokewire's own peers, so
// that they cross thin links and brokers with a small packet limit.
//
// Every event gets a mark, which stock OCM peers ignore. An event that is compressed
// or split travels as one or more chunks, which they drop. Chunks may be lost, repeated
// and reordered; sending the same event again, under any ID and time, fills the gaps.
// Nothing is sent again by itself, and the package starts no goroutine or timer.
package envelope

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/spokewire/spokewire/pkg/transport"
)

// SignatureExtension covers an event's ID and time. Like those, it travels beside the packed event, in each chunk.
const SignatureExtension = "spokewiresig"

const (
	extMark   = "spokewire"
	markValue = "1"

	// Some brokers have a limit of 128 KB, and do not announce it.
	maxWireBytes = 96 << 10
	// Less than this seldom pays for a chunk's own attributes.
	minCompressBytes = 1 << 10
)

// Wrap returns a transport that marks what it publishes, and restores what arrives in
// chunks. It sends chunks only on topics whose receiver understands them.
func Wrap(inner transport.Transport, understands func(topic string) bool) transport.Transport {
	w := &wrapper{Transport: inner, understands: understands}
	w.chunkBytes.Store(maxChunkBytes)
	return w
}

// IsMarked reports whether one of our own peers sent an event.
func IsMarked(e event.Event) bool {
	return e.Context != nil && text(e.Extensions()[extMark]) == markValue
}

type wrapper struct {
	transport.Transport
	understands func(topic string) bool
	// chunkBytes is the size of chunk that this connection is thought to take.
	chunkBytes atomic.Int64
}

func (w *wrapper) Run(ctx context.Context, sub transport.Subscription) error {
	outer, held := sub, newAssembler()
	outer.OnMessage = func(ctx context.Context, m transport.Message) {
		if m, ready := held.receive(m, time.Now()); ready {
			sub.OnMessage(ctx, m)
		}
	}
	outer.OnConnect = func() {
		w.chunkBytes.Store(maxChunkBytes) // The broker's limit may have been raised.
		if sub.OnConnect != nil {
			sub.OnConnect()
		}
	}
	if sub.Will != nil {
		outer.Will = func() (string, event.Event) {
			topic, e := sub.Will()
			return topic, Marked(e)
		}
	}
	return w.Transport.Run(ctx, outer)
}

func (w *wrapper) Publish(ctx context.Context, topic string, e event.Event) error {
	e = Marked(e)
	if e.Context == nil || !w.understands(topic) {
		return w.Transport.Publish(ctx, topic, e)
	}

	var packed []byte
	var err error
	size := wireBytes(e)
	plain := size <= maxWireBytes
	if plain && len(e.Data()) >= minCompressBytes {
		if packed, err = pack(e); err != nil {
			return err
		}
		plain = base64Bytes(len(packed))+chunkOverhead > Size(e)*9/10
	}
	if plain {
		if err := w.Transport.Publish(ctx, topic, e); !errors.Is(err, transport.ErrTooLarge) {
			return err
		}
	}
	if packed == nil {
		if packed, err = pack(e); err != nil {
			return err
		}
	}
	return w.publishChunks(ctx, topic, e, packed)
}

func (w *wrapper) publishChunks(ctx context.Context, topic string, e event.Event, packed []byte) error {
	// A link that keeps breaking would never get to the end if each attempt began at the start.
	c := chunk{id: e.ID(), digest: digestOf(packed), total: len(packed), offset: rand.IntN(len(packed)) / maxChunkBytes * maxChunkBytes}
	size, shrunk := int(w.chunkBytes.Load()), false
	for left := c.total; left > 0; {
		c.data = packed[c.offset:min(c.offset+size, c.total)]
		switch err := w.Transport.Publish(ctx, topic, c.event(e)); {
		case err == nil:
			c.offset, left = (c.offset+len(c.data))%c.total, left-len(c.data)
			if shrunk {
				w.chunkBytes.Store(int64(size))
			}
		case !errors.Is(err, transport.ErrTooLarge):
			return err
		case len(c.data) <= blockBytes:
			return fmt.Errorf("even a chunk of %d bytes: %w", len(c.data), err)
		default:
			for shrunk = true; size >= len(c.data); {
				size /= 2
			}
		}
	}
	return nil
}

// Marked returns a copy, with the mark, that shares the payload.
func Marked(e event.Event) event.Event {
	if e.Context != nil {
		e.Context = e.Context.Clone()
		_ = e.Context.SetExtension(extMark, markValue) // The name and the value are valid.
	}
	return e
}
