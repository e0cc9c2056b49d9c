package v1alpha1

import (
	"time"

	workv1 "open-cluster-management.io/api/work/v1"
)

// Moment is a place in the hub's log.
type Moment struct {
	Sequence int64     `json:"sequence"`
	Time     time.Time `json:"time"`
	// Unknown says what the log no longer has of it.
	Unknown []string `json:"unknown,omitempty"`
}

// EntryType is what an [Entry] is about.
type EntryType string

// The types of entry.
const (
	EntryEdit         EntryType = "edit"
	EntryRollback     EntryType = "rollback"
	EntryDelete       EntryType = "delete"
	EntrySent         EntryType = "sent"
	EntryReceived     EntryType = "received"
	EntryApplied      EntryType = "applied"
	EntryHealthy      EntryType = "healthy"
	EntryUnhealthy    EntryType = "unhealthy"
	EntryFailed       EntryType = "failed"
	EntryDrift        EntryType = "drift"
	EntryStatus       EntryType = "status"
	EntryDeleted      EntryType = "deleted"
	EntryLost         EntryType = "lost"
	EntryDiverged     EntryType = "diverged"
	EntryConnected    EntryType = "connected"
	EntryDisconnected EntryType = "disconnected"
	EntryCluster      EntryType = "cluster"
	EntryRestore      EntryType = "restore"
	EntryRollout      EntryType = "rollout"
	EntryErase        EntryType = "erase"
)

// EntryTypes lists them.
var EntryTypes = []EntryType{
	EntryEdit, EntryRollback, EntryDelete, EntrySent, EntryReceived, EntryApplied, EntryHealthy, EntryUnhealthy, EntryFailed, EntryDrift,
	EntryStatus, EntryDeleted, EntryLost, EntryDiverged, EntryConnected, EntryDisconnected, EntryCluster, EntryRestore, EntryRollout, EntryErase,
}

// Entry is one thing that happened. The entries of one event share its Sequence.
type Entry struct {
	Sequence int64     `json:"sequence"`
	Time     time.Time `json:"time"`
	Type     EntryType `json:"type"`
	Cluster  string    `json:"cluster,omitempty"`
	Bundle   string    `json:"bundle,omitempty"`
	Version  int32     `json:"version,omitempty"`
	Actor    string    `json:"actor"`
	Message  string    `json:"message"`
}

// History is a timeline, oldest first.
type History struct {
	Items []Entry `json:"items"`
	// Sequence is the last event that it covers.
	Sequence int64 `json:"sequence"`
	// Truncated means that the limit may have left out earlier entries.
	Truncated bool `json:"truncated,omitempty"`
	// Unknown says what the log no longer has of its time.
	Unknown []string `json:"unknown,omitempty"`
}

// Explanation says why a bundle is not healthy.
type Explanation struct {
	Cluster string `json:"cluster"`
	Bundle  string `json:"bundle"`
	Version int32  `json:"version"`
	Healthy bool   `json:"healthy"`
	// Reason is one word for the kind of cause.
	Reason string `json:"reason"`
	// Cause is worded the same for every bundle that has it.
	Cause string `json:"cause"`
	// Chain leads from the change to the root cause.
	Chain []string `json:"chain"`
	Next  []string `json:"next,omitempty"`
}

// Diagnosis explains one bundle, or those of many that are not healthy.
type Diagnosis struct {
	Bundles int           `json:"bundles"`
	Items   []Explanation `json:"items"`
}

// Rollback asks for a new version with the spec of an earlier one.
type Rollback struct {
	// To is 0 for the last version with other content.
	To int32 `json:"to,omitempty"`
}

// RolledBack is the answer to a [Rollback].
type RolledBack struct {
	To int32 `json:"to"`
	// Changed is false if the bundle had that spec already.
	Changed bool                 `json:"changed"`
	Work    *workv1.ManifestWork `json:"work"`
}

// Audit is the result of verifying the log up to an event.
type Audit struct {
	Sequence  int64 `json:"sequence"`
	Events    int64 `json:"events"`
	Manifests int   `json:"manifests"`
	Clusters  int   `json:"clusters"`
	// Damage is of events and manifests, which only a backup brings back.
	Damage Faults `json:"damage"`
	// Mismatches are of projections, which a rebuild repairs.
	Mismatches Faults `json:"mismatches"`
	// Outdated means that the projections are of an earlier release, and were not compared.
	Outdated bool `json:"outdated,omitempty"`
	// Unchecked has the clusters whose events are too damaged to fold.
	Unchecked []string `json:"unchecked,omitempty"`
}

// Faults counts faults, and describes the first of them.
type Faults struct {
	Count int      `json:"count"`
	First []string `json:"first,omitempty"`
}

// Rebuilt is the result of rebuilding the projections.
type Rebuilt struct {
	// Repaired counts the rows that were not a fold of the events.
	Repaired int `json:"repaired"`
}

// Erase asks for the old values of a Secret to be taken out of the log.
type Erase struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Cluster, if set, limits that to the values which this cluster and its sets have had.
	Cluster string `json:"cluster,omitempty"`
}

// Erased is the answer to an [Erase].
type Erased struct {
	// Sequence is that of its event, or 0 if nothing was written.
	Sequence int64          `json:"sequence,omitempty"`
	Erased   []ErasedObject `json:"erased"`
	Kept     []KeptValue    `json:"kept"`
}

// ErasedObject says what was erased of the past of one object.
type ErasedObject struct {
	// Object is "bundle CLUSTER/NAME", "set NAME" or "cluster NAME".
	Object string `json:"object"`
	// Versions are a bundle's versions or a set's revisions.
	Versions []int64 `json:"versions,omitempty"`
	// Values counts earlier states of a cluster's values.
	Values int `json:"values,omitempty"`
	// LastApplied counts copies in kubectl's annotation.
	LastApplied int `json:"lastApplied,omitempty"`
	Statuses    int `json:"statuses,omitempty"`
}

// KeptValue says why an object still has an old value.
type KeptValue struct {
	Object string `json:"object"`
	Reason string `json:"reason"`
}
