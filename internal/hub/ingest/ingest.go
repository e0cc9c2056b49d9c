// Package ingest takes what agents publish into the hub's store.
//
// Events may come twice or out of order, so only a status that is newer than the
// stored one, and differs from it, becomes an event in the log.
package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/batch"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

// queueLength is also the most events in one commit. When the queue is full, the transport waits.
const queueLength = 256

// Config is what an Ingest needs.
type Config struct {
	Store *store.Store
	// OnResync is called when a cluster's agent has said what it holds. It must not block.
	OnResync func(cluster string)
	Logger   *slog.Logger
	Metrics  prometheus.Registerer
}

// Ingest is the path from agents to the store.
type Ingest struct {
	Config
	queue chan codec.Message
	// seen is soft state: a repeat is not worth an event, but it outdates what was sent before it.
	seen   map[bundleID]position
	events *prometheus.CounterVec
}

type bundleID struct{ cluster, id string }

// New returns an Ingest that stores nothing until Run.
func New(config Config) *Ingest {
	in := &Ingest{Config: config, queue: make(chan codec.Message, queueLength), seen: map[bundleID]position{}}
	in.events = promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "spokewire_hub_agent_events_total", Help: "Events from agents, by what the hub made of them.",
	}, []string{"verdict"})
	for _, v := range []verdict{stored, deleted, repeated, stale, unknown, diverged, resync, malformed} {
		in.events.WithLabelValues(string(v))
	}
	return in
}

// Receive checks a message and queues it.
func (in *Ingest) Receive(ctx context.Context, m transport.Message) {
	message, err := in.decode(m)
	if err != nil {
		in.events.WithLabelValues(string(malformed)).Inc()
		in.Logger.Warn("malformed event dropped", "topic", m.Topic, "error", err)
		return
	}
	select {
	case in.queue <- message:
	case <-ctx.Done():
	}
}

// decode trusts the topic, which the broker guards, over what the event says of itself.
func (in *Ingest) decode(m transport.Message) (codec.Message, error) {
	if m.Err != nil {
		return nil, m.Err
	}
	message, err := codec.Decode(m.Event)
	if err != nil {
		return nil, err
	}
	var cluster string
	switch message := message.(type) {
	case codec.Status:
		if message.Source != "" && message.Source != in.Store.Source() {
			return nil, fmt.Errorf("the status is for source %q", message.Source)
		}
		if err := checkStorable(message.Work); err != nil {
			return nil, err
		}
		cluster = message.Cluster
	case codec.SpecResync:
		cluster = message.Cluster
	default:
		return nil, errors.New("only a source sends this type of event")
	}
	if cluster != transport.AddressOf(m.Topic).Cluster {
		return nil, fmt.Errorf("the event names cluster %q, and its topic does not", cluster)
	}
	return message, nil
}

// checkStorable keeps a status that could not be read back, such as one with a time past
// the year 9999, from failing the commit that it would share with others.
func checkStorable(status workv1.ManifestWorkStatus) error {
	encoded, err := json.Marshal(status)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, &workv1.ManifestWorkStatus{})
}

// Run stores queued events until ctx ends. What a crash or a failed write loses
// stays unacknowledged, so delivery or the next resync asks for it again.
func (in *Ingest) Run(ctx context.Context) error {
	for messages := range batch.From(ctx, in.queue) {
		verdicts := make([]verdict, len(messages))
		err := in.Store.Transact(ctx, store.Request{}, func(tx *store.Tx) (err error) {
			for i := 0; err == nil && i < len(messages); i++ {
				verdicts[i], err = in.take(tx, messages[i])
			}
			return err
		})
		if err != nil {
			if ctx.Err() == nil {
				in.Logger.Error("cannot store events from agents", "events", len(messages), "error", err)
			}
			continue
		}
		for i, message := range messages {
			in.conclude(message, verdicts[i])
		}
	}
	return nil
}

func (in *Ingest) take(tx *store.Tx, message codec.Message) (verdict, error) {
	switch message := message.(type) {
	case codec.Status:
		tx.As(actor(message.Cluster))
		return in.takeStatus(tx, message)
	case codec.SpecResync:
		tx.As(actor(message.Cluster))
		return resync, takeHeldVersions(tx, message)
	}
	return malformed, nil
}

func actor(cluster string) string { return "cluster:" + cluster }

func (in *Ingest) takeStatus(tx *store.Tx, status codec.Status) (verdict, error) {
	hash, err := codec.StatusHash(status.Work)
	if err != nil {
		return malformed, err
	}
	b, err := tx.BundleByID(status.Cluster, status.ID)
	if err != nil {
		return unknown, err
	}
	id := bundleID{status.Cluster, status.ID}
	v := judge(b, in.seen[id], status.Status, hash)
	if acknowledges(b, status.Status) {
		if err := tx.RecordReceived(b, status.Version); err != nil {
			return v, err
		}
	}

	report := store.Report{Version: status.Version, Sequence: status.Sequence, Hash: hash, Status: status.Work}
	switch at := (position{status.Version, status.Sequence}); {
	case v == stored:
		delete(in.seen, id)
		return v, tx.RecordStatus(b, report)
	case v == deleted:
		delete(in.seen, id)
		return v, tx.RecordDeleted(b, report)
	case v == repeated && at.after(in.seen[id]):
		in.seen[id] = at
	}
	return v, nil
}

// takeHeldVersions delivers again what an agent had and has lost.
func takeHeldVersions(tx *store.Tx, request codec.SpecResync) error {
	held := make(map[string]int64, len(request.Held))
	for _, h := range request.Held {
		held[h.ID] = h.Version
	}
	bundles, err := tx.Bundles(request.Cluster)
	if err != nil {
		return err
	}
	for _, b := range bundles {
		if b.Received && held[b.ID] < int64(b.Current.Version) {
			if err := tx.RecordMissing(b); err != nil {
				return err
			}
		}
	}
	return nil
}

// conclude acts on a verdict once it is durable.
func (in *Ingest) conclude(message codec.Message, v verdict) {
	in.events.WithLabelValues(string(v)).Inc()
	switch message := message.(type) {
	case codec.SpecResync:
		in.OnResync(message.Cluster)
	case codec.Status:
		log := in.Logger.With("cluster", message.Cluster, "bundle", message.NameOrID(), "version", message.Version)
		switch v {
		case deleted:
			log.Info("bundle deleted")
		case diverged:
			log.Warn("status dropped: the agent holds a version that this hub did not send")
		default:
			log.Debug("status received", "verdict", v)
		}
	}
}
