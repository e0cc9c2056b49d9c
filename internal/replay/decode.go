package replay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/batch"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/recording"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

const (
	readAhead = 128
	// ballastBytes spaces out collections, which a small heap with much garbage would run without pause. It is never touched.
	ballastBytes = 16 << 20
	// ourPrefix starts the types of the hub's log and of the recorders.
	ourPrefix = "io.spokewire."
)

// decoded is a line, as far as it can be understood without those before it.
type decoded struct {
	recording.Item
	cluster string
	// isNote means that it never was a message, and fromAgent that it was one to a source.
	isNote, fromAgent bool
	message           any
	// malformed says why there is no message.
	malformed error
}

// decodeAll yields the lines that are ready, in order. Decoding is most of a replay's work, so every core shares in it.
func decodeAll(ctx context.Context, r io.Reader) iter.Seq2[[]*decoded, error] {
	return func(yield func([]*decoded, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		ballast := make([]byte, ballastBytes)
		defer runtime.KeepAlive(ballast)
		lines := make(chan *decoded, readAhead)
		var readErr error
		go func() { // Nothing can interrupt its read of a pipe, so nothing waits for it.
			send := func(d *decoded) bool {
				select {
				case lines <- d:
					return true
				case <-ctx.Done():
					return false
				}
			}
			for item, err := range recording.Read(r) {
				if readErr = err; err != nil || !send(&decoded{Item: item}) {
					break
				}
			}
			send(nil)
		}()

		for ready := range batch.From(ctx, lines) {
			if last := len(ready) - 1; ready[last] == nil {
				yield(decodeEach(ready[:last]), readErr)
				return
			} else if !yield(decodeEach(ready), nil) {
				return
			}
		}
		yield(nil, ctx.Err())
	}
}

func decodeEach(lines []*decoded) []*decoded {
	var taken atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(lines)) {
		workers.Go(func() {
			for i := taken.Add(1); i <= int64(len(lines)); i = taken.Add(1) {
				lines[i-1].decode()
			}
		})
	}
	workers.Wait()
	return lines
}

func (d *decoded) decode() {
	if d.Fault != nil {
		return
	}
	if d.cluster = cmp.Or(d.Cluster, transport.AddressOf(d.Topic).Cluster); d.cluster == "" {
		d.cluster = d.extension("clustername")
	}
	d.isNote = d.IsOwn() && strings.HasPrefix(d.Event.Type(), ourPrefix) && !heartbeat.Is(d.Event)
	d.fromAgent = d.isFromAgent()
	switch {
	case d.isNote:
	case d.Err != nil:
		d.malformed = d.Err
	case d.Omitted && !d.fromAgent && d.Verdict == string(inbox.Malformed):
		d.malformed = errors.New("the agent found it so; its data was too large to record")
	case d.Omitted: // Its attributes are all there is to go by.
		d.Event.DataEncoded = []byte("{}")
		d.message, d.malformed = codec.Decode(d.Event)
	case !d.fromAgent:
		d.message, d.malformed = inbox.Receive(d.asMessage(), d.cluster)
	case heartbeat.Is(d.Event):
		d.message, d.malformed = heartbeat.Decode(d.Event)
	default:
		d.message, d.malformed = codec.Decode(d.Event)
	}
	if _, isSpec := d.message.(codec.Spec); isSpec && d.fromAgent {
		d.malformed = errors.New("only a source sends this type of event")
	}
}

// isFromAgent goes by the topic, as the receivers do, and without one by the type.
func (d *decoded) isFromAgent() bool {
	endsWith := strings.HasSuffix
	if d.Topic != "" {
		return endsWith(d.Topic, "/agentevents") || endsWith(d.Topic, "/agentbroadcast")
	}
	eventType := d.Event.Type()
	if heartbeat.Is(d.Event) {
		return !endsWith(eventType, ".probe")
	}
	return strings.Contains(eventType, ".status.") != endsWith(eventType, ".resync_request")
}

func (d *decoded) asMessage() transport.Message {
	return transport.Message{Topic: d.Topic, Event: d.Event, Err: d.Err}
}

func (d *decoded) extension(name string) string {
	text, _ := d.Event.Extensions()[name].(string)
	return text
}

func (d *decoded) step(kind, message string) Step {
	return Step{Line: d.Number, Time: formatTime(d.Time), Cluster: d.cluster, Kind: kind, Message: message}
}
