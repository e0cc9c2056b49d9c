package replay

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// Step is what a replay says of one line.
type Step struct {
	Line    int    `json:"line"`
	Time    string `json:"time,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Bundle  string `json:"bundle,omitempty"`
	ID      string `json:"id,omitempty"`
	Version *int32 `json:"version,omitempty"`
	Kind    string `json:"kind"`
	// Verdict is set for what a source has sent. Message is then its reason.
	Verdict   inbox.Verdict `json:"verdict,omitempty"`
	Message   string        `json:"message,omitempty"`
	Actor     string        `json:"actor,omitempty"`
	Anomalies []Anomaly     `json:"anomalies,omitempty"`
}

func (s Step) about(t *tracked, version int32) Step {
	s.Bundle, s.ID, s.Version = t.nameOrID(), t.id, &version
	return s
}

func (s Step) judged(verdict inbox.Verdict, d *decoded) Step {
	if s.Verdict = verdict; d.Verdict != "" && d.Verdict != string(verdict) {
		s.Anomalies = append(s.Anomalies, anomaly(VerdictDiffers, "the agent's own verdict was %.32q", d.Verdict)...)
	}
	return s
}

// Anomaly is something that does not happen between a sound source, broker and agent.
type Anomaly struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}

// The types of anomaly.
const (
	SpecWentBack      = "spec_went_back"
	StatusWentBack    = "status_went_back"
	OtherContent      = "other_content"
	VerdictDiffers    = "verdict_differs"
	NeverAcknowledged = "never_acknowledged"
)

func anomaly(anomalyType, format string, args ...any) []Anomaly {
	return []Anomaly{{anomalyType, fmt.Sprintf(format, args...)}}
}

// Report is how a replay ends.
type Report struct {
	// Bundles is sorted by cluster and name.
	Bundles []Final `json:"bundles"`
	Summary Summary `json:"summary"`
}

// Summary counts. Its verdicts and anomalies are of the selected bundles, and the rest is of the file.
type Summary struct {
	Events    int            `json:"events"`
	Verdicts  map[string]int `json:"verdicts"`
	Anomalies int            `json:"anomalies"`
	Gaps      int            `json:"gaps"`
	BadLines  int            `json:"badLines"`
	// CutOffAt and StoppedBefore are lines.
	CutOffAt      int `json:"cutOffAt,omitempty"`
	StoppedBefore int `json:"stoppedBefore,omitempty"`
}

// Final is the state of a bundle at the end.
type Final struct {
	Cluster string `json:"cluster"`
	Bundle  string `json:"bundle"`
	Source  string `json:"source"`
	ID      string `json:"id"`
	// State is held, deleted, lost, or unknown if the recording has only statuses. An export adds diverged and forgotten.
	State string `json:"state"`
	// Version came on Line.
	Version      int32    `json:"version"`
	Line         int      `json:"line,omitempty"`
	Acknowledged bool     `json:"acknowledged"`
	Objects      []string `json:"objects,omitempty"`

	Status    *LastStatus `json:"status,omitempty"`
	Anomalies []Anomaly   `json:"anomalies,omitempty"`
	// Spoke is set by a replay into a cluster.
	Spoke *Comparison `json:"spoke,omitempty"`

	tracked *tracked
}

// LastStatus is a bundle's latest in the recording.
type LastStatus struct {
	Line    int    `json:"line"`
	Version int32  `json:"version"`
	Summary string `json:"summary"`
}

func (p *player) report() Report {
	report := Report{Bundles: []Final{}, Summary: p.summary}
	for _, c := range p.clusters {
		for _, namesakes := range c.bundles {
			for _, t := range namesakes {
				if p.isSelected(t) && (t.entry != nil || t.status != nil || t.hubState != "") {
					final := t.final()
					report.Bundles = append(report.Bundles, final)
					report.Summary.Anomalies += len(final.Anomalies)
				}
			}
		}
	}
	slices.SortFunc(report.Bundles, func(a, b Final) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Bundle, b.Bundle), cmp.Compare(a.Source, b.Source), cmp.Compare(a.ID, b.ID))
	})
	return report
}

func (t *tracked) final() Final {
	f := Final{Cluster: t.cluster, Bundle: t.nameOrID(), Source: t.source, ID: t.id, State: "unknown", tracked: t}
	if t.status != nil {
		f.Version, f.Status = t.status.Version, &LastStatus{t.statusLine, t.status.Version, summarize(*t.status)}
	}
	if t.hubState != "" {
		f.State, f.Version = t.hubState, t.hubVersion
	}
	if t.entry == nil || t.hubState != "" {
		return f
	}
	spec := t.entry.Spec
	f.State, f.Version, f.Line, f.Acknowledged, f.Objects = "held", spec.Version, t.line, t.isAcknowledged, objectsOf(spec)
	if t.entry.Lost {
		f.State = "lost"
	} else if spec.IsDelete() {
		f.State = "deleted"
	}
	if !t.isAcknowledged && !t.entry.Lost {
		f.Anomalies = anomaly(NeverAcknowledged, "version %d came %d time(s) from line %d on, and was never acknowledged", spec.Version, t.sends, t.line)
	}
	return f
}

func objectsOf(spec bundle.Spec) (titles []string) {
	for i, manifest := range spec.Work.Workload.Manifests {
		m := workv1.ManifestResourceMeta{Ordinal: int32(i)}
		if object, err := bundle.ParseManifest(manifest); err == nil {
			m.Kind, m.Namespace, m.Name = object.GetKind(), object.GetNamespace(), object.GetName()
		}
		titles = append(titles, resourcemeta.Title(m))
	}
	return titles
}

func formatTime(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format("2006-01-02T15:04:05.000Z")
}
