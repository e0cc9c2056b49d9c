// Package journal keeps a recording of what an agent has received, decided and done, in
// rotating files of a bounded size.
//
// It never blocks or fails the agent: what cannot be written is left out, and a gap says so.
// Nothing is synced, so a power cut may take the last lines. Each file replays by itself,
// since it says what was held of a bundle before it says anything else of it.
package journal

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/recording"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

// MinBytes is the least size at which a journal is of use.
const MinBytes = 64 << 10

// Config is what a Journal needs.
type Config struct {
	StateDir string
	// MaxBytes bounds all files together. With 0, nothing is written.
	MaxBytes    int64
	KeepSecrets bool

	Cluster, ClientID string
	// Held returns what the agent holds of a bundle, or nil.
	Held   func(inbox.Key) *inbox.Entry
	Logger *slog.Logger
}

// Deed is something that an agent has done with a bundle.
type Deed string

// The deeds.
const (
	Applied  Deed = "applied"
	Failed   Deed = "failed"
	Repaired Deed = "repaired"
	Deleted  Deed = "deleted"
)

// Journal is an agent's. Its methods are safe for concurrent use, and never block.
type Journal struct {
	config Config
	queue  *recording.Queue[item]
	// isOffline keeps an outage to one line, however many attempts fail.
	isOffline atomic.Bool
}

// New touches no file. Call Run next.
func New(config Config) *Journal { return &Journal{config: config, queue: recording.NewQueue[item]()} }

// Run writes until ctx ends, and then what is still waiting.
func (j *Journal) Run(ctx context.Context) {
	w := newWriter(j.config)
	defer w.files.close()
	_ = j.queue.Drain(ctx, func(it item) error { // Neither function fails.
		w.write(it)
		return nil
	}, func(count int64) error {
		w.missed(count, "they came faster than they could be written")
		return nil
	})
}

func (j *Journal) put(it item) {
	if j.config.MaxBytes == 0 {
		return
	}
	it.line.Time, it.line.Cluster = time.Now(), j.config.Cluster
	size := len(it.line.Event.Data())
	if it.decision != nil { // It also holds the decoded spec, and the one before it.
		size *= 3
	}
	j.queue.Put(it, size)
}

func (j *Journal) note(eventType, message string) {
	j.put(item{line: recording.Note{Message: message}.Line(eventType, time.Time{})})
}

// Started takes the number of bundles in the state, deleted ones included.
func (j *Journal) Started(version string, bundles int) {
	if bundles == 0 {
		j.note(recording.AgentStartedEmpty, fmt.Sprintf("agent %s has nothing in its state", version))
	} else {
		j.note(recording.AgentPrefix+"started", fmt.Sprintf("agent %s has %d bundle(s) in its state", version, bundles))
	}
}

// Stopped is the last line of a run that did not crash.
func (j *Journal) Stopped() { j.note(recording.AgentPrefix+"stopped", "") }

// Connected implements the link's observer, as do the next five.
func (j *Journal) Connected() {
	j.isOffline.Store(false)
	j.note(recording.AgentPrefix+"connected", "")
}

// Disconnected writes only the first cause of an outage.
func (j *Journal) Disconnected(cause error) {
	if !j.isOffline.Swap(true) {
		j.note(recording.AgentPrefix+"disconnected", cause.Error())
	}
}

// Decided writes a spec as it arrived, with its verdict.
func (j *Journal) Decided(m transport.Message, d inbox.Decision, namesake inbox.Key) {
	j.put(item{line: recording.Line{Event: m.Event, Topic: m.Topic, Verdict: string(d.Verdict)}, decision: &d, namesake: namesake})
}

// Malformed writes a message as it arrived.
func (j *Journal) Malformed(m transport.Message) {
	j.put(item{line: recording.Line{Event: m.Event, Topic: m.Topic, Err: m.Err, Verdict: string(inbox.Malformed)}})
}

// Recovered writes what the cluster records of a bundle that the state lacked.
func (j *Journal) Recovered(recorded bundle.Header) { j.put(item{line: recovered(recorded)}) }

// Reported writes a status. It has no sequence ID, which is given only when it is sent.
func (j *Journal) Reported(s bundle.Status) {
	if j.config.MaxBytes == 0 {
		return
	}
	if e, err := codec.Encode(codec.Status{Status: s, Agent: j.config.ClientID, Time: time.Now()}); err == nil { // The link logs that.
		j.put(item{line: recording.Line{Event: e}, about: s.Header})
	}
}

// Did writes a deed. The message must hold no value of a Secret.
func (j *Journal) Did(deed Deed, h bundle.Header, message string) {
	j.put(item{line: noteOn(h, recording.AgentPrefix+string(deed), message), about: h})
}

func recovered(h bundle.Header) recording.Line {
	return noteOn(h, recording.AgentRecovered, "the cluster has this version, and the agent has lost its spec")
}

// noteOn keeps only the digest of the annotations, since kubectl's has manifests.
func noteOn(h bundle.Header, eventType, message string) recording.Line {
	digest := h.Digest()
	if h.Labels, h.Annotations = nil, nil; digest != "" {
		h.Annotations = map[string]string{bundle.DigestAnnotation: digest}
	}
	return recording.Note{Message: message, Bundle: &h}.Line(eventType, time.Time{})
}
