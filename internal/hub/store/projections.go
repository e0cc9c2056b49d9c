package store

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// object is what every projection has. Its zero value is an object that never existed.
type object struct {
	Name     string    `json:"name"`
	UID      types.UID `json:"uid"`
	Created  time.Time `json:"created"`
	Metadata metadata  `json:"metadata"`
	// Exists is false for a tombstone.
	Exists bool `json:"exists"`
	// Seq is that of the last event that the API shows; Events counts them all.
	Seq    int64 `json:"seq"`
	Events int64 `json:"events"`
}

type cluster struct {
	object
	Presence Presence `json:"presence,omitzero"`
	// LinkSince is when Presence.Link last changed.
	LinkSince time.Time `json:"linkSince,omitzero"`
	// OfflineSeq is that of the last event that took the cluster offline or back, which its bundles show too.
	OfflineSeq    int64            `json:"offlineSeq,omitempty"`
	Removal       v1alpha1.Removal `json:"removal,omitempty"`
	RemovingSince time.Time        `json:"removingSince,omitzero"`
	Values        string           `json:"values,omitempty"`
	ValueEdits    int64            `json:"valueEdits,omitempty"`
	Enrolment     Enrolment        `json:"enrolment,omitzero"`
}

// Bundle is the projection of a bundle's events.
type Bundle struct {
	object
	Cluster string `json:"cluster"`
	ID      string `json:"id"`
	// FirstVersion is where this use of the name began. Versions rise across uses.
	FirstVersion int32    `json:"firstVersion"`
	Current      Revision `json:"current"`
	// Received means that the agent holds Current.
	Received bool    `json:"received,omitempty"`
	Sent     Sending `json:"sent,omitzero"`
	// Earlier lists the revisions, oldest first, that the agent must act on before Current is sent.
	Earlier []Revision `json:"earlier,omitempty"`
	// LastLive is the revision before a delete.
	LastLive   *Revision `json:"lastLive,omitempty"`
	Report     Report    `json:"report,omitzero"`
	ReportedAt time.Time `json:"reportedAt,omitzero"`
	// MissingSince is set from when the agent has lost the bundle until the next report.
	MissingSince time.Time `json:"missingSince,omitzero"`
	Obstacle     Obstacle  `json:"obstacle,omitzero"`
	// Diverged stops delivery until a person decides.
	Diverged      *Holding  `json:"diverged,omitempty"`
	DivergedSince time.Time `json:"divergedSince,omitzero"`
	// Forgotten marks a tombstone that stands for no delete.
	Forgotten bool `json:"forgotten,omitempty"`
	// Held is kept only for a set's bundle.
	Held Held `json:"held,omitzero"`

	// shared means that it is from [view.sharedBundle].
	shared bool
}

// Held is the last version that an agent has received, or the one that a set has taken over.
type Held struct {
	Version int32  `json:"version"`
	Origin  Origin `json:"origin,omitzero"`
}

// Unreceived returns the revisions that are still being delivered, oldest first.
func (b *Bundle) Unreceived() []Revision {
	if !b.Exists || b.Received || b.Diverged != nil {
		return nil
	}
	return append(slices.Clone(b.Earlier), b.Current)
}

// due returns the revision to send next. A delete is due until it is finished.
func (b *Bundle) due() (Revision, bool) {
	if waiting := b.Unreceived(); len(waiting) > 0 {
		return waiting[0], true
	}
	return b.Current, b.Exists && b.Current.Delete && b.Diverged == nil
}

// IsStray reports whether the hub knows of the bundle only from its agent.
func (b *Bundle) IsStray() bool { return len(b.Current.Manifests) == 0 }

// actedOn reports whether the agent has applied Current, or has tried to.
func (b *Bundle) actedOn() bool { return b.Received && Evaluates(b.Report.Status, b.Current.Version) }

// Evaluates reports whether a status is the result of a pass over a version, and no mere receipt.
func Evaluates(status workv1.ManifestWorkStatus, version int32) bool {
	applied := meta.FindStatusCondition(status.Conditions, workv1.WorkApplied)
	return applied != nil && applied.ObservedGeneration == int64(version)
}

// deletedAt also serves for a stray, whose delete may be one that this hub did not send.
func (b *Bundle) deletedAt(r Revision) time.Time { return cmp.Or(r.Time, b.Created) }
