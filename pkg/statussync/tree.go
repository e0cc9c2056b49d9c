package statussync

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// The bounds of what is sent of trees.
const (
	maxTreeObjects     = 16
	maxTreeMessage     = 256
	maxBundleTreeBytes = 64 << 10
)

var (
	pods        = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	replicaSets = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}

	// levelsBelow has the resources that a kind generates, from the top down.
	levelsBelow = map[schema.GroupKind][]schema.GroupVersionResource{
		deploymentKind: {replicaSets, pods}, replicaSetKind: {pods}, statefulSetKind: {pods}, daemonSetKind: {pods}, jobKind: {pods},
	}
)

// selectorOf returns nil unless the object selects some objects and not all.
func selectorOf(object *unstructured.Unstructured) labels.Selector {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "selector")
	content, _ := field.(map[string]any)
	var written metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &written) != nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	if err != nil || selector.Empty() {
		return nil
	}
	return selector
}

// treeOf judges an object with what it generates. Levels has the candidates for each level below it.
func treeOf(object *unstructured.Unstructured, levels [][]*unstructured.Unstructured) Health {
	h := healthOf(object)
	if len(levels) == 0 {
		return h
	}
	var generated []Health
	selector := selectorOf(object)
	for _, candidate := range levels[0] {
		// Selectors may overlap, so a controller, where there is one, decides.
		if controller := metav1.GetControllerOf(candidate); controller != nil && controller.UID != object.GetUID() {
			continue
		} else if controller == nil && (selector == nil || !selector.Matches(labels.Set(candidate.GetLabels()))) {
			continue
		}
		if child := treeOf(candidate, levels[1:]); !child.isHistory() {
			generated = append(generated, child)
		}
	}
	return h.above(generated)
}

// isHistory is true for a ReplicaSet that is kept only for a rollback.
func (h Health) isHistory() bool {
	return kindOf(h.Object) == replicaSetKind && h.Status == Current && len(h.Generated) == 0 &&
		status.GetIntField(h.Object.Object, ".spec.replicas", 1) == 0
}

// boundedTree keeps the worst objects, as many as there is room for.
func boundedTree(generated []Health, room *int) (tree bundle.Tree) {
	// Each of a few parents is named, before the first one's Pods take the room.
	shown := generated[:min(len(generated), *room)]
	if slices.ContainsFunc(generated, func(h Health) bool { return len(h.Generated) > 0 }) {
		shown = shown[:min(len(shown), maxTreeObjects/4)]
	}
	*room -= len(shown)
	for _, h := range shown {
		tree.Objects = append(tree.Objects, bundle.TreeObject{
			Kind: h.Object.GetKind(), Name: h.Object.GetName(), Status: string(h.Status),
			Message: shorten(h.describe(), maxTreeMessage), Tree: boundedTree(h.Generated, room),
		})
	}
	tree.Omitted = len(generated) - len(shown)
	return tree
}

// treeConditions returns each object's Tree condition, if it has one. Unhealthy objects
// have the first claim on the bundle's bytes.
func treeConditions(healths []Health) [][]metav1.Condition {
	conditions := make([][]metav1.Condition, len(healths))
	bytesLeft := maxBundleTreeBytes
	for _, current := range []bool{false, true} {
		for i, h := range healths {
			switch {
			case (h.Status == Current) != current:
			case len(h.Generated) > 0:
				text := encodeTree(h.Generated, maxTreeObjects)
				if len(text) > bytesLeft {
					text = encodeTree(h.Generated, 0)
				}
				bytesLeft -= len(text)
				conditions[i] = []metav1.Condition{{Type: bundle.ConditionTree, Status: metav1.ConditionTrue, Reason: "TreeRead", Message: text}}
			case h.GeneratedErr != nil:
				conditions[i] = []metav1.Condition{condition(bundle.ConditionTree, metav1.ConditionUnknown, "TreeNotRead", h.GeneratedErr.Error())}
			}
		}
	}
	return conditions
}

func encodeTree(generated []Health, room int) string {
	text, _ := json.Marshal(boundedTree(generated, &room)) // Strings and numbers cannot fail.
	return string(text)
}
