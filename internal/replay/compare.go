package replay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// Comparison is how a bundle's status on the spoke stands to its last in the recording.
type Comparison struct {
	Result      string   `json:"result"`
	Message     string   `json:"message"`
	Differences []string `json:"differences,omitempty"`
}

// The results of a comparison.
const (
	Same        = "same"
	Differs     = "differs"
	NotCompared = "not_compared"
)

// circumstantial conditions tell of one cluster's Pods and of who edits it, which no replay brings along.
var circumstantial = []string{bundle.ConditionTree, bundle.ConditionRepaired, bundle.ConditionContested}

func compare(t *tracked, version int32, got workv1.ManifestWorkStatus) *Comparison {
	got = redact.Numbered().Status(got)
	if t.status == nil || t.status.Version != version || !isEvaluated(*t.status) {
		return &Comparison{Result: NotCompared, Message: "the recording has no status of this version; here it is " + summarize(bundle.Status{Work: got})}
	}
	if differences := differences(t.status.Work, got); len(differences) > 0 {
		return &Comparison{Differs, fmt.Sprintf("the status differs from that of line %d", t.statusLine), differences}
	}
	return &Comparison{Result: Same, Message: fmt.Sprintf("the status is the same as that of line %d", t.statusLine)}
}

// isEvaluated is false for a status that only says that a version is received, with the conditions of the one before.
func isEvaluated(s bundle.Status) bool {
	return s.IsDeleted() || slices.ContainsFunc(s.Work.Conditions, func(c metav1.Condition) bool {
		return c.ObservedGeneration == int64(s.Version) || c.ObservedGeneration == 0
	})
}

// differences goes by the recorded conditions, since a stock agent reports fewer than ours.
func differences(recorded, got workv1.ManifestWorkStatus) []string {
	for _, ending := range []string{bundle.ConditionDeleted, workv1.WorkDeleting} {
		// The other conditions are left over from the version before the delete.
		if c := meta.FindStatusCondition(recorded.Conditions, ending); c != nil && c.Status == metav1.ConditionTrue {
			if meta.IsStatusConditionTrue(got.Conditions, ending) {
				return nil
			}
			return []string{fmt.Sprintf("recorded %s; here %s", summarize(bundle.Status{Work: workv1.ManifestWorkStatus{Conditions: []metav1.Condition{*c}}}), summarize(bundle.Status{Work: got}))}
		}
	}

	found := conditionDifferences("", recorded.Conditions, got.Conditions)
	for _, m := range recorded.ResourceStatus.Manifests {
		title := resourcemeta.Title(m.ResourceMeta) + ": "
		i := slices.IndexFunc(got.ResourceStatus.Manifests, func(other workv1.ManifestCondition) bool { return other.ResourceMeta.Ordinal == m.ResourceMeta.Ordinal })
		if i < 0 {
			found = append(found, title+"no status here")
			continue
		}
		here := got.ResourceStatus.Manifests[i]
		found = append(found, conditionDifferences(title, m.Conditions, here.Conditions)...)
		if m.ResourceMeta.Kind != "Secret" { // Both sides have only tokens.
			found = append(found, feedbackDifferences(title, feedbackOf(m), feedbackOf(here))...)
		}
	}
	return found
}

// conditionDifferences leaves out messages, which name Pods, and reasons but for health, whose reason is its value.
func conditionDifferences(title string, recorded, got []metav1.Condition) (found []string) {
	for _, c := range recorded {
		here := meta.FindStatusCondition(got, c.Type)
		isSame := here != nil && here.Status == c.Status && (c.Type != bundle.ConditionHealthy || here.Reason == c.Reason)
		if !isSame && !slices.Contains(circumstantial, c.Type) {
			found = append(found, fmt.Sprintf("%s%s: recorded %s; here %s", title, c.Type, describe(&c), describe(here)))
		}
	}
	return found
}

func describe(c *metav1.Condition) string {
	if c == nil {
		return "absent"
	}
	return fmt.Sprintf("%s (%s)", c.Status, cmp.Or(c.Message, c.Reason))
}

func feedbackOf(m workv1.ManifestCondition) map[string]string {
	values := map[string]string{}
	for _, feedback := range m.StatusFeedbacks.Values {
		for _, value := range []any{feedback.Value.Integer, feedback.Value.String, feedback.Value.Boolean, feedback.Value.JsonRaw} {
			if text, _ := json.Marshal(value); string(text) != "null" { // One of them is set.
				values[feedback.Name] = string(text)
			}
		}
	}
	return values
}

func feedbackDifferences(title string, recorded, got map[string]string) (found []string) {
	all := maps.Clone(recorded)
	maps.Copy(all, got)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if recorded[name] != got[name] {
			found = append(found, fmt.Sprintf("%sfeedback %s: recorded %s; here %s", title, name, cmp.Or(recorded[name], "absent"), cmp.Or(got[name], "absent")))
		}
	}
	return found
}
