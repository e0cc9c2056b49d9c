package store

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/heartbeat"
)

// This file is the log's format: what is written here must stay readable.
//
// Each event replaces one part of an object whole, so the last event of each
// type is nearly enough to show the object as it was at any sequence number. See [view.asOf].

// Streams. A cluster's is followed by NAME, and a bundle's by CLUSTER/NAME.
const (
	hubStream     = "hub"
	clusterStream = "clusters/"
	bundleStream  = "bundles/"
)

// Event types, with the type of their data.
const (
	HubInitialized = "io.spokewire.hub.initialized" // hubIdentity
	HubRestored    = "io.spokewire.hub.restored"    // Restoration
	HubUpgraded    = "io.spokewire.hub.upgraded"    // none: an earlier release wrote what precedes it
	HubCompacted   = "io.spokewire.hub.compacted"   // compaction
	HubRebuilt     = "io.spokewire.hub.rebuilt"     // none: projections were repaired
	HubErased      = "io.spokewire.hub.erased"      // Erasure

	ClusterCreated = "io.spokewire.cluster.created" // clusterEdit
	ClusterUpdated = "io.spokewire.cluster.updated" // clusterEdit
	ClusterDeleted = "io.spokewire.cluster.deleted" // none

	ClusterRemoving     = "io.spokewire.cluster.removing"     // removal: it goes with its last bundle
	ClusterConnected    = "io.spokewire.cluster.connected"    // Presence: an agent is heard, at first or after being offline
	ClusterDisconnected = "io.spokewire.cluster.disconnected" // Presence
	ClusterAgentChanged = "io.spokewire.cluster.agentchanged" // Presence: any other change

	BundleCreated  = "io.spokewire.bundle.created"  // bundleEdit
	BundleUpdated  = "io.spokewire.bundle.updated"  // bundleEdit
	BundleDeleting = "io.spokewire.bundle.deleting" // bundleEdit: a user asked for the delete, or a TTL is over
	BundleSent     = "io.spokewire.bundle.sent"     // Sending
	BundleReceived = "io.spokewire.bundle.received" // receipt: the agent holds this version
	BundleMissing  = "io.spokewire.bundle.missing"  // receipt: as BundleLost, in format 1, where the API did not show it
	BundleReported = "io.spokewire.bundle.reported" // Report
	BundleDeleted  = "io.spokewire.bundle.deleted"  // Report: the agent finished the delete

	BundleLost          = "io.spokewire.bundle.lost"          // receipt: the agent no longer holds this version, or does not answer for it
	BundleUndeliverable = "io.spokewire.bundle.undeliverable" // Obstacle
	BundleLingering     = "io.spokewire.bundle.lingering"     // lingering: the agent has a deleted bundle again
	BundleFound         = "io.spokewire.bundle.found"         // discovery: the agent has a bundle that the hub lacks
	BundleDiverged      = "io.spokewire.bundle.diverged"      // Holding
	BundleResolved      = "io.spokewire.bundle.resolved"      // none: it has ceased to diverge
	BundleForgotten     = "io.spokewire.bundle.forgotten"     // none: it was dropped with its cluster, which was not told
)

// The types of each kind of stream.
var (
	hubTypes    = []string{HubInitialized, HubRestored, HubUpgraded, HubCompacted, HubRebuilt, HubErased}
	editTypes   = []string{BundleCreated, BundleUpdated, BundleDeleting}
	objectTypes = slices.Concat(shownOfClusters, shownOfBundles, []string{BundleSent, BundleReceived, BundleMissing})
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
	// Owners is metadata.managedFields. It names fields, and has none of their values.
	Owners []metav1.ManagedFieldsEntry `json:"owners,omitempty"`
}

type objectEdit struct {
	// UID is set on creation.
	UID      types.UID `json:"uid,omitempty"`
	Metadata metadata  `json:"metadata"`
	// OwnersOnly marks an edit that changed nothing but Metadata.Owners.
	OwnersOnly bool `json:"ownersOnly,omitempty"`
}

type clusterEdit struct {
	objectEdit
	// Values refers to the blob of spec.values, and ValueEdits counts their changes.
	Values     string `json:"values,omitempty"`
	ValueEdits int64  `json:"valueEdits,omitempty"`
}

type bundleEdit struct {
	objectEdit
	// ID is set on creation.
	ID string `json:"id,omitempty"`
	// Revision repeats the current one if only metadata changed.
	Revision Revision `json:"revision"`
	// KeepPrevious means that the cluster must get the previous revision first.
	KeepPrevious bool `json:"keepPrevious,omitempty"`
	// RollbackTo is the earlier version whose content this one repeats.
	RollbackTo int32 `json:"rollbackTo,omitempty"`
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
	// Values refers to the blob of what the placeholders in Manifests stand for. Without it they are plain text.
	Values string `json:"values,omitempty"`
	// Origin is set if the set of the bundle's name has written it.
	Origin Origin `json:"origin,omitzero"`
}

// Sending counts the attempts to deliver a version that got no receipt.
type Sending struct {
	Version int32 `json:"version"`
	// Times may lag once it has reached [CountedSends].
	Times int       `json:"times"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// CountedSends in a row each get an event. Later ones get ever fewer, or a silent cluster would fill the log.
const CountedSends = 8

// compaction says what retention has removed so far.
type compaction struct {
	// Horizon is the first event from which on every state is known, and Time is that event's.
	Horizon int64     `json:"horizon"`
	Time    time.Time `json:"time"`
	Removed int64     `json:"removed"`
}

// Erasure says whose old values of a Secret were erased. Each blob that it has changed names this event.
type Erasure struct {
	// Secret is NAMESPACE/NAME.
	Secret  string   `json:"secret"`
	Streams []string `json:"streams"`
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
	// Whole refers to the blob of a status that tells of a Secret. Status then has tokens for those values.
	Whole string `json:"whole,omitempty"`
	// encoded is Status as JSON, if this is from [NewReport].
	encoded []byte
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

// Removal says what becomes of a cluster's bundles.
type Removal struct {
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
