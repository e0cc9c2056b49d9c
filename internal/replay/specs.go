package replay

import (
	"cmp"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/pkg/bundle"
)

func (p *player) takeSpec(d *decoded, spec bundle.Spec) {
	t := p.track(d.cluster, spec.Header)
	if d.Baseline {
		p.takeBaseline(d, t, spec)
		return
	}
	decision := inbox.Decide(t.entry, spec, p.cluster(d.cluster).holds(spec.ID))
	step := d.step(kindOf(spec), decision.Reason()).about(t, spec.Version)
	isBlind := t.entry != nil && (d.Omitted || t.isOmitted)
	if isBlind && spec.Digest() == "" && spec.Version == t.entry.Spec.Version && !spec.IsDelete() && !t.entry.Spec.IsDelete() {
		decision.Verdict, decision.After = inbox.Verdict(cmp.Or(d.Verdict, string(inbox.Duplicate))), inbox.Entry{Spec: spec}
		step.Message = "the agent found it so; the content that decides was too large to record"
	}
	if step.Anomalies = specAnomalies(decision, !isBlind && t.part == p.part); d.IsOwn() {
		step.Actor = d.extension("logactor")
	}
	p.emit(step.judged(decision.Verdict, d))

	switch decision.Verdict {
	case inbox.Accepted:
		p.hold(d, t, decision.After)
	case inbox.Duplicate:
		t.sends++
	default:
	}
}

func kindOf(spec bundle.Spec) string {
	if spec.IsDelete() {
		return "delete"
	}
	return "spec"
}

// specAnomalies compares content only if it can: both specs must be whole, and redacted with one key.
func specAnomalies(d inbox.Decision, canCompare bool) []Anomaly {
	if d.Before == nil {
		return nil
	}
	in, held := d.Spec, d.Before.Spec
	isReuse := d.Verdict == inbox.Accepted && held.IsDelete() // A stock source counts from the start again.
	switch {
	case in.Version < held.Version && !isReuse:
		return anomaly(SpecWentBack, "the version went back from %d to %d", held.Version, in.Version)
	case in.Version != held.Version || in.Version == 0 || d.Before.Lost:
	case d.Verdict == inbox.Diverged,
		canCompare && !in.IsDelete() && !held.IsDelete() && !sameContent(in, held):
		return anomaly(OtherContent, "version %d came before with other content", in.Version)
	}
	return nil
}

func sameContent(a, b bundle.Spec) bool {
	return maps.Equal(a.Labels, b.Labels) && equality.Semantic.DeepEqual(a.Work, b.Work)
}

// takeBaseline says nothing where an earlier file of the same journal has said it.
func (p *player) takeBaseline(d *decoded, t *tracked, spec bundle.Spec) {
	if held := t.entry; held != nil && !held.Lost && held.Spec.IsDelete() == spec.IsDelete() && held.Spec.Version == spec.Version && held.Spec.Digest() == spec.Digest() {
		if d.Omitted && spec.Digest() == "" {
			t.isOmitted = true
		}
		if d.Omitted || spec.IsDelete() || (!t.isOmitted && sameContent(spec, held.Spec)) {
			t.part = p.part
			return
		}
	}
	p.emit(d.step(kindOf(spec), "held from before").about(t, spec.Version))
	p.hold(d, t, inbox.Entry{Spec: spec})
	t.isAcknowledged = t.isAcknowledged || d.Verdict != "" // The agent itself says that it holds it.
}

func (p *player) hold(d *decoded, t *tracked, entry inbox.Entry) {
	if t.entry != nil && entry.Spec.Version < t.entry.Spec.Version {
		t.highestReported = 0
	}
	t.hubState = ""
	// A replay acts on each version before it takes the next.
	entry.Settled, entry.Earlier = true, nil
	t.entry, t.line, t.part, t.isOmitted, t.sends = &entry, d.Number, p.part, d.Omitted, 1
	// A recording may start between a status and a resend. Only a digest shows that the two are of one spec.
	t.isAcknowledged = t.status != nil && entry.Spec.Digest() != "" && t.status.Version == entry.Spec.Version && acknowledges(*t.status, entry.Spec)
	if p.onHeld != nil && p.isSelected(t) && !entry.Lost {
		p.onHeld(t, entry.Spec)
	}
}

// takeMalformed tracks no bundle, so that a flood of garbage costs no memory.
func (p *player) takeMalformed(d *decoded) {
	if d.fromAgent {
		p.emit(d.step("unreadable", fmt.Sprint("from the agent: ", d.malformed)))
		return
	}
	step := d.step("event", d.malformed.Error())
	if h, named := inbox.Identify(d.asMessage(), d.cluster); named {
		t := cmp.Or(p.cluster(d.cluster).find(h), &tracked{id: h.ID, name: h.Name})
		step = step.about(t, h.Version)
		step.Kind = "spec"
	}
	p.emit(step.judged(inbox.Malformed, d))
}
