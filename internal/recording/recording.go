// Package recording is the file format of recordings: JSON Lines of structured CloudEvents.
//
// A line is an event as it was seen, with extensions that say when and where. Events that the
// recorder makes up itself have no topic, so nothing that a peer publishes can pass for one.
package recording

import (
	"encoding/json"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/uuid"

	"github.com/spokewire/spokewire/pkg/bundle"
)

const (
	// Format is the newest that this version reads, and the one that it writes.
	Format = 1
	// MaxLineBytes holds the largest event that a transport takes, in base64.
	MaxLineBytes = 32 << 20
)

// Origin says who made a recording.
type Origin string

// The origins.
const (
	FromLog     Origin = "log"
	FromBroker  Origin = "broker"
	FromJournal Origin = "journal"
)

// Header is the data of a recording's first line. Another may follow, where files were joined.
type Header struct {
	Format   int    `json:"format"`
	Origin   Origin `json:"origin"`
	Redacted bool   `json:"redacted"`
}

// The types of a recorder's own events. All but the first two have a [Note] for their data.
const (
	HeaderType     = "io.spokewire.recording.header"
	unreadableType = "io.spokewire.recording.unreadable"
	// GapType says that events may be missing before it.
	GapType = "io.spokewire.recording.gap"

	// AgentPrefix is followed by what an agent did, such as "applied".
	AgentPrefix = "io.spokewire.agent."
	// AgentStartedEmpty is a start with no bundle in the state.
	AgentStartedEmpty = AgentPrefix + "startedempty"
	// AgentRecovered names a version that is on the cluster, and that the agent's state lacks.
	AgentRecovered = AgentPrefix + "recovered"
)

const (
	ownSource = "spokewire"

	extTime     = "recordedtime"
	extTopic    = "recordedtopic"
	extCluster  = "recordedcluster"
	extVerdict  = "recordedverdict"
	extOmitted  = "recordedomitted"
	extBaseline = "baseline"
)

// Line is one event of a recording.
type Line struct {
	Event event.Event
	// Time is when it was recorded.
	Time time.Time
	// Topic is empty if it was not taken from a broker.
	Topic string
	// Err says why a message was no valid CloudEvent. Event then has what could be read of it.
	Err error

	// Cluster and Verdict are set in a journal: whose it is, and what that agent made of a spec.
	Cluster, Verdict string
	// Baseline marks what was already so when the recording began.
	Baseline bool
	// Omitted means that the event's data was too large to keep.
	Omitted bool
}

// Note is the data of a gap, and of what an agent did.
type Note struct {
	Message string         `json:"message,omitempty"`
	Bundle  *bundle.Header `json:"bundle,omitempty"`
}

// Line returns the note as an event of a type.
func (n Note) Line(eventType string, at time.Time) Line {
	return Line{Event: ownEvent(eventType, n), Time: at}
}

// Gap returns the line that says why events are missing.
func Gap(cause string, at time.Time) Line { return Note{Message: cause}.Line(GapType, at) }

// Is reports whether the line is a recorder's own event of a type.
func (l Line) Is(eventType string) bool { return l.IsOwn() && l.Event.Type() == eventType }

// IsOwn reports whether the line is not a message from a broker.
func (l Line) IsOwn() bool { return l.Topic == "" && l.Err == nil }

func ownEvent(eventType string, data any) event.Event {
	e := event.New()
	e.SetID(uuid.NewString())
	e.SetSource(ownSource)
	e.SetType(eventType)
	e.SetDataContentType(event.ApplicationJSON)
	e.DataEncoded, _ = json.Marshal(data) // Texts and numbers cannot fail.
	return e
}
