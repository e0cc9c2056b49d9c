package replay

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/transport"
)

func (p *player) takeStatus(d *decoded, s bundle.Status) {
	s.Source = cmp.Or(s.Source, transport.AddressOf(d.Topic).Source)
	s.Work = redact.Numbered().Status(s.Work) // The recording may have Secrets, which a rule's message may quote.
	step := d.step("status", summarize(s))
	if d.Omitted {
		step.Message = "too large to record"
	}
	if heartbeat.IsRefused(s.Header) { // It says nothing of what the agent holds.
		p.emit(step.about(cmp.Or(p.cluster(d.cluster).find(s.Header), &tracked{id: s.ID, name: s.Name}), s.Version))
		return
	}

	t := p.track(d.cluster, s.Header)
	if s.Version < t.highestReported {
		step.Anomalies = anomaly(StatusWentBack, "the reported version went back from %d to %d", t.highestReported, s.Version)
	}
	p.emit(step.about(t, s.Version))
	if s.IsDeleted() {
		t.hubState = ""
	}
	t.highestReported = max(t.highestReported, s.Version)
	t.isAcknowledged = t.isAcknowledged || (t.entry != nil && acknowledges(s, t.entry.Spec))
	// The agent's sequence IDs show a status that came late. A journal has none, and is in order.
	if t.status == nil || s.Sequence == 0 || s.Sequence >= t.status.Sequence {
		t.status, t.statusLine = &s, d.Number
	}
}

// summarize names each of a bundle's conditions, and then the first cause for concern.
func summarize(s bundle.Status) string {
	if _, isLost := heartbeat.Lost(s.Header); isLost {
		return "the agent has lost the spec of this version"
	} else if len(s.Work.Conditions) == 0 {
		return "received"
	}
	var text strings.Builder
	var concern string
	for _, c := range s.Work.Conditions {
		text.WriteString(c.Type + "=" + string(c.Status) + " ")
		if concern == "" && isConcern(c) {
			concern = c.Message
		}
	}
	summary := strings.TrimSpace(text.String())
	if concern = cmp.Or(concern, lastRepair(s.Work, s.Version)); concern != "" && !s.IsDeleted() {
		return summary + ": " + concern
	}
	return summary
}

func isConcern(c metav1.Condition) bool {
	switch c.Type {
	case workv1.WorkApplied, workv1.WorkAvailable, bundle.ConditionHealthy:
		return c.Status != metav1.ConditionTrue
	case workv1.WorkDegraded, workv1.WorkDeleting, bundle.ConditionContested, bundle.ConditionHeldBack:
		return c.Status == metav1.ConditionTrue
	}
	return false
}

func lastRepair(status workv1.ManifestWorkStatus, version int32) (message string) {
	var latest metav1.Time
	for _, m := range status.ResourceStatus.Manifests {
		if c := meta.FindStatusCondition(m.Conditions, bundle.ConditionRepaired); c != nil && !bundle.IsFromRule(*c) && c.ObservedGeneration == int64(version) && !c.LastTransitionTime.Before(&latest) {
			latest, message = c.LastTransitionTime, resourcemeta.Title(m.ResourceMeta)+": "+c.Message
		}
	}
	return message
}
