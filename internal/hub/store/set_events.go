package store

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// Like events.go, this file is the log's format.

// setStream is followed by a set's name.
const setStream = "sets/"

// The types of a set's events, with the type of their data.
const (
	SetCreated = "io.spokewire.set.created" // SetEdit
	SetUpdated = "io.spokewire.set.updated" // SetEdit
	SetUndone  = "io.spokewire.set.undone"  // SetEdit

	SetPaused      = "io.spokewire.set.paused"      // Turn
	SetResumed     = "io.spokewire.set.resumed"     // Turn
	SetSoaking     = "io.spokewire.set.soaking"     // Turn: a stage has settled
	SetSoakBroken  = "io.spokewire.set.soakbroken"  // Turn
	SetStagePassed = "io.spokewire.set.stagepassed" //nolint:gosec // Turn; it is no password
	SetHalted      = "io.spokewire.set.halted"      // Turn
	SetCompleted   = "io.spokewire.set.completed"   // Turn
	SetDeleting    = "io.spokewire.set.deleting"    // Turn
	SetDeleted     = "io.spokewire.set.deleted"     // Turn: the delete of each bundle has begun

	SetProgressed = "io.spokewire.set.progressed" // v1alpha1.Progress
)

var (
	setEditTypes = []string{SetCreated, SetUpdated, SetUndone}
	turnTypes    = []string{SetPaused, SetResumed, SetSoaking, SetSoakBroken, SetStagePassed, SetHalted, SetCompleted, SetDeleting, SetDeleted}
	setTypes     = slices.Concat(setEditTypes, turnTypes, []string{SetProgressed})
)

// Origin is a revision of a set. Its zero value is none.
type Origin struct {
	Revision int32 `json:"revision"`
	// Template refers to a blob. Revisions with the same one make the same bundles.
	Template string `json:"template"`
}

// storedTemplate is the content of that blob.
type storedTemplate struct {
	Labels   map[string]string `json:"labels,omitempty"`
	Defaults v1alpha1.Values   `json:"defaults,omitempty"`
	// Manifests refers to blobs, which the set's bundles share. Options is the rest of the spec.
	Manifests []string                `json:"manifests"`
	Options   workv1.ManifestWorkSpec `json:"options"`
}

// Policy is a set's spec without its template.
type Policy struct {
	Selector   *metav1.LabelSelector `json:"selector"`
	Rollout    *v1alpha1.Rollout     `json:"rollout,omitempty"`
	MaxRemoval *intstr.IntOrString   `json:"maxRemoval,omitempty"`
}

// Course is how far a set's newest revision has come.
type Course struct {
	Target Origin `json:"target"`
	// Stable is the last revision that was rolled out whole.
	Stable Origin `json:"stable,omitzero"`
	// AtOnce means that Target has a template that has proved itself, and so skips the stages.
	AtOnce bool     `json:"atOnce,omitempty"`
	Passed []string `json:"passed,omitempty"`
	// Soak is that of the first stage which has not passed.
	Soak     Soak `json:"soak,omitzero"`
	Paused   bool `json:"paused,omitempty"`
	Complete bool `json:"complete,omitempty"`
	Deleting bool `json:"deleting,omitempty"`
	// Halt says why the rollout has halted, if it has.
	Halt string `json:"halt,omitempty"`
	// Resumed is when deadlines last began again, and Since when the phase did.
	Resumed time.Time `json:"resumed,omitzero"`
	Since   time.Time `json:"since"`

	// Undone is the revision that Target undoes, and UndoneHalt why that had halted.
	Undone     int32  `json:"undone,omitempty"`
	UndoneHalt string `json:"undoneHalt,omitempty"`
	// Abandoned has the last revisions that were undone, or replaced before they had passed their gates.
	Abandoned []int32 `json:"abandoned,omitempty"`
	// Protective has the last revisions that changed which objects outlive a bundle. A cluster that skips one still gets that change.
	Protective []Origin `json:"protective,omitempty"`
}

// Soak is a stage's wait after it has settled.
type Soak struct {
	Stage string    `json:"stage"`
	Since time.Time `json:"since"`
}

// SetEdit is a change of what a user may set.
type SetEdit struct {
	objectEdit
	Generation int64  `json:"generation"`
	Policy     Policy `json:"policy"`
	Course     Course `json:"course"`
	// UndoneTo is the earlier revision whose template this one repeats.
	UndoneTo int32 `json:"undoneTo,omitempty"`
}

// Turn is a step of a rollout.
type Turn struct {
	Type    string `json:"-"`
	Message string `json:"message"`
	Course  Course `json:"course"`
	// Progress comes with the last turn of a decision, so that no watcher sees a new phase with old counts.
	Progress *v1alpha1.Progress `json:"progress,omitempty"`
}
