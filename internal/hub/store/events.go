package store

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
)

// This file is the log's format: what is written here must stay readable.
//
// Each event replaces one part of an object whole, so the last event of each
// type is enough to show the object as it was at any sequence number.

// Streams. A cluster's is followed by NAME, and a bundle's by CLUSTER/NAME.
const (
	hubStream     = "hub"
	clusterStream = "clusters/"
	bundleStream  = "bundles/"
)

// Event types, with the type of their data.
const (
	hubInitialized = "io.spokewire.hub.initialized" // hubIdentity

	clusterCreated = "io.spokewire.cluster.created" // objectEdit
	clusterUpdated = "io.spokewire.cluster.updated" // objectEdit
	clusterDeleted = "io.spokewire.cluster.deleted" // none

	bundleCreated  = "io.spokewire.bundle.created"  // bundleEdit
	bundleUpdated  = "io.spokewire.bundle.updated"  // bundleEdit
	bundleDeleting = "io.spokewire.bundle.deleting" // bundleEdit: a user asked for the delete, or a TTL is over
	bundleReceived = "io.spokewire.bundle.received" // receipt: the agent holds this version
	bundleMissing  = "io.spokewire.bundle.missing"  // receipt: the agent no longer holds it
	bundleReported = "io.spokewire.bundle.reported" // Report
	bundleDeleted  = "io.spokewire.bundle.deleted"  // Report: the agent finished the delete
)

type hubIdentity struct {
	Source string `json:"source"`
	KeyID  string `json:"keyID"`
}

// metadata is what a user may set beside an object's spec.
type metadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// LastApplied refers to the blob of kubectl's annotation, which holds manifests.
	LastApplied string `json:"lastApplied,omitempty"`
}

type objectEdit struct {
	// UID is set on creation.
	UID      types.UID `json:"uid,omitempty"`
	Metadata metadata  `json:"metadata"`
}

type bundleEdit struct {
	objectEdit
	// ID is set on creation.
	ID string `json:"id,omitempty"`
	// Revision repeats the current one if only metadata changed.
	Revision Revision `json:"revision"`
	// KeepPrevious means that the cluster must get the previous revision first.
	KeepPrevious bool `json:"keepPrevious,omitempty"`
}

// Revision is one version of a bundle, as it goes on the wire.
type Revision struct {
	Version int32     `json:"version"`
	Time    time.Time `json:"time"`
	Digest  string    `json:"digest"`
	// Delete keeps the content of the revision before it, for the API to show.
	Delete bool              `json:"delete,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// Manifests refers to blobs. Options is the rest of the spec.
	Manifests []string                `json:"manifests"`
	Options   workv1.ManifestWorkSpec `json:"options"`
}

type receipt struct {
	Version int32 `json:"version"`
}

// Report is a status that the hub took from an agent.
type Report struct {
	Version  int32                     `json:"version"`
	Sequence int64                     `json:"sequence"`
	Hash     string                    `json:"hash"`
	Status   workv1.ManifestWorkStatus `json:"status"`
}
