package store

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/heartbeat"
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
	hubRestored    = "io.spokewire.hub.restored"    // restoration

	clusterCreated = "io.spokewire.cluster.created" // objectEdit
	clusterUpdated = "io.spokewire.cluster.updated" // objectEdit
	clusterDeleted = "io.spokewire.cluster.deleted" // none

	clusterRemoving     = "io.spokewire.cluster.removing"     // removal: it goes with its last bundle
	clusterConnected    = "io.spokewire.cluster.connected"    // Presence: an agent is heard, at first or after being offline
	clusterDisconnected = "io.spokewire.cluster.disconnected" // Presence
	clusterAgentChanged = "io.spokewire.cluster.agentchanged" // Presence: any other change

	bundleCreated  = "io.spokewire.bundle.created"  // bundleEdit
	bundleUpdated  = "io.spokewire.bundle.updated"  // bundleEdit
	bundleDeleting = "io.spokewire.bundle.deleting" // bundleEdit: a user asked for the delete, or a TTL is over
	bundleReceived = "io.spokewire.bundle.received" // receipt: the agent holds this version
	bundleMissing  = "io.spokewire.bundle.missing"  // receipt: as bundleLost, in format 1, where the API did not show it
	bundleReported = "io.spokewire.bundle.reported" // Report
	bundleDeleted  = "io.spokewire.bundle.deleted"  // Report: the agent finished the delete

	bundleLost          = "io.spokewire.bundle.lost"          // receipt: the agent no longer holds this version, or does not answer for it
	bundleUndeliverable = "io.spokewire.bundle.undeliverable" // Obstacle
	bundleLingering     = "io.spokewire.bundle.lingering"     // lingering: the agent has a deleted bundle again
	bundleFound         = "io.spokewire.bundle.found"         // discovery: the agent has a bundle that the hub lacks
	bundleDiverged      = "io.spokewire.bundle.diverged"      // Holding
	bundleResolved      = "io.spokewire.bundle.resolved"      // none: it has ceased to diverge
	bundleForgotten     = "io.spokewire.bundle.forgotten"     // none: it was dropped with its cluster, which was not told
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

// Holding is what an agent has of a bundle in place of what this hub sent.
type Holding struct {
	Version  int32  `json:"version"`
	Sequence int64  `json:"sequence"`
	Hash     string `json:"hash"`
	// Deleted means that it has a tombstone.
	Deleted bool `json:"deleted,omitempty"`
}

type discovery struct {
	UID     types.UID `json:"uid"`
	ID      string    `json:"id"`
	Holding Holding   `json:"holding"`
}

type lingering struct {
	// Earlier must be received before the delete is sent again.
	Earlier []Revision `json:"earlier,omitempty"`
}

// Obstacle says why a version does not reach its cluster.
type Obstacle struct {
	Version int32 `json:"version"`
	// Current is the bundle's version at the time, which may be waiting for that one.
	Current int32  `json:"current"`
	Message string `json:"message"`
}

type removal struct {
	Mode v1alpha1.Removal `json:"mode"`
}

// Presence is what the hub knows of a cluster's agent.
type Presence struct {
	Link Link `json:"link"`
	// Cause says why the link is Offline.
	Cause    string          `json:"cause,omitempty"`
	LastSeen time.Time       `json:"lastSeen"`
	Agent    heartbeat.About `json:"agent,omitzero"`
	// Duplicates names the agents, if several run under the cluster's name.
	Duplicates []string `json:"duplicates,omitempty"`
}

// Link is the state of the way to an agent.
type Link string

// The states of a link. Only an agent that sends heartbeats is ever Online or Offline.
const (
	NeverHeard  Link = ""
	Online      Link = "online"
	Offline     Link = "offline"
	NoHeartbeat Link = "noHeartbeat"
)

// HasHeartbeat reports whether the agent is Spokewire's, and so knows what that adds to the protocol.
func (l Link) HasHeartbeat() bool { return l == Online || l == Offline }
