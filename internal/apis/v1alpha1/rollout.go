package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Phase is where a rollout stands.
type Phase string

// The phases.
const (
	Progressing Phase = "Progressing"
	Paused      Phase = "Paused"
	Halted      Phase = "Halted"
	Complete    Phase = "Complete"
	Deleting    Phase = "Deleting"
)

// The types of a set's conditions.
const (
	// SetComplete is True once the revision has passed every stage.
	SetComplete = "Complete"
	// SetHalted is True while failures hold it back.
	SetHalted = "Halted"
	// SetHealthy is True while it is complete, and healthy on every cluster that is not offline.
	SetHealthy = "Healthy"
)

// BundleSetStatus is the hub's own. What a client writes here is ignored.
type BundleSetStatus struct {
	Revision int32 `json:"revision"`
	// StableRevision is the last that was rolled out whole, or 0.
	StableRevision int32 `json:"stableRevision,omitempty"`
	// UndoneRevision is set if Revision is an undo, to the one that it has replaced.
	UndoneRevision int32              `json:"undoneRevision,omitempty"`
	Phase          Phase              `json:"phase"`
	Conditions     []metav1.Condition `json:"conditions,omitempty"`
	Progress       `json:",inline"`
}

// Progress is what the hub found when it last looked at a set's clusters.
type Progress struct {
	// ObservedGeneration is below the set's until the hub has looked at its last edit.
	ObservedGeneration int64 `json:"observedGeneration"`
	// Message says what the rollout waits for, or why it has halted.
	Message  string        `json:"message,omitempty"`
	Clusters MemberCounts  `json:"clusters"`
	Stages   []StageStatus `json:"stages,omitempty"`
	// Problems has the first few clusters that are failed or blocked.
	Problems []Member `json:"problems,omitempty"`
}

// StageState is where a stage stands.
type StageState string

// The states of a stage.
const (
	StageWaiting StageState = "Waiting"
	StageRolling StageState = "Rolling"
	StageSoaking StageState = "Soaking"
	StagePassed  StageState = "Passed"
	StageHalted  StageState = "Halted"
)

// StageStatus sums up a stage.
type StageStatus struct {
	Name     string       `json:"name"`
	State    StageState   `json:"state"`
	Clusters MemberCounts `json:"clusters"`
}

// MemberState is how a cluster stands towards a set's revision.
type MemberState string

// The states of a member.
const (
	// MemberPending waits for its turn.
	MemberPending MemberState = "Pending"
	// MemberUpdating has been given the revision, and is not healthy yet.
	MemberUpdating MemberState = "Updating"
	MemberHealthy  MemberState = "Healthy"
	MemberFailed   MemberState = "Failed"
	MemberOffline  MemberState = "Offline"
	// MemberBlocked cannot be given the revision: it lacks a value, the name is taken, or its bundle has diverged.
	MemberBlocked MemberState = "Blocked"
)

// MemberCounts has each cluster under one state.
type MemberCounts struct {
	Total    int `json:"total"`
	Pending  int `json:"pending"`
	Updating int `json:"updating"`
	Healthy  int `json:"healthy"`
	Failed   int `json:"failed"`
	Offline  int `json:"offline"`
	Blocked  int `json:"blocked"`
}

// Member is one cluster of a set.
type Member struct {
	Cluster string      `json:"cluster"`
	Stage   string      `json:"stage"`
	State   MemberState `json:"state"`
	// Revision is the one that its bundle has at the hub, or 0.
	Revision int32  `json:"revision,omitempty"`
	Message  string `json:"message,omitempty"`
}

// Members lists the clusters of a set, by stage and name.
type Members struct {
	Items []Member `json:"items"`
}
