// Package ingest takes what agents publish into the hub's store.
//
// Events may come twice or out of order, so only a status that is newer than the
// stored one, and differs from it, becomes an event in the log.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/spokewire/spokewire/internal/batch"
	"github.com/spokewire/spokewire/internal/envelope"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

// queueLength is also the most events in one commit. When the queue is full, the transport waits.
const queueLength = 256

// Config is what an Ingest needs.
type Config struct {
	Store *store.Store
	// OnEvent is called for each event in turn, once the store has had it.
	OnEvent func(context.Context, Event)
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Event is something that an agent has said.
type Event struct {
	Cluster string
	// Ours means that the agent is Spokewire's.
	Ours bool
	// Message is a codec.Status, codec.SpecResync, heartbeat.Beat or heartbeat.Goodbye.
	Message any
	// Bundle is the name of a status's bundle, if the hub has it.
	Bundle string
	// Old means that a status says nothing new, and so may have been on its way for long.
	Old bool
	// Unsure has the IDs of the bundles whose status the hub should ask for.
	Unsure []string
	// report is a status, ready for the store.
	report store.Report
}

// Ingest is the path from agents to the store.
type Ingest struct {
	Config
	queue  chan Event
	events *prometheus.CounterVec

	// Soft state. A repeat is not worth an event, but it outdates what was sent before it.
	seen map[bundleID]position
	// doubted has the sequence ID of a status that was dropped for it, and may yet be the truth.
	doubted map[bundleID]int64
}

// New returns an Ingest that stores nothing until Run.
func New(config Config) *Ingest {
	in := &Ingest{Config: config, queue: make(chan Event, queueLength), seen: map[bundleID]position{}, doubted: map[bundleID]int64{}}
	in.events = promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "spokewire_hub_agent_events_total", Help: "Events from agents, by what the hub made of them.",
	}, []string{"verdict"})
	for _, v := range verdicts {
		in.events.WithLabelValues(string(v))
	}
	return in
}

// Receive checks a message and queues it.
func (in *Ingest) Receive(ctx context.Context, m transport.Message) {
	if m.Err == nil && heartbeat.Skips(m.Event, in.Store.Source()) {
		return
	}
	// The topic, which the broker guards, is trusted over what the event says of itself.
	cluster := transport.AddressOf(m.Topic).Cluster
	e := Event{Cluster: cluster, Ours: envelope.IsMarked(m.Event)}
	message, err := in.decode(m, cluster)
	if err == nil {
		err = e.carry(message)
	}
	if err != nil {
		in.events.WithLabelValues(string(malformed)).Inc()
		in.Logger.Warn("malformed event dropped", "topic", m.Topic, "error", err)
		return
	}
	in.enqueue(ctx, e)
}

func (e *Event) carry(message any) (err error) {
	e.Message = message
	if status, isStatus := message.(codec.Status); isStatus {
		e.report, err = store.NewReport(status.Status)
	}
	return err
}

// sent is the hub's own note of an attempt to deliver a version.
type sent struct {
	name    string
	version int32
	times   int
}

// Sent queues such a note. It shares the queue with the answers, so the log has them in order and in few commits.
func (in *Ingest) Sent(ctx context.Context, spec bundle.Header, times int) {
	in.enqueue(ctx, Event{Cluster: spec.Cluster, Message: sent{spec.Name, spec.Version, times}})
}

func (in *Ingest) enqueue(ctx context.Context, e Event) {
	select {
	case in.queue <- e:
	case <-ctx.Done():
	}
}

func (in *Ingest) decode(m transport.Message, cluster string) (message any, err error) {
	switch {
	case m.Err != nil:
		return nil, m.Err
	case heartbeat.Is(m.Event):
		message, err = heartbeat.Decode(m.Event)
	default:
		message, err = codec.Decode(m.Event)
	}
	if err != nil {
		return nil, err
	}
	named := cluster
	switch message := message.(type) {
	case heartbeat.Beat, heartbeat.Goodbye:
	case codec.SpecResync:
		named = message.Cluster
	case codec.Status:
		if message.Source != "" && message.Source != in.Store.Source() {
			return nil, fmt.Errorf("the status is for source %q", message.Source)
		}
		named = message.Cluster
	default:
		return nil, errors.New("only a source sends this type of event")
	}
	if named != cluster {
		return nil, fmt.Errorf("the event names cluster %q, and its topic does not", named)
	}
	return message, nil
}

// Run stores queued events until ctx ends. What a crash or a failed write loses
// stays unacknowledged, so delivery or the next resync asks for it again.
func (in *Ingest) Run(ctx context.Context) error {
	for events := range batch.From(ctx, in.queue) {
		verdicts := make([]verdict, len(events))
		err := in.Store.Transact(ctx, store.Request{}, func(tx *store.Tx) (err error) {
			for i := 0; err == nil && i < len(events); i++ {
				verdicts[i], err = in.take(tx, &events[i])
			}
			return err
		})
		if ctx.Err() != nil {
			break
		} else if err != nil {
			in.Logger.Error("cannot store events from agents", "events", len(events), "error", err)
		}
		for i, e := range events {
			if _, isNote := e.Message.(sent); isNote {
				continue
			} else if err == nil {
				in.log(e, verdicts[i])
			}
			in.OnEvent(ctx, e) // Even with a full disk, the hub knows who is there.
		}
	}
	return nil
}

func (in *Ingest) log(e Event, v verdict) {
	in.events.WithLabelValues(string(v)).Inc()
	status, isStatus := e.Message.(codec.Status)
	if !isStatus {
		return
	}
	level, text := slog.LevelDebug, "status received"
	switch v {
	case deleted:
		level, text = slog.LevelInfo, "bundle deleted"
	case diverged:
		level, text = slog.LevelWarn, `bundle has diverged: the agent holds a version that this hub did not send; see "hub resolve"`
	case lingering:
		level, text = slog.LevelWarn, "the agent holds a deleted bundle again; repeating the delete"
	default:
	}
	in.Logger.Log(context.Background(), level, text, "cluster", e.Cluster, "bundle", status.NameOrID(), "version", status.Version, "verdict", v)
}
