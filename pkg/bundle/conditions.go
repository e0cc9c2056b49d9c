package bundle

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
)

// The types of condition that OCM's Go package has no name for.
const (
	// ConditionDeleted is True on the last status of a deleted bundle.
	ConditionDeleted = "Deleted"
	// ConditionContested is there, and True, while something on the cluster keeps undoing an object's repairs.
	ConditionContested = "Contested"
	// ConditionRepaired is on a manifest whose object was put back. It has the version of the last repair, and its message changes with each.
	ConditionRepaired = "Repaired"
	// ConditionHealthy has a kstatus status for its reason, and names the root cause unless it is True.
	ConditionHealthy = "Healthy"
	// ConditionTree is on a manifest whose object generates others. Read it with [TreeOf].
	ConditionTree = "Tree"
	// ConditionHeldBack is there, and True, while a change is not applied because its object is complete.
	ConditionHeldBack = "HeldBack"
	// ConditionFeedbackSynced says whether a manifest's feedback rules could be evaluated.
	ConditionFeedbackSynced = "StatusFeedbackSynced"
)

// IsFromRule reports whether a condition rule set a condition. As in OCM, the start of the reason says so.
func IsFromRule(c metav1.Condition) bool { return strings.HasPrefix(c.Reason, "ConditionRule") }

// HealthOf returns the kstatus status, such as "InProgress", that a Healthy condition stands for, even if a rule set it.
func HealthOf(healthy metav1.Condition) string {
	switch {
	case !IsFromRule(healthy):
		return healthy.Reason
	case healthy.Reason != workv1.ConditionRuleEvaluated:
		return "Unknown"
	case healthy.Status == metav1.ConditionTrue:
		return "Current"
	}
	return "InProgress"
}

// Tree is the objects beneath another, such as a Deployment's ReplicaSets and their Pods.
type Tree struct {
	// Objects has the worst first.
	Objects []TreeObject `json:"objects,omitempty"`
	// Omitted counts those at this level that did not fit.
	Omitted int `json:"omitted,omitempty"`
}

// TreeObject is a generated object. It is in the namespace of the manifest.
type TreeObject struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Status is one of the reasons of [ConditionHealthy].
	Status  string `json:"status"`
	Message string `json:"message,omitempty"`
	Tree
}

// TreeOf returns the tree beneath a manifest's object, which is empty if none was reported.
//
// A tree is JSON in a condition's message, so that a stock source stores and hashes it too.
func TreeOf(manifest workv1.ManifestCondition) (tree Tree, _ error) {
	c := meta.FindStatusCondition(manifest.Conditions, ConditionTree)
	if c == nil || c.Status != metav1.ConditionTrue {
		return Tree{}, nil
	}
	if err := json.Unmarshal([]byte(c.Message), &tree); err != nil {
		return Tree{}, fmt.Errorf("the message of condition %s is no tree: %w", ConditionTree, err)
	}
	return tree, nil
}

// CanComplete reports whether a configuration has a rule for the Complete condition.
func CanComplete(config workv1.ManifestConfigOption) bool {
	return slices.ContainsFunc(config.ConditionRules, func(rule workv1.ConditionRule) bool { return rule.Condition == workv1.ManifestComplete })
}
