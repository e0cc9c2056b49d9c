// Package bundle is Spokewire's domain. A bundle is one ManifestWork: manifests
// for one cluster, with rules for how to apply them and what to report.
//
// The package defines a bundle's identity and versions, its defaults and what
// makes it valid. It does no I/O.
package bundle

import (
	"time"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"
)

// DigestAnnotation holds the hub's keyed digest of a version's content. It is an
// annotation because that is the one thing that a stock OCM agent echoes.
const DigestAnnotation = "spokewire.io/digest"

// Header names one version of a bundle. A status echoes the header of its spec.
type Header struct {
	// Source is the hub that owns the bundle.
	Source  string `json:"source"`
	Cluster string `json:"cluster"`
	// ID identifies the bundle within its source.
	ID      string `json:"id"`
	Version int32  `json:"version"`
	// Name is empty when the source sent no metadata.
	Name        string            `json:"name,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// NameOrID returns the bundle's name, which OCM lets fall back to its ID.
func (h Header) NameOrID() string {
	if h.Name == "" {
		return h.ID
	}
	return h.Name
}

// Digest returns the content digest, or "" if the source sends none.
func (h Header) Digest() string { return h.Annotations[DigestAnnotation] }

// Spec is one version of a bundle, as its source wants it.
type Spec struct {
	Header
	// Time is when the source committed this version.
	Time time.Time `json:"time,omitzero"`
	// DeletedAt is set when this version deletes the bundle.
	DeletedAt time.Time               `json:"deletedAt,omitzero"`
	Work      workv1.ManifestWorkSpec `json:"work"`
}

// IsDelete reports whether this version deletes the bundle.
func (s Spec) IsDelete() bool { return !s.DeletedAt.IsZero() }

// Status is an agent's whole report on a bundle. Its version is the one that the
// agent holds, which need not be applied yet: see each condition's ObservedGeneration.
type Status struct {
	Header
	// Sequence orders the statuses of one version.
	Sequence int64                     `json:"sequence,omitempty"`
	Work     workv1.ManifestWorkStatus `json:"work"`
}

// IsDeleted reports whether the agent has finished deleting the bundle.
func (s Status) IsDeleted() bool {
	return meta.IsStatusConditionTrue(s.Work.Conditions, ConditionDeleted)
}

// ResourceID derives a bundle's ID as a stock OCM source does, so that a name
// that is used again has the same ID.
func ResourceID(source, cluster, name string) string {
	seed := source + "-manifestworks." + workv1.GroupName + "-" + cluster + "-" + name
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(seed)).String()
}
