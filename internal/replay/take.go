package replay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/recording"
	"github.com/spokewire/spokewire/pkg/codec"
)

// The events of the hub's log that a replay has a use for.
const (
	logReceived     = "io.spokewire.bundle.received"
	logConnected    = "io.spokewire.cluster.connected"
	logDisconnected = "io.spokewire.cluster.disconnected"
	logRestored     = "io.spokewire.hub.restored"
)

func (p *player) take(d *decoded) {
	switch {
	case d.CutOff:
		p.summary.CutOffAt = d.Number
		p.emit(d.step("cut off", "the recording ends in the middle of this line"))
	case d.Fault != nil:
		p.takeBadLine(d, d.Fault)
	case d.Header != nil:
		p.takeHeader(d)
	case d.isNote:
		p.summary.Events++
		if err := p.takeNote(d); err != nil {
			p.takeBadLine(d, fmt.Errorf("its data does not fit its type, %s", d.Event.Type()))
		}
	default:
		p.summary.Events++
		p.takeMessage(d)
	}
}

func (p *player) takeBadLine(d *decoded, cause error) {
	p.summary.BadLines++
	p.firstBad = cmp.Or(p.firstBad, d.Number)
	p.emit(Step{Line: d.Number, Kind: "bad line", Message: cause.Error()})
}

func (p *player) takeHeader(d *decoded) {
	p.part++
	secrets := "Secrets as they were"
	if d.Header.Redacted {
		p.isRedacted, secrets = true, "Secrets redacted"
	}
	p.emit(Step{Line: d.Number, Kind: "recording", Message: fmt.Sprintf("format %d, from the %s, %s", d.Header.Format, d.Header.Origin, secrets)})
}

func (p *player) takeMessage(d *decoded) {
	if d.malformed != nil {
		p.takeMalformed(d)
		return
	}
	switch m := d.message.(type) {
	case codec.Spec:
		p.takeSpec(d, m.Spec)
	case codec.Status:
		p.takeStatus(d, m.Status)
	case codec.SpecResync:
		p.emit(d.step("resync", fmt.Sprintf("the agent lists the %d bundle(s) that it holds", len(m.Held))))
	case codec.StatusResync:
		p.emit(d.step("resync", fmt.Sprintf("source %s asks for the statuses that it lacks", m.Source)))
	case heartbeat.Goodbye:
		p.emit(d.step("disconnected", "the agent's connection has ended"))
	case heartbeat.Beat:
		if m.Hello {
			p.emit(d.step("connected", "the agent says hello"))
		}
	}
}

// takeNote passes over the types that it has no use for, which a later version may add to.
func (p *player) takeNote(d *decoded) error {
	if f, isFinding := findingIn(d); isFinding {
		return p.takeFinding(d, f)
	}
	var data struct {
		recording.Note
		Version int32  `json:"version"`
		Cause   string `json:"cause"`
	}
	var err error
	if len(d.Event.Data()) > 0 {
		err = json.Unmarshal(d.Event.Data(), &data)
	}
	deed, isDeed := strings.CutPrefix(d.Event.Type(), recording.AgentPrefix)
	switch {
	case d.Is(logRestored):
		p.emit(d.step("restored", "the hub was restored from a backup"))
		return nil
	case !isDeed && !d.Is(recording.GapType) && !d.Is(logReceived) && !d.Is(logConnected) && !d.Is(logDisconnected):
		return nil
	case err != nil:
		return err
	case isDeed:
		p.takeDeed(d, deed, data.Note)
	case d.Is(recording.GapType):
		p.summary.Gaps++
		p.emit(Step{Line: d.Number, Time: formatTime(d.Time), Kind: "gap", Message: "events may be missing: " + data.Message})
	case d.Is(logReceived):
		p.takeReceipt(d, data.Version)
	case d.Is(logConnected):
		p.emit(d.step("connected", "the hub hears the agent"))
	default:
		p.emit(d.step("disconnected", data.Cause))
	}
	return nil
}

func (p *player) takeReceipt(d *decoded, version int32) {
	for _, t := range p.cluster(d.cluster).bundles[d.extension("resourceid")] {
		t.isAcknowledged = t.isAcknowledged || (t.entry != nil && version >= t.entry.Spec.Version)
		p.emit(d.step("received", "the agent has acknowledged it").about(t, version))
	}
}

func (p *player) takeDeed(d *decoded, deed string, note recording.Note) {
	step := d.step(deed, note.Message)
	if d.Is(recording.AgentStartedEmpty) {
		step.Kind = "started"
		for _, namesakes := range p.cluster(d.cluster).bundles {
			for _, t := range namesakes {
				t.entry = nil
			}
		}
	}
	if note.Bundle == nil {
		p.emit(step)
		return
	}
	t := p.track(d.cluster, *note.Bundle)
	p.emit(step.about(t, note.Bundle.Version))
	if !d.Is(recording.AgentRecovered) {
		return
	}
	if lost := inbox.Recover(t.entry, *note.Bundle); lost != nil {
		p.hold(d, t, *lost)
	}
}
