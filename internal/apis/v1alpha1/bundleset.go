package v1alpha1

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	workv1 "open-cluster-management.io/api/work/v1"
)

// SetKind is that of a [BundleSet].
var SetKind = GroupVersion.WithKind("BundleSet")

// SetLabel has the set's name on each of its bundles. On a bundle that was written by hand, it lets the set take that over.
const SetLabel = "spokewire.io/bundle-set"

// BundleSet keeps a bundle of its own name on each cluster that it selects.
type BundleSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              BundleSetSpec   `json:"spec"`
	Status            BundleSetStatus `json:"status,omitzero"`
}

// BundleSetSpec says what goes where, and how fast.
type BundleSetSpec struct {
	// ClusterSelector is required. An empty one selects every cluster.
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	Template        Template              `json:"template"`
	// Rollout is nil for every cluster at once, whatever becomes of it there.
	Rollout *Rollout `json:"rollout,omitempty"`
	// MaxRemoval is how many of its clusters an edit may take the set from without a confirmation.
	MaxRemoval *intstr.IntOrString `json:"maxRemoval,omitempty"`
}

// Template is what the bundles are made from. Each change of it is a new revision of the set.
type Template struct {
	Metadata TemplateMetadata `json:"metadata,omitzero"`
	// Defaults stand in for the values that a cluster lacks.
	Defaults Values                  `json:"defaults,omitempty"`
	Spec     workv1.ManifestWorkSpec `json:"spec"`
}

// TemplateMetadata is that of each bundle.
type TemplateMetadata struct {
	Labels map[string]string `json:"labels,omitempty"`
}

// Rollout says how a revision spreads. Its gates hold for each stage that sets none.
type Rollout struct {
	// Stages go in order. A cluster is in the first that selects it, and otherwise in [RestStage].
	Stages   []Stage `json:"stages,omitempty"`
	Gates    `json:",inline"`
	AutoUndo bool `json:"autoUndo,omitempty"`
}

// RestStage follows the stages that a rollout names.
const RestStage = "rest"

// Stage is a part of a fleet.
type Stage struct {
	Name string `json:"name"`
	// Selector is nil for all that are left.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	Gates    `json:",inline"`
}

// Gates pace a stage. A percentage is of the stage's clusters.
type Gates struct {
	MaxConcurrency   *intstr.IntOrString `json:"maxConcurrency,omitempty"`
	MaxFailures      *intstr.IntOrString `json:"maxFailures,omitempty"`
	Soak             *Duration           `json:"soak,omitempty"`
	ProgressDeadline *Duration           `json:"progressDeadline,omitempty"`
}

// Duration stays as it was written. If 5m came back as 5m0s, every apply would look like a change.
type Duration string

// Parse takes no negative one for valid.
func (d Duration) Parse() (_ time.Duration, valid bool) {
	const longest = 32
	value, err := time.ParseDuration(string(d))
	return value, err == nil && value >= 0 && len(d) <= longest
}

// DurationForm tells a user what a [Duration] is.
const DurationForm = "a time with its unit, such as 90s, 10m or 1h30m"

// UnmarshalJSON takes a number for its text, so that validation can refuse it with the field's name.
func (d *Duration) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(d)) != nil {
		*d = Duration(data)
	}
	return nil
}

// Amount returns a valid number or percentage as a number of clusters.
func Amount(amount intstr.IntOrString, of int, roundUp bool) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(&amount, of, roundUp)
	return n
}

// RemovalLimit returns a set's maxRemoval or its default, and how many of so many clusters that is.
func RemovalLimit(maxRemoval *intstr.IntOrString, of int) (limit intstr.IntOrString, clusters int) {
	limit = *intstr.ValueOrDefault(maxRemoval, intstr.FromString("25%"))
	return limit, Amount(limit, of, false)
}

// An edit past [BundleSetSpec.MaxRemoval] is refused with a conflict whose one cause is of the type
// CauseRemoval, unless it has the parameter, or the annotation with the generation that it replaces.
const (
	ConfirmRemovalParameter                   = "confirmRemoval"
	ConfirmRemovalAnnotation                  = "spokewire.io/confirm-removal"
	CauseRemoval             metav1.CauseType = "RemovalNotConfirmed"
)

// Undo asks for a new revision with the template of an earlier one.
type Undo struct {
	// To is 0 for the last revision with another template that was rolled out whole.
	To int32 `json:"to,omitempty"`
}
